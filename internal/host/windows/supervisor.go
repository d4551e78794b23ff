//go:build windows

package windows

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
)

const (
	// restartPause lies between a crash and the next start.
	restartPause = time.Second
	// stopPatience is how long a child has to end by itself.
	stopPatience = 30 * time.Second
	// lastRequestPatience is how long the process may outlast its service.
	lastRequestPatience = 3 * time.Second
	// maxServiceLog keeps a crash that repeats from filling the disk.
	maxServiceLog = 1 << 20
)

// task is a command below host.RunnerCommand, with spaces between its words.
type task string

const (
	runnerTask task = ""
	pollerTask task = host.PollerCommand
)

// supervisor is the service. It does no work itself, but starts the installed program: as the runner, as the poller,
// and for each timer. So it can start one again that has crashed or been upgraded, and need not be replaced itself.
type supervisor struct {
	machine *machine
	// due has when each task is to start. One that is running then starts again after its end.
	due map[task]time.Time
	// every has the interval of each timer.
	every map[task]time.Duration
	// running has the standard input of each child, for askToStop.
	running map[task]io.Writer
	ended   chan ending
	// wantsPoller is as the duties have it.
	wantsPoller bool
	// onEnd, if it is set, is the last that Execute calls.
	onEnd func()
}

// ending is how a child has ended.
type ending struct {
	task task
	code int
}

func newSupervisor(env host.Env) *supervisor {
	return &supervisor{
		machine: newMachine(env),
		due:     map[task]time.Time{}, every: map[task]time.Duration{}, running: map[task]io.Writer{}, ended: make(chan ending),
	}
}

// Serve is the service. It returns when that has nothing left to do, or has been stopped.
func Serve(env host.Env) error {
	s := newSupervisor(env)
	if _, err := s.machine.BootID(); err != nil { // without which no child could work
		return err
	}
	// svc.Run never returns if a request has come just as the service stopped, since nobody is left to take that.
	ran := make(chan error, 2)
	s.onEnd = func() { time.AfterFunc(lastRequestPatience, func() { ran <- nil }) }
	go func() { ran <- svc.Run(serviceName, s) }()
	if err := <-ran; err != nil {
		return fmt.Errorf("this command is for the service %s: %w", serviceName, err)
	}
	return nil
}

// Execute implements svc.Handler.
func (s *supervisor) Execute(_ []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status) (isOwnCode bool, code uint32) {
	status <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptPreShutdown | svc.AcceptShutdown}
	s.serve(requests)
	status <- svc.Status{State: svc.StopPending, WaitHint: uint32(stopPatience.Milliseconds())}
	s.stopChildren(requests)
	if s.onEnd != nil {
		s.onEnd()
	}
	return false, 0
}

func (s *supervisor) serve(requests <-chan svc.ChangeRequest) {
	s.due[runnerTask] = time.Now()
	s.readDuties()
	for s.startDue(); len(s.running)+len(s.due) > 0; s.startDue() {
		select {
		case <-s.nextDue():
		case end := <-s.ended:
			s.follow(end)
		case request := <-requests:
			switch request.Cmd {
			case runnerWanted:
				s.due[runnerTask] = time.Now()
			case dutiesChanged:
				s.readDuties()
			case svc.PreShutdown, svc.Shutdown:
				s.log(s.machine.noteShutdown())
				return
			case svc.Stop:
				return
			default:
			}
		}
	}
}

// readDuties leaves a timer running if its interval is the same.
func (s *supervisor) readDuties() {
	d := s.machine.duties()
	every := map[task]time.Duration{}
	for list, interval := range d.CheckEvery {
		check := task(host.CheckCommand + " --name " + list)
		if every[check] = interval; s.every[check] != interval {
			s.due[check] = time.Now().Add(host.FirstCheckAfter(interval) + jitter(interval))
		}
	}
	maps.DeleteFunc(s.due, func(t task, _ time.Time) bool { return t != runnerTask && every[t] == 0 })
	s.every = every
	if s.wantsPoller = d.Poller; s.wantsPoller {
		s.due[pollerTask] = time.Now()
	} else if poller := s.running[pollerTask]; poller != nil {
		askToStop(poller)
	}
}

// jitter keeps a fleet's checks apart.
func jitter(interval time.Duration) time.Duration { return rand.N(host.CheckDelayWithin(interval) + 1) }

func (s *supervisor) startDue() {
	for t, at := range s.due {
		if s.running[t] != nil || time.Now().Before(at) {
			continue
		}
		if t == runnerTask && awaitsNetwork(s.machine.Uptime(), hasDefaultRoute) {
			s.due[t] = time.Now().Add(restartPause)
			continue
		}
		delete(s.due, t)
		if interval := s.every[t]; interval > 0 {
			s.due[t] = time.Now().Add(interval + jitter(interval))
		}
		if err := s.start(t); err != nil { // as while an upgrade moves the program
			s.log(err)
			s.due[t] = time.Now().Add(restartPause)
		}
	}
}

// awaitsNetwork holds the runner back early in a boot, since Windows starts a service before the machine has an address.
func awaitsNetwork(uptime time.Duration, isOnline func() bool) bool {
	const networkPatience = 2 * time.Minute
	return uptime < networkPatience && !isOnline()
}

// hasDefaultRoute looks up an address that is kept for examples, and sends nothing.
func hasDefaultRoute() bool {
	var adapter uint32
	return windows.GetBestInterfaceEx(&windows.SockaddrInet4{Addr: [4]byte{192, 0, 2, 1}}, &adapter) == nil
}

// nextDue never fires if no task waits for its time.
func (s *supervisor) nextDue() <-chan time.Time {
	var times []time.Time
	for t, at := range s.due {
		if s.running[t] == nil {
			times = append(times, at)
		}
	}
	if len(times) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(times, time.Time.Compare)))
}

func (s *supervisor) start(t task) error {
	cmd := s.machine.installed(strings.Fields(string(t))...)
	cmd.Env = append(cmd.Env, supervisedVariable+"=1")
	cmd.SysProcAttr.CreationFlags = windows.DETACHED_PROCESS
	if log, err := s.openLog(); err == nil {
		defer log.Close()
		cmd.Stderr = log
	}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.running[t] = input
	go func() {
		_ = cmd.Wait() // the code says it all
		s.ended <- ending{t, cmd.ProcessState.ExitCode()}
	}()
	return nil
}

// follow starts a child again unless it has come to an end of its own. A timer has its next time anyway.
func (s *supervisor) follow(end ending) {
	delete(s.running, end.task)
	isWanted := end.task == runnerTask || (end.task == pollerTask && s.wantsPoller)
	hasFinished := end.code == 0 || (end.code == exitReported && end.task == runnerTask)
	if isWanted && !hasFinished {
		s.due[end.task] = cmp.Or(s.due[end.task], time.Now().Add(restartPause))
	}
}

// askToStop writes to a child's input. The end of that would tell it that the service has died.
func askToStop(input io.Writer) { _, _ = input.Write([]byte{0}) } // the child may have ended

// stopChildren takes the requests that still come, since their senders wait for that.
func (s *supervisor) stopChildren(requests <-chan svc.ChangeRequest) {
	for _, input := range s.running {
		askToStop(input)
	}
	for timeUp := time.After(stopPatience); len(s.running) > 0; {
		select {
		case end := <-s.ended:
			delete(s.running, end.task)
		case <-requests:
		case <-timeUp:
			return
		}
	}
}

const serviceLogName = "service.log"

func (m *machine) serviceLog() string { return filepath.Join(m.RunDir(), serviceLogName) }

// openLog opens the file that takes what the children print, such as a crash.
func (s *supervisor) openLog() (*os.File, error) {
	if err := durable.MkdirUnsynced(s.machine.RunDir(), 0o711); err != nil {
		return nil, err
	}
	if info, err := os.Stat(s.machine.serviceLog()); err == nil && info.Size() > maxServiceLog {
		_ = os.Truncate(s.machine.serviceLog(), 0)
	}
	return durable.OpenFile(s.machine.serviceLog(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

func (s *supervisor) log(trouble error) {
	if trouble == nil {
		return
	}
	if log, err := s.openLog(); err == nil {
		fmt.Fprintln(log, time.Now().UTC().Format(time.RFC3339), trouble)
		log.Close()
	}
}
