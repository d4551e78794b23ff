//go:build !windows

package origin

import "os"

const adviceMakePrivate = "Give it mode 600."

func everyoneMayRead(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Perm()&0o004 != 0
}
