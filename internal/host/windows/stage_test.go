//go:build windows

package windows

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/acl"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
)

var ordinary, private = host.Access{Mode: 0o644}, host.Access{Mode: 0o600}

// disk is a machine whose files are in a folder of the test's.
type disk struct {
	*machine
	t *testing.T
}

func newDisk(t *testing.T) disk {
	return disk{newMachine(host.Env{rootVariable + "=" + t.TempDir()}), t}
}

func (d disk) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d disk) write(path, content string, access host.Access) error {
	staged, err := d.Stage(path, strings.NewReader(content), access)
	if err != nil {
		return err
	}
	defer staged.Close()
	return staged.Commit()
}

// want returns how the file's access differs from the private one.
func (d disk) want(path, content string) (open []string) {
	d.t.Helper()
	target, err := d.Inspect(path)
	if err != nil || target.Type != host.PlainFile || target.HasLeftover {
		d.t.Fatalf("%s is %+v, %v", path, target, err)
	}
	defer target.Content.Close()
	if got, err := io.ReadAll(target.Content); string(got) != content || target.Size != int64(len(content)) {
		d.t.Errorf("%s has %q, %v and size %d, want %q", path, got, err, target.Size, content)
	}
	if amiss := target.CompareAccess(ordinary); amiss != nil {
		d.t.Errorf("%s %s", path, amiss)
	}
	return target.CompareAccess(private)
}

func (d disk) allow(path, sddl string) {
	d.t.Helper()
	descriptor, err := windows.SecurityDescriptorFromString(sddl)
	d.must(err)
	list, _, err := descriptor.DACL()
	d.must(err)
	d.must(windows.SetNamedSecurityInfo(d.Path(path), windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, list, nil))
}

const everyoneReads, everyoneWrites = acl.Private + "(A;OICI;FR;;;WD)", acl.Private + "(A;OICI;FA;;;WD)"

func TestAFileIsWrittenByteForByteUnderItsOwnSpelling(t *testing.T) {
	d, content := newDisk(t), "\ufeffone\r\ntwo\n\x1aä"
	d.must(d.write(`C:\Program Files\Bücher/App.Conf`, content, ordinary))
	d.want(`c:\program files\bücher\app.conf`, content)
	if names, _ := filepath.Glob(d.Path(`C:\Program Files\Bücher\*`)); len(names) != 1 || filepath.Base(names[0]) != "App.Conf" {
		t.Errorf("the folder has %q", names)
	}
}

func TestAPrivateFileIsSoBeforeItHoldsAnything(t *testing.T) {
	d := newDisk(t)
	d.must(d.write(`C:\app\key`, "old", ordinary))
	d.allow(`C:\app\key`, everyoneReads)
	if d.want(`C:\app\key`, "old") == nil {
		t.Fatal("a file that everyone reads passes for private")
	}
	look := readerFunc(func([]byte) (int, error) {
		if open := d.want(`C:\app\`+temporaryName("key"), ""); open != nil {
			t.Errorf("the empty file %s", open)
		}
		return 0, io.EOF
	})
	staged, err := d.Stage(`C:\app\key`, io.MultiReader(look, strings.NewReader("secret")), private)
	d.must(err)
	defer staged.Close()
	d.must(staged.Commit())
	if open := d.want(`C:\app\key`, "secret"); open != nil {
		t.Errorf("it %s", open)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAnOrdinaryFileInheritsOrKeepsTheAccessListOfTheOneThatItReplaces(t *testing.T) {
	d := newDisk(t)
	d.must(os.MkdirAll(d.Path(`C:\app`), 0o777))
	d.allow(`C:\app`, everyoneReads)
	d.must(d.write(`C:\app\closed`, "old", private))
	for path, isOpen := range map[string]bool{`C:\app\closed`: false, `C:\app\new`: true} {
		d.must(d.write(path, "new", ordinary))
		if open := d.want(path, "new"); (open != nil) != isOpen {
			t.Errorf("%s: %q", path, open)
		}
	}
}

func TestAFileIsReplacedOnceItsReaderLetsGo(t *testing.T) {
	d := newDisk(t)
	d.must(d.write(`C:\conf`, "old", ordinary))
	reader, err := os.Open(d.Path(`C:\conf`))
	d.must(err)
	time.AfterFunc(100*time.Millisecond, func() { reader.Close() })
	d.must(d.write(`C:\conf`, "new", ordinary))
	d.want(`C:\conf`, "new")
}

func TestAFileThatStaysOpenIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	d.must(d.write(`C:\conf`, "old", ordinary))
	reader, err := os.Open(d.Path(`C:\conf`))
	d.must(err)
	defer reader.Close()
	if err := d.write(`C:\conf`, "new", ordinary); !failure.Has(err, failure.WriteFailed) || !strings.Contains(err.Error(), "keeps it open") {
		t.Errorf("got %v", err)
	}
	d.want(`C:\conf`, "old")
}

func TestAHardLinkInAnOpenFolderIsReplacedAndNotRead(t *testing.T) {
	d := newDisk(t)
	d.must(d.write(`C:\closed\key`, "secret", private))
	d.must(os.Mkdir(d.Path(`C:\open`), 0o777))
	d.allow(`C:\open`, everyoneWrites)
	d.must(os.Link(d.Path(`C:\closed\key`), d.Path(`C:\open\file`)))
	if target, err := d.Inspect(`C:\open\file`); target.Type != host.HardLink || target.Content != nil {
		t.Fatalf("got %+v, %v", target, err)
	}
	d.must(d.write(`C:\open\file`, "new", ordinary))
	d.want(`C:\open\file`, "new")
	d.want(`C:\closed\key`, "secret")
}

func TestAFileOnTheWayIsNamed(t *testing.T) {
	d := newDisk(t)
	d.must(d.write(`C:\app`, "x", ordinary))
	if err := d.write(`C:\app\conf`, "x", ordinary); err == nil || !strings.HasSuffix(err.Error(), `\app is not a folder`) {
		t.Errorf("got %v", err)
	}
}

// Wine makes no links and keeps no access lists as they are given, so these are descriptions of what Windows has.
func TestALinkIsFollowedOnlyIfAdministratorsAloneCanHaveMadeIt(t *testing.T) {
	const (
		drive       = "O:SYD:(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;0x1200a9;;;BU)(A;CI;LC;;;BU)(A;CIIO;DC;;;BU)(A;OICIIO;GA;;;CO)"
		closed      = "O:S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464D:(A;;FA;;;BA)(A;;0x1200a9;;;BU)(A;OICIIO;GA;;;CO)"
		usersAdd    = "O:BAD:(A;;FA;;;BA)(A;CI;DCLCRPCR;;;BU)"
		usersModify = "O:BAD:(A;;FA;;;BA)(A;;0x1301bf;;;AU)"
		usersClear  = "O:BAD:(A;;FA;;;BA)(A;;DT;;;BU)"
		usersOwn    = "O:S-1-5-21-1-2-3-1001D:(A;;FA;;;BA)"
		noList      = "O:BA"
	)
	for _, c := range []struct {
		folder, link string
		isFollowed   bool
	}{
		{closed, closed, true}, {usersAdd, closed, true},
		{closed, usersAdd, false}, {closed, usersModify, false}, {closed, usersOwn, false}, {closed, noList, false},
		{usersModify, closed, false}, {usersClear, closed, false}, {usersOwn, closed, false},
	} {
		var here *entry
		for _, sddl := range []string{drive, c.folder, c.link} {
			security, err := windows.SecurityDescriptorFromString(sddl)
			if err != nil {
				t.Fatal(err)
			}
			inner := &entry{security: security}
			inner.isSettled = here == nil || here.pins(inner)
			here = inner
		}
		if here.isAdministratorsAlone() != c.isFollowed {
			t.Errorf("not so: %+v", c)
		}
	}
}

func TestAJunctionThatOthersCanChangeIsNotFollowed(t *testing.T) {
	d := newDisk(t)
	d.must(d.write(`C:\real\file`, "old", ordinary))
	said, err := exec.CommandContext(t.Context(), "cmd", "/c", "mklink", "/J", d.Path(`C:\link`), d.Path(`C:\real`)).CombinedOutput()
	if !d.has(`C:\link\file`) {
		t.Skipf("this system makes no junctions, as Wine does not: %s %v", said, err)
	}
	link, err := windows.CreateFile(windows.StringToUTF16Ptr(d.Path(`C:\link`)), windows.WRITE_DAC|windows.READ_CONTROL, shareAll, nil,
		windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	d.must(err)
	defer windows.CloseHandle(link) //nolint:errcheck // nothing is written through it
	d.must(d.write(`C:\link\file`, "new", ordinary))
	open, err := windows.SecurityDescriptorFromString(everyoneWrites)
	d.must(err)
	d.must(windows.SetKernelObjectSecurity(link, windows.DACL_SECURITY_INFORMATION, open))
	if err := d.write(`C:\link\file`, "newer", ordinary); err == nil || !strings.Contains(err.Error(), "could have planted") {
		t.Errorf("got %v", err)
	}
	d.want(`C:\real\file`, "new")
}

func TestOnlyAKubeconfigThatAdministratorsAloneCanChangeIsTaken(t *testing.T) {
	for _, open := range []string{"", `C:\k\config`, `C:\k`} {
		d := newDisk(t)
		d.must(d.write(`C:\k\config`, "x", ordinary))
		if open != "" {
			d.allow(open, everyoneWrites)
		}
		if err := d.CheckKubeconfig(`C:\k\config`); (err == nil) != (open == "") {
			t.Errorf("with %q open to everyone: %v", open, err)
		}
	}
}

func TestTheKubeletsFlagsComeFromTheFileOfAKS(t *testing.T) {
	d := newDisk(t)
	config := `{"Kubernetes": {"Kubelet": {"NodeLabels": "a=b,c=d", "ConfigArgs": ["--kubeconfig=c:\\k\\config", "--register-with-taints=k=v:NoSchedule"]}}}`
	wide := "\xff\xfe" + strings.Join(strings.Split(config, ""), "\x00") + "\x00" // as Windows PowerShell's Out-File writes it
	d.must(d.write(`C:\k\kubeclusterconfig.json`, wide, ordinary))
	want := []string{`C:\k\kubelet.exe`, `--kubeconfig=c:\k\config`, "--register-with-taints=k=v:NoSchedule", "--node-labels=a=b,c=d"}
	if got := d.KubeletCommand(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	d.allow(`C:\k\kubeclusterconfig.json`, everyoneWrites)
	if got := d.KubeletCommand(); slices.Equal(got, want) {
		t.Error("a file that everyone may change is believed")
	}
}
