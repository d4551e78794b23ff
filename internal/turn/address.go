package turn

import (
	"cmp"
	"net/url"

	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/settings"
)

// Address is a store, and the way to it. It is recorded with a turn, which must be given back even if the settings change.
type Address struct {
	Blob             string             `json:"blob,omitempty"`
	Identity         *settings.Identity `json:"identity,omitempty"`
	StorageEndpoints []string           `json:"storageEndpoints,omitempty"`

	ConfigMap  string `json:"configMap,omitempty"`
	Kubeconfig string `json:"kubeconfig,omitempty"`
	NodeName   string `json:"nodeName,omitempty"`

	// Lender is set if the store is another list's.
	Lender *Lender `json:"lender,omitempty"`
}

// Lender is another list of the machine, with as much of its way onto the network as is no secret.
type Lender struct {
	List           listname.Name `json:"list"`
	Proxy          string        `json:"proxy,omitempty"`
	CACertificates []string      `json:"caCertificates,omitempty"`
}

// AddressIn returns the store that the settings name, or nil.
func AddressIn(s *settings.Settings) *Address {
	switch {
	case s.Rollout == nil:
		return nil
	case s.Rollout.Blob != "":
		return &Address{Blob: s.Rollout.Blob, Identity: s.ManagedIdentity, StorageEndpoints: s.StorageEndpoints}
	}
	node := cmp.Or(s.Kubernetes, &settings.Kubernetes{})
	return &Address{ConfigMap: s.Rollout.ConfigMap, Kubeconfig: node.Kubeconfig, NodeName: node.NodeName}
}

// AddressLentBy is AddressIn for the settings of another list.
func AddressLentBy(list listname.Name, s *settings.Settings) *Address {
	a := AddressIn(s)
	if a == nil {
		return nil
	}
	a.Lender = &Lender{List: list, CACertificates: s.CACertificates}
	if proxy, err := url.Parse(s.Proxy); err == nil && proxy.Host != "" && proxy.User == nil {
		a.Lender.Proxy = proxy.Scheme + "://" + proxy.Host
	}
	return a
}

func (a Address) isBorrowed() bool { return a.Lender != nil }

// key is the same for two ways to one store.
func (a Address) key() string { return cmp.Or(a.Blob, a.ConfigMap) }
