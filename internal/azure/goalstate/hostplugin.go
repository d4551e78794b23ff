package goalstate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/util/version"
)

// oldestPlugin is the first HostGAPlugin whose vmSettings the agent trusts.
const oldestPlugin = "1.0.8.133"

// vmSettings returns what came through FastTrack, or nil if the agent would ignore the answer.
func (p *platform) vmSettings(ctx context.Context, vm instance) (*listing, error) {
	header := http.Header{"X-Ms-Client-Correlationid": {uuid.NewString()}}
	body, err := p.fromPlugin(ctx, "vmSettings", "/vmSettings", vm, header)
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	malformed := errors.New("cannot read vmSettings: they are malformed") // the parser would quote them
	var head struct{ HostGAPluginVersion, ExtensionGoalStatesSource string }
	if json.Unmarshal(body, &head) != nil {
		return nil, malformed
	}
	if isOld(head.HostGAPluginVersion) || head.ExtensionGoalStatesSource == "Fabric" {
		return nil, nil
	}
	var document struct { // whose keys vary in case
		ExtensionsLastModifiedTickCount json.Number
		OnHold                          bool
		ExtensionGoalStates             []extension
	}
	if json.Unmarshal(body, &document) != nil {
		return nil, malformed
	}
	ticks := parseTicks(document.ExtensionsLastModifiedTickCount.String())
	return &listing{ticks: ticks, onHold: document.OnHold, extensions: document.ExtensionGoalStates}, nil
}

func isOld(plugin string) bool {
	given, err := version.ParseGeneric(plugin)
	return err != nil || given.LessThan(version.MustParseGeneric(oldestPlugin))
}

// profileOnHold reads the artifacts profile, which is where Fabric keeps the hold. The blob is in
// a storage account, so the plugin is asked to fetch it.
func (p *platform) profileOnHold(ctx context.Context, vm instance, blob string) (bool, error) {
	header := http.Header{"X-Ms-Artifact-Location": {blob}}
	body, err := p.fromPlugin(ctx, "the artifacts profile", "/extensionArtifact", vm, header)
	if err != nil {
		return false, err
	}
	body = bytes.TrimRight(body, " \t\r\n\x00") // it is a page blob
	if len(body) == 0 {
		return false, nil
	}
	var profile struct{ OnHold json.RawMessage }
	if json.Unmarshal(body, &profile) == nil {
		switch strings.ToLower(string(profile.OnHold)) {
		case "true", `"true"`:
			return true, nil
		case "false", `"false"`, "null", "":
			return false, nil
		}
	}
	return false, decline("cannot tell whether extensions are on hold: the artifacts profile is malformed")
}
