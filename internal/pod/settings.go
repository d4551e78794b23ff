// Package pod is what the Helm chart's pods do besides `afterboot apply` and `afterboot remove`.
package pod

import (
	"encoding/json"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// Chart is what a release has set up in the cluster, and the settings therefore need not say.
type Chart struct {
	// Turns is the release's ConfigMap as NAMESPACE/NAME, or "".
	Turns          string
	MaxUnavailable int
	// Taint is the key of the taint that the token in TokenFile may remove, or "".
	Taint, TokenFile string
}

// Complete returns the public section with the chart's keys added, or says why a pod cannot carry these settings.
func (c Chart) Complete(sections settings.Sections) ([]byte, error) {
	if holdsKubelet(sections.Public) || holdsKubelet(sections.Protected) {
		return nil, failure.New(failure.SettingsInvalid, "Use the chart's taint, or another hold.",
			`"hold": "kubelet" cannot come by a pod: it keeps the kubelet from starting, and only the kubelet can bring the pod back for the result`)
	}
	canonical, err := settings.Sections{Public: sections.Public}.JSON()
	if err != nil {
		return nil, err
	}
	public, err := readObject(canonical.Public, "the settings")
	if err != nil {
		return nil, err
	}
	if c.Turns != "" {
		public.fillIn("rollout", settings.Rollout{ConfigMap: c.Turns, MaxUnavailable: c.MaxUnavailable})
	}
	if c.Taint != "" {
		if err := c.addTaint(public); err != nil {
			return nil, err
		}
	}
	return json.Marshal(public)
}

func holdsKubelet(section []byte) bool {
	key := settings.Sections{Public: section}.Kubernetes()
	return key != nil && key.Hold == settings.HoldKubelet
}

func (c Chart) addTaint(public object) error {
	kubernetes, err := readObject(public.take("kubernetes"), "kubernetes")
	if err != nil {
		return err
	}
	keys := []struct{ name, value string }{{"hold", string(settings.HoldTaint)}, {"taint", c.Taint}, {"tokenFile", c.TokenFile}}
	for _, key := range keys {
		given := kubernetes.take(key.name)
		if given != nil && !strings.EqualFold(string(given), string(encode(key.value))) {
			return failure.New(failure.SettingsInvalid, "Leave that key out, or turn the chart's taint off.",
				"kubernetes.%s is %s, and the chart's taint needs %q", key.name, given, key.value)
		}
		kubernetes.fillIn(key.name, key.value)
	}
	public.fillIn("kubernetes", kubernetes)
	return nil
}

// object keeps each value as it was written, so that 550.10 does not become 550.1.
type object map[string]json.RawMessage

func readObject(text []byte, what string) (object, error) {
	read := object{}
	if text != nil && json.Unmarshal(text, &read) != nil {
		return nil, failure.New(failure.SettingsInvalid, "Write them as plain YAML or JSON.", "%s must be keys with their values", what)
	}
	return read, nil
}

// take removes a key, which may be in any case. It returns nil if that is absent or empty.
func (o object) take(name string) json.RawMessage {
	for key, value := range o {
		if !strings.EqualFold(key, name) {
			continue
		}
		delete(o, key)
		switch string(value) {
		case "null", `""`, "[]":
			return nil
		}
		return value
	}
	return nil
}

// fillIn gives a key this value, unless it has one.
func (o object) fillIn(name string, value any) {
	given := o.take(name)
	if given == nil {
		given = encode(value)
	}
	o[name] = given
}

// encode is for texts, numbers and valid JSON, which cannot fail.
func encode(value any) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}
