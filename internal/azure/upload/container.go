package upload

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/web"
)

// Output is what outputUri names. See Container for each method.
type Output interface {
	VM(context.Context) (fleet.VM, error)
	Put(ctx context.Context, name string, log *output.Snapshot) error
	PutEntry(ctx context.Context, entry fleet.Entry, unchangedSince time.Time) (answered time.Time, err error)
}

// LogFolder returns where a request's logs go, below the VM's own folder.
func LogFolder(list listname.Name, req request.Request) string {
	folder := "apply-" + strconv.Itoa(req.ID)
	if sequence, has := req.Sequence(); has {
		folder = strconv.Itoa(sequence)
	}
	if list == listname.Default {
		return folder
	}
	return "lists/" + string(list) + "/" + folder
}

// Container is outputUri in blob storage. It is for one goroutine at a time.
// Each method makes one try, and its error is a *retry.Obstacle, or else final.
type Container struct {
	URI      string
	Fetcher  *fetch.Fetcher
	Metadata *identity.Service
	// VMID stands for the machine where there is no metadata service.
	VMID string

	vm fleet.VM
}

// VM returns how Azure knows the machine, or else how it knows itself.
func (c *Container) VM(ctx context.Context) (fleet.VM, error) {
	if c.vm.ID != "" {
		return c.vm, nil
	}
	instance, err := c.Metadata.Describe(ctx)
	if errors.Is(err, identity.ErrNoService) {
		instance.VMID = c.VMID
		instance.Name, err = os.Hostname()
	}
	if err != nil {
		return fleet.VM{}, web.Unreachable(failure.UploadFailed, "name the blob", err)
	}
	return fleet.VM{Name: instance.Name, ID: instance.VMID}, nil
}

// Put writes a log into the VM's own folder.
func (c *Container) Put(ctx context.Context, name string, log *output.Snapshot) error {
	defer fault.Around("upload", name)()
	vm, err := c.VM(ctx)
	if err != nil {
		return err
	}
	u, err := c.urlOf(vm.Folder() + "/" + name)
	if err != nil {
		return err
	}
	if err := c.Fetcher.PutText(ctx, u, log.Reader()); err != nil {
		return err
	}
	c.vm = vm // only now, since a silent metadata service may have been a network that was not up
	return nil
}

// PutEntry writes an entry as fetch.Fetcher.PutJSON does.
func (c *Container) PutEntry(ctx context.Context, entry fleet.Entry, unchangedSince time.Time) (answered time.Time, err error) {
	defer fault.Around("upload", "the entry")()
	u, err := c.urlOf(entry.BlobName())
	if err != nil {
		return time.Time{}, err
	}
	content, err := json.MarshalIndent(entry, "", "  ")
	if err != nil {
		return time.Time{}, err
	}
	return c.Fetcher.PutJSON(ctx, u, append(content, '\n'), entry.Metadata(), unchangedSince)
}

func (c *Container) urlOf(name string) (*url.URL, error) {
	u, err := url.Parse(c.URI)
	if err != nil {
		return nil, failure.New(failure.SettingsInvalid, "Correct it.", "outputUri is not a valid URL")
	}
	u.Path = strings.TrimRight(u.Path, "/") + "/" + name
	u.RawPath = ""
	u.Fragment = ""
	return u, nil
}
