//go:build linux

package sim

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/status"
)

// ExtensionName is the name under which the agent installs a handler.
const ExtensionName = "Afterboot.Extensions.Afterboot"

// Handler is one version of the extension, unpacked on a machine.
type Handler struct {
	Dir, Version string
	manifest     map[string]any
}

// Setting returns a text of the manifest, or "".
func (h *Handler) Setting(key string) string {
	text, _ := h.manifest[key].(string)
	return text
}

// SettingsPath is where the agent puts a sequence number's settings.
func (h *Handler) SettingsPath(sequence int) string {
	return filepath.Join(h.Dir, "config", fmt.Sprintf("%d.settings", sequence))
}

// StatusPath is where the agent looks for a sequence number's status.
func (h *Handler) StatusPath(sequence int) string {
	return status.Path(filepath.Join(h.Dir, "status"), sequence)
}

// HandlerFor says where a version is, or would be once unpacked.
func (a *Agent) HandlerFor(version string) *Handler {
	return &Handler{Dir: filepath.Join(a.LibDir(), ExtensionName+"-"+version), Version: version}
}

// Unpack lays out a handler's directory from a package zip or a bare binary, and runs nothing.
func (a *Agent) Unpack(source, version string) (*Handler, error) {
	h := a.HandlerFor(version)
	if err := errors.Join(h.layOut(source), h.writeEnvironment(a.LogDir())); err != nil {
		return nil, fmt.Errorf("cannot unpack the handler %s: %w", source, err)
	}
	return h, nil
}

// UnpackProgram lays out a package zip or a bare binary in a folder that no agent knows, and returns the program's path.
func UnpackProgram(source, dir string) (string, error) {
	if err := (&Handler{Dir: dir}).layOut(source); err != nil {
		return "", fmt.Errorf("cannot unpack the handler %s: %w", source, err)
	}
	return filepath.Join(dir, "bin/afterboot"), nil
}

func (h *Handler) layOut(source string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if bytes.HasPrefix(content, []byte("PK")) {
		return cmp.Or(h.extract(content), h.readManifest())
	}
	// A binary without a package takes each command by its name.
	h.manifest = map[string]any{}
	for _, command := range []string{"install", "enable", "disable", "update", "uninstall"} {
		h.manifest[command+"Command"] = "bin/afterboot " + command
	}
	return writeFile(filepath.Join(h.Dir, "bin/afterboot"), content, 0o744)
}

// extract forgets modes and makes every file executable by its owner, as the agent does.
func (h *Handler) extract(archive []byte) error {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(h.Dir, name), content, 0o744)
	})
}

func (h *Handler) readManifest() error {
	content, err := os.ReadFile(filepath.Join(h.Dir, "HandlerManifest.json"))
	if err != nil {
		return err
	}
	var file [1]struct{ HandlerManifest map[string]any }
	if err := json.Unmarshal(content, &file); err != nil {
		return fmt.Errorf("HandlerManifest.json: %w", err)
	}
	h.manifest = file[0].HandlerManifest
	return nil
}

func (h *Handler) writeEnvironment(logDir string) error {
	config, status, events := filepath.Join(h.Dir, "config"), filepath.Join(h.Dir, "status"), filepath.Join(logDir, "events")
	content, err := json.Marshal([]map[string]any{{"name": ExtensionName, "version": json.Number("1.0"), "handlerEnvironment": map[string]string{
		"logFolder": logDir, "configFolder": config, "statusFolder": status,
		"heartbeatFile": filepath.Join(h.Dir, "heartbeat.log"), "eventsFolder": events, "eventsFolder_preview": events,
	}}})
	if err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(logDir, 0o755), os.MkdirAll(events, 0o700), os.MkdirAll(config, 0o700), os.MkdirAll(status, 0o700),
		os.WriteFile(filepath.Join(h.Dir, "HandlerEnvironment.json"), content, 0o644),
	)
}
