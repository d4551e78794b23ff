//go:build windows

package windows

import (
	"encoding/hex"
	"errors"
	"runtime"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/host"
)

func TestEveryProcessOfABootFindsTheSameID(t *testing.T) {
	first, firstErr := newMachine(nil).BootID()
	second, secondErr := newMachine(nil).BootID()
	if err := errors.Join(firstErr, secondErr); err != nil || first != second {
		t.Errorf("%q, then %q: %v", first, second, err)
	}
}

func TestUnderARootNothingReboots(t *testing.T) {
	m := newMachine(host.Env{rootVariable + "=" + t.TempDir()})
	if err := m.Reboot(nil); !errors.Is(err, host.ErrNoWayToReboot) {
		t.Error(err)
	}
}

func TestTheVMsIDIsSpelledAsAzureSpellsIt(t *testing.T) {
	const header, bios, system = "0003000000000000", "0005000001" + "4100420000", "0119010001020304"
	for tables, want := range map[string]string{
		header + bios + system + "33221100554477668899aabbccddeeff" + "060000": "00112233-4455-6677-8899-aabbccddeeff",
		header + bios + system + "ffffffffffffffffffffffffffffffff" + "060000": "",
		header + bios + system + "3322":                                        "",
		"":                                                                     "",
	} {
		raw, _ := hex.DecodeString(tables)
		if got := systemUUID(raw); got != want {
			t.Errorf("%s: got %q, want %q", tables, got, want)
		}
	}
}

func TestTheInstallersLockCountsOnlyWhileItIsHeld(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	mutex, err := windows.CreateMutex(nil, true, windows.StringToUTF16Ptr(installerMutex))
	if err != nil {
		t.Fatal(err)
	}
	defer windows.CloseHandle(mutex) //nolint:errcheck // it has just been made
	seen := make(chan string)
	look := func() { seen <- newMachine(nil).HeldPackageLock() } // from another thread

	go look()
	held := <-seen
	if err := windows.ReleaseMutex(mutex); err != nil {
		t.Fatal(err)
	}
	go look()
	if free := <-seen; held == "" || free != "" {
		t.Errorf("held: %q, free: %q", held, free)
	}
}
