//go:build windows

package windows

import (
	"errors"
	"fmt"

	"golang.org/x/sys/windows/registry"
)

// Keys under HKEY_LOCAL_MACHINE, which is the only root that Afterboot looks at.
const (
	currentVersionKey = `SOFTWARE\Microsoft\Windows\CurrentVersion\`
	controlKey        = `SYSTEM\CurrentControlSet\Control\`
)

func hasKey(path string) bool {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, path, registry.QUERY_VALUE)
	return err == nil && key.Close() == nil
}

// valueAt reads a value with one of a key's methods, such as registry.Key.GetStringValue. One that is missing is zero.
func valueAt[T string | []string | uint64](path, name string, get func(registry.Key, string) (T, uint32, error)) (value T) {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, path, registry.QUERY_VALUE)
	if err != nil {
		return value
	}
	defer key.Close()
	value, _, _ = get(key, name)
	return value
}

func textAt(path, name string) string { return valueAt(path, name, registry.Key.GetStringValue) }

func numberAt(path, name string) uint64 { return valueAt(path, name, registry.Key.GetIntegerValue) }

// flushRegistry puts the machine's own parts of the registry on the disk. Windows would take up to a minute, and flushing a volume does not hurry it.
func flushRegistry() error {
	for _, hive := range []string{"SYSTEM", "SOFTWARE", "SAM"} {
		key, err := registry.OpenKey(registry.LOCAL_MACHINE, hive, registry.QUERY_VALUE)
		if err != nil {
			continue // only SYSTEM may open the accounts
		}
		if err := errors.Join(flushHive(key), key.Close()); err != nil {
			return fmt.Errorf(`cannot flush HKLM\%s: %w`, hive, err)
		}
	}
	return nil
}
