//go:build windows

package windows

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/poll"
)

// This file is the service as commands see it. What it does when it runs is in supervisor.go.

const (
	serviceName = "Afterboot"
	serviceKey  = `SYSTEM\CurrentControlSet\Services\` + serviceName
	// ServiceCommand is the hidden command, under host.RunnerCommand, that Windows starts the service with.
	ServiceCommand = "service"
)

// What a command can ask of the service, beside stopping. Windows leaves the numbers from 128 on to each service.
const (
	runnerWanted  svc.Cmd = 128
	dutiesChanged svc.Cmd = 129
	nothing       svc.Cmd = 130
)

// servicePatience is how long the service may take to start, or to end before a shutdown.
const servicePatience = time.Minute

// hasServices is false under AFTERBOOT_ROOT, which is to leave the real machine alone.
func (m *machine) hasServices() bool { return m.root == "" }

func (m *machine) ResumesAtBoot() bool {
	return m.hasServices() && numberAt(serviceKey, "Start") == mgr.StartAutomatic
}

func withService(use func(*mgr.Service) error) error {
	manager, err := mgr.Connect()
	if err != nil {
		return err
	}
	defer manager.Disconnect() //nolint:errcheck // it only closes a handle
	service, err := manager.OpenService(serviceName)
	if err != nil {
		return err
	}
	defer service.Close()
	return use(service)
}

const serviceDescription = "Runs this machine's configuration steps, and goes on after a reboot. It stops when it has nothing to do."

// installService sets the description last, so that it shows whether all else has been set.
func (m *machine) installService() error {
	if m.ResumesAtBoot() && textAt(serviceKey, "Description") == serviceDescription {
		return nil
	}
	defer fault.Around("call", "create service")()
	if err := errors.Join(m.createService(), withService(configureService), flushRegistry()); err != nil {
		return fmt.Errorf("cannot install the service %s: %w", serviceName, err)
	}
	return nil
}

// createService waits for an earlier one to go, which Windows deletes only once nobody has it open.
func (m *machine) createService() error {
	manager, err := mgr.Connect()
	if err != nil {
		return err
	}
	defer manager.Disconnect() //nolint:errcheck // it only closes a handle
	config := mgr.Config{DisplayName: serviceName, StartType: mgr.StartAutomatic, ErrorControl: mgr.ErrorNormal}
	var refusal error
	_ = poll.Until(context.Background(), 200*time.Millisecond, servicePatience, func() (bool, error) {
		var service *mgr.Service
		if service, refusal = manager.CreateService(serviceName, m.program(), config, host.RunnerCommand, ServiceCommand); refusal == nil {
			refusal = service.Close()
		}
		return !errors.Is(refusal, windows.ERROR_SERVICE_MARKED_FOR_DELETE), nil
	})
	if errors.Is(refusal, windows.ERROR_SERVICE_EXISTS) {
		return nil
	}
	return refusal
}

func configureService(service *mgr.Service) error {
	const forgetFailuresAfter = 24 * 60 * 60 // seconds
	restart := mgr.RecoveryAction{Type: mgr.ServiceRestart, Delay: restartPause}
	beforeShutdown := uint32(servicePatience.Milliseconds())
	description := windows.SERVICE_DESCRIPTION{Description: windows.StringToUTF16Ptr(serviceDescription)}
	err := errors.Join(
		windows.ChangeServiceConfig(service.Handle, windows.SERVICE_NO_CHANGE, mgr.StartAutomatic, windows.SERVICE_NO_CHANGE, nil, nil, nil, nil, nil, nil, nil),
		service.SetRecoveryActions([]mgr.RecoveryAction{restart, restart, restart}, forgetFailuresAfter),
		windows.ChangeServiceConfig2(service.Handle, windows.SERVICE_CONFIG_PRESHUTDOWN_INFO, (*byte)(unsafe.Pointer(&beforeShutdown))),
	)
	if err != nil {
		return err
	}
	return windows.ChangeServiceConfig2(service.Handle, windows.SERVICE_CONFIG_DESCRIPTION, (*byte)(unsafe.Pointer(&description)))
}

// removeService returns once its processes have ended. It is marked first, so that nothing starts it again.
func (m *machine) removeService() error {
	defer fault.Around("call", "delete service")()
	err := withService(func(service *mgr.Service) error {
		if err := service.Delete(); err != nil && !errors.Is(err, windows.ERROR_SERVICE_MARKED_FOR_DELETE) {
			return err
		}
		return m.stopService(service)
	})
	if err != nil && !errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return fmt.Errorf("cannot remove the service %s: %w", serviceName, err)
	}
	return nil
}

// stopService goes by the process, since a request that meets the service as it stops by itself can leave its state untrue.
func (m *machine) stopService(service *mgr.Service) error {
	var running host.ProcessID
	hasGone := func() (bool, error) {
		status, err := service.Query()
		if p, alive := inspect(int(status.ProcessId)); alive && running.PID == 0 {
			running = p.id()
		}
		if status.State == svc.Running {
			_, _ = service.Control(svc.Stop) // it may have begun to stop by itself
		}
		isToCome := running.PID == 0 && status.State == svc.StartPending
		return !m.Alive(running) && !isToCome, err
	}
	const every = 20 * time.Millisecond
	if err := poll.Until(context.Background(), every, stopPatience+lastRequestPatience, hasGone); !errors.Is(err, poll.ErrTimeUp) {
		return err
	}
	_ = m.Terminate(running.PID) // its children end with it
	return poll.Until(context.Background(), every, endPatience, hasGone)
}

// hasHeard reports whether the service has taken the news while it was still at work. One that is about to stop accepts news too,
// and drops it. But it accepts a second request only once it has taken the first, and by then it has said that it stops.
func hasHeard(service *mgr.Service, news svc.Cmd) bool {
	if _, err := service.Control(news); err != nil {
		return false
	}
	status, err := service.Control(nothing)
	return err == nil && status.State == svc.Running
}

// tellService starts the service if it has stopped. It then does all that it could be asked for.
func tellService(news svc.Cmd) error {
	return withService(func(service *mgr.Service) error {
		return poll.Until(context.Background(), 20*time.Millisecond, servicePatience, func() (told bool, err error) {
			if hasHeard(service, news) {
				return true, nil
			}
			if err = service.Start(); errors.Is(err, windows.ERROR_SERVICE_ALREADY_RUNNING) { // it is starting, or stopping
				return false, nil
			}
			return true, err
		})
	})
}

func (m *machine) StartRunner() error {
	defer fault.Around("start", m.program())()
	if !m.hasServices() {
		return m.startDetached()
	}
	if err := tellService(runnerWanted); err != nil && !errors.Is(err, windows.ERROR_SHUTDOWN_IN_PROGRESS) { // the next boot starts it
		return fmt.Errorf("the service %s: %w", serviceName, err)
	}
	return nil
}

// startDetached runs the installed runner, or a command below it, without the service.
func (m *machine) startDetached(command ...string) error {
	return detach(m.installed(command...))
}

func (m *machine) installed(command ...string) *exec.Cmd {
	cmd := program(m.program(), append([]string{host.RunnerCommand}, command...)...)
	cmd.Env = m.env.Inheritable()
	return cmd
}

// BecomeInstalled ends this process, since no program can take another's place here.
func (m *machine) BecomeInstalled(command ...string) error {
	if !isSupervised {
		if err := m.startDetached(command...); err != nil {
			return err
		}
	}
	os.Exit(exitUnfinished)
	return nil
}
