package handler

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
)

const environmentFile = "HandlerEnvironment.json"

// Environment is where the guest agent keeps one version of a handler's files.
type Environment struct {
	// Dir is the handler's directory, which holds HandlerEnvironment.json.
	Dir          string `json:"-"`
	LogFolder    string `json:"logFolder"`
	ConfigFolder string `json:"configFolder"`
	StatusFolder string `json:"statusFolder"`
	// EventsFolder is empty if the agent does not collect events.
	EventsFolder string `json:"eventsFolder"`
}

// findEnvironment loads HandlerEnvironment.json from the working directory,
// which the agent sets, or else from beside or above the executable.
func findEnvironment() (Environment, error) {
	dirs := []string{"."}
	if program, err := os.Executable(); err == nil {
		dirs = append(dirs, filepath.Dir(program), filepath.Dir(filepath.Dir(program)))
	}
	for _, dir := range dirs {
		if env, err := LoadEnvironment(dir); !errors.Is(err, fs.ErrNotExist) {
			return env, err
		}
	}
	return Environment{}, fmt.Errorf("cannot find %s: this command is for the Azure guest agent", environmentFile)
}

// LoadEnvironment loads HandlerEnvironment.json from a handler's directory.
func LoadEnvironment(dir string) (Environment, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Environment{}, err
	}
	path := filepath.Join(dir, environmentFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return Environment{}, err
	}
	var entries []struct {
		Environment Environment `json:"handlerEnvironment"`
	}
	if err := json.Unmarshal(data, &entries); err != nil {
		return Environment{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	if len(entries) != 1 {
		return Environment{}, fmt.Errorf("cannot read %s: it has %d entries, not one", path, len(entries))
	}
	env := entries[0].Environment
	if env.LogFolder == "" || env.ConfigFolder == "" || env.StatusFolder == "" {
		return Environment{}, fmt.Errorf("cannot read %s: it lacks logFolder, configFolder or statusFolder", path)
	}
	env.Dir = dir
	return env, nil
}

// Sequence returns the number of the settings that the agent is asking about. That is
// ConfigSequenceNumber or, failing it, the file written last: numbers need not increase.
func (e Environment) Sequence(getenv func(string) string) (int, error) {
	if text := getenv("ConfigSequenceNumber"); text != "" {
		sequence, err := strconv.Atoi(text)
		if err != nil || sequence < 0 {
			return 0, fmt.Errorf("ConfigSequenceNumber is %q, which is not a sequence number", text)
		}
		return sequence, nil
	}
	entries, err := os.ReadDir(e.ConfigFolder)
	if err != nil {
		return 0, fmt.Errorf("cannot find the settings: %w", err)
	}
	latest, written := 0, time.Time{}
	for _, entry := range entries {
		name, isSettings := strings.CutSuffix(entry.Name(), ".settings")
		sequence, err := strconv.Atoi(name)
		info, gone := entry.Info()
		if !isSettings || err != nil || gone != nil {
			continue
		}
		if cmp.Or(info.ModTime().Compare(written), cmp.Compare(sequence, latest)) > 0 {
			latest = sequence
			written = info.ModTime()
		}
	}
	return latest, nil
}

// SetMostRecentSequence writes mrseq, which the agent carries over upgrades, without the newline that its readers refuse.
// Afterboot itself never decides by it, since numbers restart and a run may be unfinished.
func (e Environment) SetMostRecentSequence(sequence int) error {
	return durable.WriteFile(filepath.Join(e.Dir, "mrseq"), []byte(strconv.Itoa(sequence)), 0o600)
}
