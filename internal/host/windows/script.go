//go:build windows

package windows

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

// A script is a file in its step's folder, as if a person had saved it there. Windows has no files in memory,
// so a protected script is there too, but only while it runs. A note on the disk names it for as long,
// and the runner's next start deletes it after a crash or a power cut.

// scriptName has the extension by which its shell knows it.
func scriptName(c host.Command) string {
	name := ".afterboot-script"
	if c.Style == host.Probe {
		name = ".afterboot-probe"
	}
	if c.Shell == settings.Cmd {
		return name + ".cmd"
	}
	return name + ".ps1"
}

var byteOrderMark = []byte("\uFEFF")

// content is the script as it is saved. Windows PowerShell takes a file without
// the mark for ANSI, while cmd trips over the mark, and misses labels without CRLF.
func content(c host.Command) []byte {
	script := bytes.TrimPrefix(c.Script, byteOrderMark)
	if c.Shell != settings.Cmd {
		return append(bytes.Clone(byteOrderMark), script...)
	}
	script = bytes.ReplaceAll(script, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(append(script, '\n'), []byte("\n"), []byte("\r\n"))
}

// saveScript gives a command its file. Release follows the command's end, when only a step's own work may still need that.
func (m *machine) saveScript(c host.Command) (release func(), err error) {
	if c.Arguments != nil || c.Style == host.Line {
		return func() {}, nil
	}
	path := filepath.Join(c.Dir, scriptName(c))
	switch {
	case c.Protected:
		release = m.removeProtectedScript
		err = m.noteProtectedScript(path)
	case c.Style == host.Probe:
		release = func() { _ = os.Remove(path) } // the next one replaces it anyway
	default:
		release = func() {}
	}
	if err == nil {
		err = writeScript(path, content(c))
	}
	if err != nil {
		release()
	}
	return release, err
}

// writeScript marks the file as temporary, so that Windows keeps it in memory if it can.
func writeScript(path string, script []byte) error {
	defer fault.Around("script", path)()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_ = windows.SetFileAttributes(windows.StringToUTF16Ptr(path), windows.FILE_ATTRIBUTE_TEMPORARY)
	_, err = file.Write(script)
	return errors.Join(err, file.Close())
}

func (m *machine) protectedScriptNote() string {
	return filepath.Join(m.home(), "protected-script.json")
}

// noteProtectedScript first tries again to remove an earlier one, which something may have held open.
func (m *machine) noteProtectedScript(path string) error {
	if err := m.removeNotedScript(); err != nil {
		return err
	}
	if err := durable.MkdirAll(m.home(), 0o700); err != nil {
		return err
	}
	return durable.WriteJSON(m.protectedScriptNote(), path)
}

func (m *machine) removeProtectedScript() { _ = m.removeNotedScript() } // the note stays for another try

// removeNotedScript empties the file first, in case a process that the script has left holds it open.
func (m *machine) removeNotedScript() error {
	path := durable.ReadJSON[string](m.protectedScriptNote())
	if path == "" {
		return nil
	}
	notEmptied := os.Truncate(path, 0)
	if err := durable.Remove(path); err != nil && notEmptied != nil && !errors.Is(notEmptied, fs.ErrNotExist) {
		return err
	}
	return durable.Remove(m.protectedScriptNote())
}

// EndLeftovers has no processes to end: those went with their job object.
func (m *machine) EndLeftovers() {
	m.removeProtectedScript()
	m.removeEarlierBoots()
}

// fillStandIn gives a stand-in what it shares with a step's folder, as hard links. No folder can take another's place here.
func fillStandIn(s host.StandIn, dir string) error {
	for _, shared := range s.Shared {
		err := fs.WalkDir(os.DirFS(dir), shared, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case entry.IsDir():
				err = os.Mkdir(filepath.Join(s.Dir, name), 0o700)
			case entry.Type().IsRegular():
				err = os.Link(filepath.Join(dir, name), filepath.Join(s.Dir, name))
			default:
				err = os.Symlink(filepath.Join(dir, name), filepath.Join(s.Dir, name))
			}
			if errors.Is(err, fs.ErrNotExist) { // a daemon's file may have gone
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
