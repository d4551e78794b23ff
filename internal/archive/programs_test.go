//go:build unix

package archive

import "testing"

// Windows has no execute bits.

func TestOnlyTheProgramsOfAnArchiveWithoutExecuteBitsGetThem(t *testing.T) {
	for name, build := range formats {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			wantListing(t, f, build(
				file("go.sh", 0o644, "a\r\n"), file("tool", 0o640, "#!/bin/sh\n"), file("binary", 0o444, "\x7fELF\r\n"),
				file("key", 0o600, "a\r\n"), file("a.service", 0o664, ""), dir("d/", 0o775),
			), map[string]string{
				"go.sh": "-rwxr-xr-x a\n", "tool": "-rwxr-x--- #!/bin/sh\n", "binary": "-r-xr-xr-x \x7fELF\r\n",
				"key": "-rw------- a\r\n", "a.service": "-rw-rw-r-- ", "d": "drwxrwxr-x",
			})
			if got := must(f.Root.Stat("go.sh")).ModTime(); !got.Equal(modified) {
				t.Errorf("modified at %v", got)
			}
		})
	}
}

func TestTheModesOfWindowsTarGiveTheTreeOfAWindowsZip(t *testing.T) {
	items := []item{dir("d/", 0o777), file("d/go.sh", 0o666, "\ufeffa\r\n"), file("notes", 0o666, "a\r\n"), file("setup.CMD", 0o777, "")}
	zipped := newFolder(t)
	check(extract(zipped, windowsZipOf(items...)))
	for _, build := range formats {
		wantListing(t, newFolder(t), build(items...), listing(zipped))
	}
}

func TestAnArchiveWithExecuteBitsIsLeftAsItIs(t *testing.T) {
	wantListing(t, newFolder(t), tarOf(file("off.sh", 0o644, "a\r\n"), file("open", 0o666, ""), file("on", 0o700, "")),
		map[string]string{"off.sh": "-rw-r--r-- a\r\n", "open": "-rw-rw-rw- ", "on": "-rwx------ "})
}
