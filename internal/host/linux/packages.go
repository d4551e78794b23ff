//go:build linux

package linux

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/linux/unit"
	"github.com/afterboot/afterboot/internal/host/relay"
)

// managersOf has the managers of each family of distributions, by the names in os-release, the preferred one first.
var managersOf = map[string][]string{
	"debian": {"apt-get"}, "ubuntu": {"apt-get"},
	"azurelinux": {"tdnf", "dnf"}, "mariner": {"tdnf", "dnf"},
	"rhel": {"dnf"}, "centos": {"dnf"}, "fedora": {"dnf"},
	"suse": {"zypper"}, "opensuse": {"zypper"}, "sles": {"zypper"},
}

// PackageManager goes by the distribution, since one may have another's manager installed as a tool.
func (m *machine) PackageManager(use host.PackageUse) (host.PackageManager, error) {
	// The managers' messages are read, so they must not be translated.
	use.Env = use.Env.With("LC_ALL", "").With("LANGUAGE", "").With("LC_MESSAGES", "C")
	if program := cmp.Or(m.env.Get(packageProgramVariable), use.Env.Get(packageProgramVariable)); program != "" {
		return newPackageProgram(packageTools{PackageUse: use, machine: m, manager: program}), nil
	}
	candidates := m.managerCandidates()
	for _, program := range candidates {
		if _, found := lookPath(use.Env, program); !found {
			continue
		}
		tools := packageTools{PackageUse: use, machine: m, manager: program}
		switch program {
		case "apt-get":
			return newApt(tools), nil
		case "dnf":
			return newDnf(tools), nil
		case "tdnf":
			return newTdnf(tools), nil
		default:
			return newZypper(tools), nil
		}
	}
	return nil, failure.New(failure.PackagesFailed,
		"Install the packages in a `run` step, or leave this machine out with `unless`.",
		"this machine has no package manager that Afterboot knows: it looked for %s", strings.Join(candidates, ", "))
}

func (m *machine) managerCandidates() []string {
	release, _ := m.firstOf("/etc/os-release", "/usr/lib/os-release")
	for id := range strings.FieldsSeq(unit.Variable(release, "ID") + " " + unit.Variable(release, "ID_LIKE")) {
		if managers := managersOf[id]; managers != nil {
			return managers
		}
	}
	if status, _ := m.firstOf("/var/lib/dpkg/status"); status != "" {
		return []string{"apt-get"}
	}
	return []string{"zypper", "tdnf", "dnf"}
}

// packageTools runs a manager's commands.
type packageTools struct {
	host.PackageUse
	machine *machine
	manager string
	// locked reports whether a command has failed for another's lock.
	locked func(transcript) bool
	// complaint matches the lines of output that say why a command failed.
	complaint *regexp.Regexp
}

// transcript is how a command ended, and the last of its output.
type transcript struct {
	host.Exit
	output string
}

func (t transcript) failed() bool { return t.Code != 0 }

// run runs a command whose output belongs in the log. That the command fails is no error, unless a lock was the reason.
func (p packageTools) run(ctx context.Context, args ...string) (transcript, error) {
	var last tail
	log := io.MultiWriter(&last, relay.Unfailing{Writer: cmp.Or(p.Log, io.Discard)})
	fmt.Fprintln(log, "+", strings.Join(args, " "))
	exit, err := p.start(ctx, args, log, nil)
	t := transcript{exit, string(last)}
	if err == nil && t.failed() && p.locked(t) {
		err = host.ErrPackagesLocked
	}
	return t, err
}

// ask runs a command that only reads, and returns its output. It may end with 0, or with one of alsoFine.
func (p packageTools) ask(ctx context.Context, args []string, alsoFine ...int) (string, error) {
	var answer bytes.Buffer
	var complaints tail
	exit, err := p.start(ctx, args, &answer, &complaints)
	switch t := (transcript{exit, answer.String() + string(complaints)}); {
	case err != nil:
		return "", err
	case !t.failed() || slices.Contains(alsoFine, t.Code):
		return answer.String(), nil
	case p.locked(t):
		return "", host.ErrPackagesLocked
	default:
		return "", failure.New(failure.PackagesFailed, "Mend the package manager's database or its configuration, and deploy again.",
			"%s could not list the packages%s", args[0], p.reasons(t))
	}
}

func (p packageTools) start(ctx context.Context, args []string, stdout, stderr io.Writer) (host.Exit, error) {
	if ctx.Err() != nil {
		return host.Exit{}, context.Cause(ctx)
	}
	program, _ := lookPath(p.Env, args[0])
	exit, err := p.Run(ctx, host.Command{
		Arguments: append([]string{cmp.Or(program, args[0])}, args[1:]...), Dir: "/", Env: p.Env, Stdout: stdout, Stderr: stderr,
	})
	if err != nil && ctx.Err() == nil {
		return exit, failure.New(failure.PackagesFailed, cmp.Or(failure.DiskAdvice(err), "Check that it is installed."),
			"%s could not be started: %v", args[0], err)
	}
	return exit, err
}

// maxReasons is how many lines of a manager's output a failure quotes.
const maxReasons = 6

// reasons returns the lines that say why a command failed, each after a line break.
func (p packageTools) reasons(t transcript) failure.Quote {
	if t.Signal != "" {
		return failure.Quote("\nit was killed by " + t.Signal)
	}
	all := strings.Split(strings.TrimSpace(t.output), "\n")
	lines := slices.DeleteFunc(slices.Clone(all), func(line string) bool { return !p.complaint.MatchString(line) })
	if len(lines) == 0 {
		lines = all[len(all)-1:]
	}
	return failure.Quote("\n" + strings.Join(lines[:min(len(lines), maxReasons)], "\n"))
}

// verdict goes by the database and not by the manager's last command. That can fail
// over another package than those wanted, and succeed without one of them.
func (p packageTools) verdict(amiss []string, last transcript) error {
	if len(amiss) == 0 {
		return nil
	}
	if !last.failed() {
		return failure.New(failure.PackagesFailed, "Check that each entry is a package's exact name, and that the versions go together.",
			"%s has finished, but %s", p.manager, strings.Join(amiss, "; "))
	}
	return failure.New(failure.PackagesFailed, "The step's log has all of the manager's output. Fix the cause and deploy again.",
		"%s has failed, and %s%s", p.manager, strings.Join(amiss, "; "), p.reasons(last))
}

// notOffered is the failure for what no repository has. Refresh is how the indexes were fetched.
func (p packageTools) notOffered(lacking []string, refresh transcript) error {
	if refresh.failed() {
		return failure.New(failure.PackagesFailed, "Check the spelling, and that the machine can reach its repositories.",
			"no repository has %s, but not all of them could be read%s", strings.Join(lacking, ", "), p.reasons(refresh))
	}
	return failure.New(failure.PackagesFailed, "Check the spelling, and that an earlier step adds the repository.",
		"no repository has %s", strings.Join(lacking, ", "))
}

// tail keeps the last of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const size = 64 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-size):]
	return len(p), nil
}
