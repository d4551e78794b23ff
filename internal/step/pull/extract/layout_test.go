package extract_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/step/pull/extract"
)

// windowsLayer is archive as Windows writes one, with PAX records and no modes. A word has % for each colon.
func windowsLayer(words string) []byte {
	var data bytes.Buffer
	w, r := tar.NewWriter(&data), tar.NewReader(bytes.NewReader(archive(words)))
	for h, err := r.Next(); err == nil; h, err = r.Next() {
		h.Name, h.Linkname = strings.ReplaceAll(h.Name, "%", ":"), strings.ReplaceAll(h.Linkname, "%", ":")
		h.Format, h.Mode = tar.FormatPAX, native.Pick(h.Mode, 0)
		h.PAXRecords = map[string]string{"MSWINDOWS.fileattr": "33", "MSWINDOWS.rawsd": "AQAEgBQAAAAkAAAAAAAAADAAAAA="}
		check(w.WriteHeader(h))
		content := make([]byte, h.Size)
		_, _ = r.Read(content) // it is in memory
		must(w.Write(content))
	}
	check(w.Close())
	return data.Bytes()
}

func fromWindows(t *testing.T, layers, from, to string) (leftOut []string, err error) {
	var archives [][]byte
	for layer := range strings.SplitSeq(layers, ";") {
		archives = append(archives, windowsLayer(layer))
	}
	image := must(openAs(t, extract.Windows, archives...))
	selection, err := image.Select(t.Context(), from, to)
	if err != nil {
		return nil, err
	}
	var batch extract.Batch
	defer batch.Close()
	check(batch.Stage(t.Context(), image, []*extract.Selection{selection}))
	return selection.LeftOut, batch.Commit()
}

func TestAPathHoldsWhatAWindowsContainerWouldSee(t *testing.T) {
	for name, c := range map[string]struct{ layers, from, want string }{
		"only Files counts":           {"Files/ Files/a=1 Hives/Software_Delta=2 UtilityVM/Files/b=3 c=4 Files/../d=5", "/", "out/ out/a=1"},
		"the registry is no file":     {"Files/ Hives/a=1", "/Hives/a", ""},
		"a path ignores case":         {"FILES/App/Tool.exe=1", "/app/TOOL.EXE", "out=1"},
		"names keep their case":       {"Files/App/Sub/Tool.exe=1 ; Files/APP/sub/Bär=2", "/app", "out/ out/Sub/ out/Sub/Bär=2 out/Sub/Tool.exe=1"},
		"a later spelling replaces":   {"Files/d/ä.txt=1 ; Files/D/Ä.TXT=2", "/d", "out/ out/Ä.TXT=2"},
		"a whiteout ignores case":     {"Files/d/A=1 Files/d/b=2 ; Files/D/.wh.a=", "/d", "out/ out/b=2"},
		"backslashes":                 {`Files\d\a=1 Files\d\b=2 ; Files\d\.wh.b=`, "/d", "out/ out/a=1"},
		"a hard link":                 {`Files/x/A=1 ; Files/d/b=>Files\X\a`, "/d", "out/ out/b=1"},
		"a hard link to the registry": {"Files/a=1 Hives/a=2 Files/b=>Hives/a", "/b", ""},
		"a link with its drive":       {`Files/x/a=1 Files/k->c%\X\a`, "/k", "out=1"},
		"a junction":                  {`Files/x/a=1 Files/j->\??\C%\x`, "/j/a", "out=1"},
		"a relative link":             {`Files/x/a=1 Files/d/k->..\..\..\x\a`, "/d/k", "out=1"},
		"a link to another drive":     {`Files/x/a=1 Files/k->D%\x\a`, "/k", ""},
		"a link to a share":           {`Files/x/a=1 Files/k->\\x\a`, "/k", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			_, err := fromWindows(t, c.layers, c.from, filepath.Join(dir, "out"))
			if got := describe(dir); got != c.want || errors.Is(err, extract.ErrAbsent) != (c.want == "") {
				t.Errorf("got %q and %v, want %q", got, err, c.want)
			}
		})
	}
}

func onlyOnWindows(t *testing.T) {
	if !native.IsWindows {
		t.Skip("it is about the files of a Windows host")
	}
}

func TestStreamsAndDevicesAreLeftOutOnWindows(t *testing.T) {
	onlyOnWindows(t)
	dir := t.TempDir()
	leftOut := must(fromWindows(t, "Files/a=1 Files/a%Zone.Identifier=2 Files/a.=3 Files/NUL=4 Files/C%/b=5", "/", dir))
	if got := describe(dir); got != "a=1" || len(leftOut) != 4 {
		t.Errorf("got %q, without %q", got, leftOut)
	}
}

func TestAProgramThatRunsIsReplacedOnWindows(t *testing.T) {
	onlyOnWindows(t)
	dir := t.TempDir()
	program := filepath.Join(dir, "tool.exe")
	check(os.WriteFile(program, must(os.ReadFile(must(exec.LookPath("cmd.exe")))), 0o755))
	running := exec.CommandContext(t.Context(), program)
	input := must(running.StdinPipe())
	check(running.Start())
	must(fromWindows(t, "Files/tool.exe=new", "/", dir))
	if got := must(os.ReadFile(program)); string(got) != "new" {
		t.Errorf("got %.20q", got)
	}
	check(input.Close())
	_ = running.Wait() // it has only to end
	must(fromWindows(t, "Files/tool.exe=newer", "/", dir))
	if got := describe(dir); got != "tool.exe=newer" {
		t.Errorf("got %.200q", got)
	}
}
