//go:build integration

package wireserver

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/afterboot/afterboot/internal/sim"
)

// Versions of the HostGAPlugin. A server starts with one that has no vmSettings at all.
const (
	CurrentPlugin = "1.0.8.159"
	OldPlugin     = "1.0.8.124" // it has vmSettings, which today's agent does not trust
)

// SetPlugin gives the HostGAPlugin a version, and with it vmSettings.
func (s *Server) SetPlugin(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pluginVersion = version
}

// forThisVM refuses a request that was not made from the current goal state.
func (s *Server) forThisVM(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("x-ms-containerid") != containerID || r.Header.Get("x-ms-host-config-name") != s.configName() {
			w.WriteHeader(http.StatusGone)
			return
		}
		serve(w, r)
	}
}

func (s *Server) serveArtifact(w http.ResponseWriter, r *http.Request) {
	if location := r.Header.Get("x-ms-artifact-location"); location != s.base()+profilePath {
		s.fail(w, r, fmt.Errorf("there is no artifact at %q", location))
		return
	}
	s.serveProfile(w, r)
}

// fields is a JSON object.
type fields map[string]any

// serveVMSettings says all that ExtensionsConfig does. The agent compares them, and complains if they differ.
func (s *Server) serveVMSettings(w http.ResponseWriter, r *http.Request) {
	if s.pluginVersion == "" {
		http.NotFound(w, r)
		return
	}
	goal, extensions := s.vmSettings, []fields{}
	if goal.Neighbour != nil {
		extensions = append(extensions, fields{
			"name": Neighbour, "version": "2.0", "state": Enabled, "settingsSeqNo": 0, "settings": s.settingsList(goal.Neighbour),
		})
	}
	if goal.State != "" {
		manifest := s.base() + "/?comp=manifest"
		own := fields{
			"name": sim.ExtensionName, "version": goal.Version, "state": goal.State,
			"location": manifest, "failoverLocation": manifest,
			"settingsSeqNo": goal.Sequence, "settings": s.settingsList(goal.Settings),
		}
		if goal.DependsOn {
			own["dependsOn"] = []fields{{"dependencyLevel": 1, "DependsOnExtension": []fields{{"handler": Neighbour}}}}
		}
		extensions = append(extensions, own)
	}
	w.Header().Set("ETag", fmt.Sprint(goal.Ticks))
	err := json.NewEncoder(w).Encode(fields{
		"hostGAPluginVersion":             s.pluginVersion,
		"extensionGoalStatesSource":       goal.Source,
		"extensionsLastModifiedTickCount": goal.Ticks,
		"onHold":                          goal.OnHold,
		"statusUploadBlob":                fields{"statusBlobType": "BlockBlob", "value": s.base() + "/status"},
		"extensionGoalStates":             extensions,
	})
	if err != nil {
		s.t.Logf("the caller left before it had vmSettings: %v", err)
	}
}

// settingsList turns an N.settings file into vmSettings' form, in which the public section is a string.
func (s *Server) settingsList(file []byte) []fields {
	var parsed struct {
		RuntimeSettings []struct{ HandlerSettings map[string]json.RawMessage }
	}
	if err := json.Unmarshal(file, &parsed); err != nil {
		s.t.Errorf("cannot put the settings into vmSettings: %v", err)
	}
	list := []fields{}
	for _, entry := range parsed.RuntimeSettings {
		set := fields{}
		for key, value := range entry.HandlerSettings {
			if set[key] = value; key == "publicSettings" {
				set[key] = string(value)
			}
		}
		list = append(list, set)
	}
	return list
}
