package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/web"
)

const instancePath = "/metadata/instance?api-version=2021-02-01"

// ErrNoService means that nothing answered as Azure's metadata service does.
var ErrNoService = errors.New("there is no instance metadata")

// Instance is how Azure knows a VM.
type Instance struct {
	VMID, Name, ResourceID string
	// Addresses are the private ones: each interface's in turn, IPv4 first.
	Addresses []string
}

type addressFamily struct {
	IPAddress []struct {
		Private string `json:"privateIpAddress"`
	} `json:"ipAddress"`
}

// Describe asks about this VM, once. The error is a *retry.Obstacle, or wraps ErrNoService.
func (s *Service) Describe(ctx context.Context) (Instance, error) {
	if s.endpoint == "" {
		return Instance{}, fmt.Errorf("%w: %w", ErrNoService, errEndpoint)
	}
	got := s.get(ctx, instancePath)
	switch {
	case got.Status == http.StatusOK:
		return decodeInstance(got.Body)
	case got.isBusy():
		return Instance{}, web.Busy(got.Status, got.Header, failure.New(failure.IdentityUnavailable,
			"This usually passes within minutes. If it does not, check Azure's service health.",
			"cannot learn this VM's id and addresses: %s", failure.Quote(got.String())))
	}
	return Instance{}, fmt.Errorf("%w: %s", ErrNoService, got)
}

func decodeInstance(body []byte) (Instance, error) {
	var document struct {
		Compute struct{ VMID, Name, ResourceID string }
		Network struct {
			Interface []struct{ IPv4, IPv6 addressFamily }
		}
	}
	if json.Unmarshal(body, &document) != nil || document.Compute.VMID == "" {
		return Instance{}, fmt.Errorf("%w: the answer at the service's address names no VM", ErrNoService)
	}
	instance := Instance{VMID: document.Compute.VMID, Name: document.Compute.Name, ResourceID: document.Compute.ResourceID}
	for _, card := range document.Network.Interface {
		for _, entry := range slices.Concat(card.IPv4.IPAddress, card.IPv6.IPAddress) {
			if address, err := netip.ParseAddr(entry.Private); err == nil {
				instance.Addresses = append(instance.Addresses, address.String())
			}
		}
	}
	return instance, nil
}
