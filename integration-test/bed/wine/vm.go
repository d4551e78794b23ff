//go:build integration

// Package wine is a Windows VM for tests that run on Linux: Wine, with a stand-in for the Windows guest agent.
//
//	v := wine.NewVM(t)
//	s := v.Deploy(bed.Settings{Public: "steps: [{name: one, shell: cmd, run: mark, reboot: after}]"})
//	bed.WantSuccess(t, s)
//	v.WantMarks("one")
//
// The probe's mark, hold and works are programs on the PATH, for cmd and PowerShell alike. PowerShell takes
// seconds to start, so use cmd where the shell is not the subject.
//
// The VM shares the tests' loopback. It reaches bed.NewBlobStore, bed.NewKeyVault, Azurite and the cluster as any machine does.
// It has the drive C: alone. When shutdown.exe is run, it reboots by itself; see [VM.HoldReboots].
package wine

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/isolate"
	"github.com/afterboot/afterboot/internal/sim"
)

// Where Afterboot puts itself.
const (
	ServiceName = "Afterboot"
	ProgramDir  = `C:\Program Files\Afterboot`
	Program     = ProgramDir + `\afterboot.exe`
	Home        = `C:\ProgramData\Afterboot`
	StateDir    = Home + `\state`
)

// EnvironmentKey has the machine's variables. A change reaches services and commands at the next boot.
const EnvironmentKey = `System\CurrentControlSet\Control\Session Manager\Environment`

// metadataLatency is how long the metadata service takes to answer.
const metadataLatency = 10 * time.Millisecond

// VM is a running Windows machine. It ends with the test.
type VM struct {
	bed.Probe
	Metadata *sim.Metadata
	// Tenant is the certificate of the protected settings. It is in LocalMachine\My from the start.
	Tenant *sim.Tenant
	// Package is what the first Send installs: bed.WindowsPackage, unless a test changes it.
	Package string
	// BetweenBoots, if it is set, is called in each reboot while no process is running.
	BetweenBoots func()

	agent

	component, prefix string
	rebootsHeld       atomic.Bool
	boots             atomic.Int64

	// up is locked while the machine reboots. Whatever a reboot must not cut off holds it for reading.
	up         sync.RWMutex
	namespaces *exec.Cmd
	guest      *rpc.Client
}

// sharedTenant serves every VM, as making a key takes longer than many a test.
var sharedTenant = sync.OnceValues(sim.NewTenant)

// NewVM boots a machine that does not have Afterboot yet. Each of its processes has the variables, given as NAME=value.
func NewVM(t *testing.T, variables ...string) *VM {
	t.Helper()
	v := &VM{Metadata: sim.NewMetadata(), Package: bed.WindowsPackage(t), component: bed.Component(t, "wine")}
	if !isolate.RealRoot() {
		bed.Unavailable(t, "Wine's namespaces need root")
	}
	v.mountDisk(t)
	v.Probe = bed.NewProbeFolder(t, v.Path(`C:\`))
	v.installStandIns()

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(metadataLatency)
		v.Metadata.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	for _, endpoint := range []string{"METADATA", "WIRESERVER", "HOSTPLUGIN"} { // the last two find no goal state there
		variables = append(variables, "AFTERBOOT_"+endpoint+"_ENDPOINT="+server.URL)
	}
	v.preset("system.reg", EnvironmentKey, append(variables, "POWERSHELL_TELEMETRY_OPTOUT=1")...)

	t.Cleanup(func() {
		v.pullPlug()
		if t.Failed() {
			v.showLogs()
		}
	})
	bed.Must(t, v.boot())
	var rebooter sync.WaitGroup
	rebooter.Go(v.rebootWhenAsked)
	t.Cleanup(rebooter.Wait)

	var err error
	v.Tenant, err = sharedTenant()
	bed.Must(t, err)
	v.ImportCertificate(v.Tenant)
	return v
}

// mountDisk gives the VM a layer of its own over the component's machine, without the drive that is this computer's disk.
func (v *VM) mountDisk(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"prefix", "upper", "work"} {
		bed.Must(t, os.Mkdir(filepath.Join(dir, name), 0o700))
	}
	v.prefix = filepath.Join(dir, "prefix")
	layers := fmt.Sprintf("lowerdir=%s/prefix,upperdir=%s/upper,workdir=%[2]s/work", v.component, dir)
	bed.Must(t, unix.Mount("overlay", v.prefix, "overlay", 0, layers))
	t.Cleanup(func() { bed.Must(t, unix.Unmount(v.prefix, unix.MNT_DETACH)) })
	bed.Must(t, os.Remove(filepath.Join(v.prefix, "dosdevices", "z:")))
}

// guestProgram is built once for all VMs, in the isolation's own temporary folder.
var guestProgram = sync.OnceValues(func() ([]byte, error) {
	path := filepath.Join(os.TempDir(), "bed.exe")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "github.com/afterboot/afterboot/integration-test/bed/wine/guest/program")
	cmd.Env = append(os.Environ(), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0")
	if said, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("cannot build the tests' program for Windows: %w\n%s", err, said)
	}
	return os.ReadFile(path)
})

const system32 = `C:\Windows\System32\`

func (v *VM) installStandIns() {
	program, err := guestProgram()
	bed.Must(v.T, err)
	// Not as hard links, whose processes Wine would all list under one name.
	for _, name := range []string{"bed", "shutdown", "mark", "hold", "works"} {
		bed.Must(v.T, os.WriteFile(v.Path(system32+name+".exe"), program, 0o755))
	}
	v.preset("user.reg", `Software\Wine\DllOverrides`, "shutdown.exe=native") // or Wine would run its own all the same
}

// preset adds strings, as NAME=value, to a file of the registry before the first boot. So no process is ever without them.
func (v *VM) preset(file, key string, values ...string) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	lines := []string{"", "[" + escape(key) + "]"}
	for _, pair := range values {
		name, value, _ := strings.Cut(pair, "=")
		lines = append(lines, `"`+escape(name)+`"="`+escape(value)+`"`)
	}
	path := filepath.Join(v.prefix, file)
	bed.Must(v.T, os.WriteFile(path, []byte(bed.ReadText(v.T, path)+strings.Join(lines, "\n")+"\n"), 0o644))
}

func (v *VM) showLogs() {
	for _, dir := range []string{LogDir + `\*`, Home + `\logs`, StateDir + `\logs`} {
		logs, _ := filepath.Glob(v.Path(dir + `\*.log`))
		for _, path := range logs {
			log, _ := os.ReadFile(path)
			v.T.Logf("the end of %s:\n%s", filepath.Base(path), log[max(0, len(log)-3000):])
		}
	}
}
