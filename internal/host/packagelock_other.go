//go:build !linux

package host

func recordLockHolder(string) (pid int, held bool) { return 0, false }
func flockHolder(string) (pid int, held bool)      { return 0, false }
func pidFileHolder(string) (pid int, held bool)    { return 0, false }
