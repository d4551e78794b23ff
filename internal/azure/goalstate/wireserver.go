package goalstate

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"net/http"
	"strconv"
	"strings"

	exactjson "k8s.io/apimachinery/pkg/util/json"
)

// instance is the WireServer's goal state: who the VM is, and where its other documents are.
type instance struct {
	Container        string `xml:"Container>ContainerId"`
	ConfigName       string `xml:"Container>RoleInstanceList>RoleInstance>Configuration>ConfigName"`
	ExtensionsConfig string `xml:"Container>RoleInstanceList>RoleInstance>Configuration>ExtensionsConfig"`
	Certificates     string `xml:"Container>RoleInstanceList>RoleInstance>Configuration>Certificates"`
}

func (p *platform) instance(ctx context.Context) (instance, error) {
	body, err := p.fromWire(ctx, "the goal state", p.wire+"/machine/?comp=goalstate", http.Header{})
	if err != nil {
		return instance{}, err
	}
	var vm instance
	if xml.Unmarshal(body, &vm) != nil {
		return instance{}, errors.New("cannot read the goal state: it is not valid XML")
	}
	if vm.Container == "" || vm.ConfigName == "" {
		return instance{}, errors.New("the goal state has no role instance yet")
	}
	return vm, nil
}

type extensionsConfig struct {
	XMLName xml.Name `xml:"Extensions"`
	Plugins []struct {
		Name    string `xml:"name,attr"`
		Version string `xml:"version,attr"`
		State   string `xml:"state,attr"`
	} `xml:"Plugins>Plugin"`
	Settings []pluginSettings `xml:"PluginSettings>Plugin"`
	Profile  string           `xml:"InVMArtifactsProfileBlob"`
	Metadata struct {
		Ticks string `xml:"createdOnTicks,attr"`
	} `xml:"InVMGoalStateMetaData"`
}

type pluginSettings struct {
	Name            string `xml:"name,attr"`
	Version         string `xml:"version,attr"`
	DependsOn       []dependency
	RuntimeSettings []struct {
		Sequence json.Number `xml:"seqNo,attr"`
		JSON     []byte      `xml:",chardata"`
	}
	ExtensionRuntimeSettings []struct{}
}

// extensionsConfig returns what came through Fabric, the slower of the platform's two routes.
func (p *platform) extensionsConfig(ctx context.Context, vm instance) (*listing, error) {
	if vm.ExtensionsConfig == "" {
		return &listing{}, nil
	}
	body, err := p.fromWire(ctx, "ExtensionsConfig", vm.ExtensionsConfig, http.Header{})
	if err != nil {
		return nil, err
	}
	var config extensionsConfig
	if xml.Unmarshal(body, &config) != nil {
		return nil, errors.New("cannot read ExtensionsConfig: it is malformed")
	}
	all := &listing{ticks: parseTicks(config.Metadata.Ticks), profile: strings.TrimSpace(config.Profile)}
	for _, plugin := range config.Plugins {
		e := extension{Name: plugin.Name, State: plugin.State}
		for _, given := range config.Settings {
			if strings.EqualFold(given.Name, plugin.Name) {
				e.malformed = e.malformed || given.Version != plugin.Version
				given.addTo(&e)
			}
		}
		all.extensions = append(all.extensions, e)
	}
	return all, nil
}

func (s pluginSettings) addTo(e *extension) {
	e.IsMultiConfig = e.IsMultiConfig || len(s.ExtensionRuntimeSettings) > 0
	e.DependsOn = append(e.DependsOn, s.DependsOn...)
	for _, runtime := range s.RuntimeSettings {
		e.SettingsSeqNo = runtime.Sequence
		var file settingsFile
		if exactjson.Unmarshal(runtime.JSON, &file) != nil {
			e.malformed = true
		}
		for _, entry := range file.RuntimeSettings {
			given := entry.HandlerSettings
			public := cmp.Or(string(given.Public), "null")
			e.Settings = append(e.Settings, handlerSettings{&public, given.Protected, given.Thumbprint})
		}
	}
}

// settingsFile is the JSON of an N.settings file. Here the agent minds the case of keys.
type settingsFile struct {
	RuntimeSettings []struct {
		HandlerSettings struct {
			Public     json.RawMessage `json:"publicSettings"`
			Protected  string          `json:"protectedSettings"`
			Thumbprint string          `json:"protectedSettingsCertThumbprint"`
		} `json:"handlerSettings"`
	} `json:"runtimeSettings"`
}

// parseTicks takes a time that is missing or unreadable for the oldest, as the agent does.
func parseTicks(text string) int64 {
	ticks, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return ticks
}
