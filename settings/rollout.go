package settings

import (
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/trust"
)

// Rollout says where machines take turns at an update. It names one store: a blob or a ConfigMap.
type Rollout struct {
	MaxUnavailable int    `json:"maxUnavailable,omitempty" default:"1" range:"1,1000" description:"How many machines may have a turn at once."`
	Blob           string `json:"blob,omitempty" settings:"notEmpty" description:"The URL of the blob that holds the turns. The managed identity reads and writes it."`
	ConfigMap      string `json:"configMap,omitempty" settings:"notEmpty" description:"The ConfigMap that holds the turns, as NAMESPACE/NAME. The kubelet's credential reads and writes it."`
}

var namespaceName = lazy.Compile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// configMapName is a name in DNS, as Kubernetes has it.
var configMapName = lazy.Compile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)

const maxConfigMapName = 253

func (c checker) checkRollout() {
	at, r := c.at("rollout"), c.Rollout
	switch {
	case r == nil:
	case c.IsCustomScript():
		at.fail("goes with steps or stepsFrom, not with Custom Script's keys")
	case r.Blob != "" && r.ConfigMap != "":
		at.fail("has both blob and configMap; keep one")
	case r.Blob != "":
		c.checkTurnsBlob(at.key("blob"), r.Blob)
	case r.ConfigMap != "":
		checkConfigMap(at.key("configMap"), r.ConfigMap)
	default:
		at.fail("needs a store for the turns: blob or configMap")
	}
}

func (c checker) checkTurnsBlob(at place, raw string) {
	u := webURL(at, raw)
	if u == nil || c.trustUnknown {
		return
	}
	container, name, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	namesABlob := container != "" && name != "" && !strings.HasSuffix(name, "/")
	switch {
	case strings.ContainsAny(raw, "?#") || hasMisjoinedSAS(raw):
		at.fail("must have no SAS or other query, since the managed identity reads and writes it")
	case !c.policy.IsBlob(u):
		at.failNoBlob(u, "must be blob storage over HTTPS: in one of Azure's clouds, or at an origin in storageEndpoints")
	case !namesABlob || u.User != nil || trust.Climbs(u):
		at.fail("must be a blob in a container, such as https://acct.blob.core.windows.net/turns/pool1.json")
	}
}

func checkConfigMap(at place, raw string) {
	namespace, name, _ := strings.Cut(raw, "/")
	if !namespaceName.MatchString(namespace) || !configMapName.MatchString(name) || len(name) > maxConfigMapName {
		at.failForm(raw, "must be NAMESPACE/NAME in lower case, such as afterboot/gpu-pool")
	}
}

// ForOtherLists returns the public section's reboots and rollout, with the keys that lead to the store of the turns.
// It is for settings that have been accepted before, and whose protected section is not at hand.
func (s Sections) ForOtherLists() *Settings {
	var public Settings
	newSection(publicSection, new(Problems)).decode(s.Public, &public)
	return &Settings{
		os:      s.OS,
		Reboots: public.Reboots, Rollout: public.Rollout, Kubernetes: s.Kubernetes(),
		ManagedIdentity: public.ManagedIdentity, StorageEndpoints: public.StorageEndpoints, Proxy: public.Proxy, CACertificates: public.CACertificates,
	}
}
