//go:build windows

package archive

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/integration-test/bed/native"
)

func TestLayoutTimesAndBytesAreKeptAndNothingIsReadOnly(t *testing.T) {
	items := []item{dir("locked/", 0o555), file("locked/a", 0o444, "a"), file("implied/run.sh", 0o644, "\ufeff#!/bin/sh\r\n")}
	for _, data := range [][]byte{tarOf(items...), zipOf(items...), windowsZipOf(items...)} {
		f := newFolder(t)
		wantListing(t, f, data, map[string]string{"locked": "d", "locked/a": "- a", "implied": "d", "implied/run.sh": "- \ufeff#!/bin/sh\r\n"})
		if info := must(f.Root.Stat("locked/a")); !info.ModTime().Equal(modified) || info.Mode()&0o200 == 0 {
			t.Errorf("it is %v, modified at %v", info.Mode(), info.ModTime())
		}
	}
}

func TestAZipsBackslashesPartFolders(t *testing.T) {
	wantListing(t, newFolder(t), windowsZipOf(file(`bin\`, 0, ""), file(`bin\a.ps1`, 0, "a\r\n")), map[string]string{"bin": "d", "bin/a.ps1": "- a\r\n"})
}

func TestANameThatWindowsWouldTakeForAnotherIsRefused(t *testing.T) {
	for _, name := range []string{
		`a\b`, `..\b`, `\b`, "C:b", "C:/b", "a:stream", "NUL", "d/con.txt", "COM1/a", "a.", "a ", "d./a", "a?", "a\x01", "caf\xe9",
	} {
		f := newFolder(t)
		wantInvalid(t, extract(f, tarOf(file(name, 0o644, "x"))), "on Windows a name must")
		if made, beside := listing(f), must(os.ReadDir(filepath.Dir(f.Root.Name()))); len(made) > 0 || len(beside) != 1 {
			t.Errorf("%q made %v and %v", name, made, beside)
		}
	}
}

func TestFoldersThatDifferInCaseAreOneAndSuchFilesAreRefused(t *testing.T) {
	f := newFolder(t)
	wantListing(t, f, tarOf(file("Bin/a", 0o644, "a"), file("bin/b", 0o644, "b"), hard("c", "bin/b")),
		map[string]string{"Bin": "d", "Bin/a": "- a", "Bin/b": "- b", "c": "- b"})
	if diff := cmp.Diff([]string{"Bin", "Bin/a", "Bin/b", "c"}, f.Placed()); diff != "" {
		t.Error(diff)
	}
	for second, cause := range map[item]string{
		file("d/É", 0o644, ""):   `differs only in case from "d/é"`,
		file("D/É/a", 0o644, ""): `differs only in case from "d/é"`,
		soft("d/É", "x"):         `differs only in case from "d/é"`,
		file("D", 0o644, ""):     "a folder has the same name",
	} {
		f := newFolder(t)
		wantInvalid(t, extract(f, tarOf(file("d/é", 0o644, "first"), second)), cause)
		if got := string(must(f.Root.ReadFile("d/é"))); got != "first" {
			t.Errorf("after %v the first file holds %q", second, got)
		}
	}
}

func TestAShortNameDoesNotReplaceTheFileThatItStandsFor(t *testing.T) {
	const long = "a long name.txt"
	f := newFolder(t)
	check(extract(f, tarOf(file(long, 0o644, "first"), file("b~1", 0o644, "own"))))
	var found [windows.MAX_PATH]uint16
	must(windows.GetShortPathName(windows.StringToUTF16Ptr(filepath.Join(f.Root.Name(), long)), &found[0], uint32(len(found))))
	short := filepath.Base(windows.UTF16ToString(found[:]))
	if short == long {
		t.Skip("this volume has no short names")
	}
	wantInvalid(t, extract(f, tarOf(file(short, 0o644, "second"))), "is short for another name")
	wantListing(t, f, tarOf(file("b~1", 0o644, "new")), map[string]string{long: "- first", "b~1": "- new"})
}

func TestALinkThatCannotBeMadeIsAnError(t *testing.T) {
	if native.HasSymlinks(t) {
		t.Skip("links can be made here")
	}
	f := newFolder(t)
	if err := extract(f, tarOf(soft("a", "b"))); !errors.Is(err, errors.ErrUnsupported) || len(listing(f)) > 0 {
		t.Errorf("got %v and %v", err, listing(f))
	}
}

func TestALinkIsMadeAfterThoseOnTheWayToItsTarget(t *testing.T) {
	links := map[string]string{"a": "b/sub", "b": "d/c", "d/c": "../real", "x": "y", "y": "x"}
	if diff := cmp.Diff([]string{"d/c", "b", "a", "y", "x"}, targetsFirst([]string{"a", "b", "d/c", "x", "y"}, links)); diff != "" {
		t.Error(diff)
	}
}

func TestPutReplacesARunningProgram(t *testing.T) {
	f := newFolder(t)
	check(f.Put("a.exe", bytes.NewReader(must(os.ReadFile(must(exec.LookPath("cmd"))))), 0o755))
	running := exec.Command(filepath.Join(f.Root.Name(), "a.exe"), "/c", "echo up& set /p line=")
	input, output := must(running.StdinPipe()), must(running.StdoutPipe())
	check(running.Start())
	defer func() { _ = errors.Join(input.Close(), running.Wait()) }()
	must(io.ReadFull(output, make([]byte, 2)))

	check(f.Put("a.exe", strings.NewReader("new"), 0o755))
	isOld := func(name string) bool { return strings.HasPrefix(name, "a.exe.old-") }
	if got := string(must(f.Root.ReadFile("a.exe"))); got != "new" || !slices.ContainsFunc(f.Placed(), isOld) {
		t.Errorf("it holds %q, and placed are %q", got, f.Placed())
	}
}
