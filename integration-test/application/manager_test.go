//go:build integration

package application

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/status"
)

// This file stands in for the `enable` of Azure's VM Application manager, as read from its source at e0e9eb3.
// It has that program's faults too. It leaves out `order`, custom actions, and applications that lack an update command.

const (
	managerName    = "Microsoft.CPlat.Core.VMApplicationManagerLinux"
	managerProgram = "vm-application-manager"
	handlerDir     = nspawn.LibDir + "/" + managerName + "-1.0.0"
	downloadsDir   = nspawn.LibDir + "/" + managerName
	profileFile    = handlerDir + "/config/profile.json"
	booksFile      = handlerDir + "/config/books.json"

	// givesUpAt is the count of reboots at which a command is not run again.
	givesUpAt = 3
	// reactionTime is how long a busy manager takes to act on a signal, or to write its status. An exit that comes sooner wins.
	reactionTime = 300 * time.Millisecond
)

// wanted is an entry of a VM's application profile.
type wanted struct {
	ApplicationName                 string `json:"applicationName"`
	TreatFailureAsDeploymentFailure bool   `json:"treatFailureAsDeploymentFailure"`
}

// metadata is what the host tells of the version that a VM should have.
type metadata struct {
	Name            string `json:"name"`
	Version         string `json:"version"`
	Install         string `json:"install"`
	Update          string `json:"update"`
	Remove          string `json:"remove"`
	Config          string `json:"config"`
	PackageFileName string `json:"packageFileName"`
	ConfigFileName  string `json:"configFileName"`
	AfterReboot     string `json:"scriptBehaviorAfterReboot"`
}

// outcome is an application as the manager's status shows it.
type outcome struct {
	ApplicationName string `json:"applicationName"`
	Version         string `json:"version"`
	Result          string `json:"result"`
}

// account is the message of that status.
type account struct{ CurrentState []outcome }

// entry is what the manager remembers of an application.
type entry struct {
	Metadata  metadata
	Operation string // Install, Update or Remove
	Reboots   int
	Result    string
}

type manager struct {
	books map[string]*entry
	// hasActed and hasFailed are of this call alone.
	hasActed, hasFailed bool
}

func manage() error {
	sequence, err := strconv.Atoi(os.Getenv("ConfigSequenceNumber"))
	if err != nil {
		return err
	}
	statusFile := status.Path(handlerDir+"/status", sequence)
	m := manager{books: map[string]*entry{}}
	var profile []wanted
	if err := errors.Join(readJSON(profileFile, &profile), readJSON(booksFile, &m.books)); err != nil {
		return err
	}
	if err := errors.Join(m.removeAllBut(profile), m.bringUp(profile)); err != nil {
		return err
	}
	// With nothing to do it keeps a final status, and makes a success of any other.
	if _, err := status.Read(statusFile); err == nil && !m.hasActed {
		return nil
	}
	time.Sleep(reactionTime)
	return m.report(statusFile)
}

func (m *manager) removeAllBut(profile []wanted) error {
	for name, e := range m.books {
		if slices.ContainsFunc(profile, func(w wanted) bool { return w.ApplicationName == name }) {
			continue
		}
		e.Operation = "Remove"
		if _, err := m.perform(e); err != nil {
			return err
		}
		delete(m.books, name)
		if err := errors.Join(os.RemoveAll(e.folder()), m.save()); err != nil {
			return err
		}
	}
	return nil
}

func (m *manager) bringUp(profile []wanted) error {
	for _, w := range profile {
		text, err := fromHost(w.ApplicationName, "metadata")
		var latest metadata
		if err := errors.Join(err, json.Unmarshal(text, &latest)); err != nil {
			return err
		}
		e := m.books[w.ApplicationName]
		switch {
		case e == nil:
			e = &entry{Metadata: latest, Operation: "Install"}
		case e.Metadata.Version != latest.Version:
			e = &entry{Metadata: latest, Operation: "Update"}
		case e.Reboots == 0: // however its command has ended, or whether it has at all
			continue
		}
		m.books[w.ApplicationName] = e
		worked, err := m.perform(e)
		if err != nil {
			return err
		}
		m.hasFailed = m.hasFailed || (!worked && w.TreatFailureAsDeploymentFailure)
	}
	return nil
}

// perform does not return if a signal comes before the command's end. Before the command's start, a signal just kills it.
func (m *manager) perform(e *entry) (worked bool, err error) {
	m.hasActed = true
	if err := m.save(); err != nil {
		return false, err
	}
	failure := fmt.Errorf("it has resulted in %d reboots", givesUpAt)
	if e.Reboots < givesUpAt {
		if err := e.download(); err != nil {
			return false, err
		}
		failure = m.run(e)
	}
	e.Reboots = 0
	e.Result = e.Operation + " SUCCESS"
	if failure != nil {
		e.Result = fmt.Sprint(e.Operation, " FAILED ", failure)
	}
	return failure == nil, m.save()
}

func (m *manager) run(e *entry) error {
	output, err := os.Create(filepath.Join(e.folder(), "stdout"))
	if err != nil {
		return err
	}
	defer output.Close()
	commands := map[string]string{"Install": e.Metadata.Install, "Update": e.Metadata.Update, "Remove": e.Metadata.Remove}
	cmd := exec.Command("/bin/sh", "-c", commands[e.Operation])
	cmd.Dir = e.folder()
	cmd.Stdout = output
	cmd.Stderr = output

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	defer signal.Stop(signals)
	ended := make(chan error, 1)
	go func() { ended <- cmd.Run() }()
	select {
	case err := <-ended:
		return describeExit(err)
	case <-signals:
	}
	select {
	case err := <-ended:
		return describeExit(err)
	case <-time.After(reactionTime):
	}
	if e.Metadata.AfterReboot == "Rerun" {
		e.Reboots++
	}
	e.Result = "Reboot detected"
	if err := m.save(); err != nil {
		return err
	}
	os.Exit(0) //nolint:gocritic // the process ends, so its signals and files need no tidying
	return nil
}

func describeExit(err error) error {
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		return fmt.Errorf("exit status=%d", exit.ExitCode())
	}
	return err
}

func (e *entry) folder() string {
	return filepath.Join(downloadsDir, e.Metadata.Name, e.Metadata.Version)
}

// download fetches both files anew for each call but a removal, and makes them executable.
func (e *entry) download() error {
	if e.Operation == "Remove" {
		return nil
	}
	if err := errors.Join(os.RemoveAll(e.folder()), os.MkdirAll(e.folder(), 0o700)); err != nil {
		return err
	}
	for part, name := range map[string]string{"package": e.Metadata.PackageFileName, "config": e.Metadata.ConfigFileName} {
		content, err := fromHost(e.Metadata.Name, part)
		if err := errors.Join(err, os.WriteFile(filepath.Join(e.folder(), name), content, 0o700)); err != nil {
			return err
		}
	}
	return nil
}

func fromHost(application, part string) ([]byte, error) {
	address := os.Getenv("AZURE_GUEST_AGENT_WIRE_PROTOCOL_ADDRESS")
	if !strings.HasPrefix(address, "127.0.0.1:") {
		return nil, fmt.Errorf("%q is not a test's host", address)
	}
	response, err := http.Get("http://" + address + "/applications/" + application + "/" + part)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// report has none of the commands' output.
func (m *manager) report(statusFile string) error {
	var a account
	for _, name := range slices.Sorted(maps.Keys(m.books)) {
		a.CurrentState = append(a.CurrentState, outcome{name, m.books[name].Metadata.Version, m.books[name].Result})
	}
	message, err := json.Marshal(a)
	s := status.Status{State: status.Success, Message: "Enable succeeded: " + string(message)}
	if m.hasFailed {
		s = status.Status{State: status.Error, Message: "Enable failed: " + string(message)}
	}
	return errors.Join(err, status.Write(statusFile, s))
}

func (m *manager) save() error {
	text, err := json.Marshal(m.books)
	return errors.Join(err, os.WriteFile(booksFile+".new", text, 0o600), os.Rename(booksFile+".new", booksFile))
}

// readJSON leaves the value as it is if there is no file.
func readJSON[T any](path string, value *T) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, json.Unmarshal(text, value))
}
