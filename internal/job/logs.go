package job

import (
	"errors"
	"io"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
)

// Logs takes what steps print during one pass, and sends it to outputUri if there is one. The caller must call Finish.
type Logs struct {
	*upload.Outbox
	job *Job
}

// Outputs returns the way to a job's outputUri, as (*Job).Output does.
type Outputs func(*Job) upload.Output

// Output returns the container that outputUri names.
func (j *Job) Output() upload.Output {
	return &upload.Container{URI: j.Settings.OutputURI, Fetcher: j.fetcher, Metadata: j.metadata, VMID: j.vm}
}

// OpenLogs starts on the uploads that earlier passes left owing.
func (j *Job) OpenLogs(req request.Request, outputs Outputs) (Logs, error) {
	config := upload.Config{Store: j.Store, StateDir: j.Place.StateDir, Folder: upload.LogFolder(j.Place.Name, req)}
	if j.Settings.OutputURI != "" {
		config.Put = outputs(j).Put
	}
	outbox, err := upload.Open(config)
	return Logs{outbox, j}, err
}

// Clear removes a step's logs, before it starts over.
func (l Logs) Clear(step string) error {
	stdout := output.Stdout(l.job.Place.StateDir, step)
	if !stdout.Exists() { // which is the first to be made
		return nil
	}
	return errors.Join(stdout.Clear(), output.Stderr(l.job.Place.StateDir, step).Clear())
}

// Open returns the writers for a step's output. Stderr is nil unless its kind keeps that apart. Done closes them.
func (l Logs) Open(s plan.Step) (stdout, stderr io.Writer, done func(), err error) {
	limit := output.Usual
	if l.job.Settings.OutputURI != "" {
		limit = output.ForUpload
	}
	outFile, err := output.Stdout(l.job.Place.StateDir, s.Name).Append(l.job.Hidden(), limit)
	if err != nil {
		return nil, nil, nil, err
	}
	if !s.Kind.SplitsOutput {
		return outFile, nil, func() { outFile.Close() }, nil
	}
	errFile, err := output.Stderr(l.job.Place.StateDir, s.Name).Append(l.job.Hidden(), limit)
	if err != nil {
		outFile.Close()
		return nil, nil, nil, err
	}
	return outFile, errFile, func() { outFile.Close(); errFile.Close() }, nil
}

// Explain gives a step that failed before it could start a log that says why, as that too should outlive the VM.
func (l Logs) Explain(s plan.Step, why *failure.Error) error {
	if l.job.Settings.OutputURI == "" {
		return nil
	}
	if err := l.Clear(s.Name); err != nil {
		return err
	}
	send, err := l.Expect(s.Name)
	if err != nil {
		return err
	}
	defer send()
	stdout, _, done, err := l.Open(s)
	if err != nil {
		return err
	}
	defer done()
	return output.Say(stdout, report.Explain(why)+"\n")
}
