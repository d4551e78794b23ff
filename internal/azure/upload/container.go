package upload

import (
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/web"
)

// Container is this VM's own folder under outputUri. It is for one goroutine at a time.
type Container struct {
	URI      string
	Fetcher  *fetch.Fetcher
	Metadata *identity.Service
	// VMID stands for the machine where there is no metadata service.
	VMID string

	folder string
}

// Put makes one try at writing a blob. Its error is a *retry.Obstacle, or else final.
func (c *Container) Put(ctx context.Context, name string, log *output.Snapshot) error {
	defer fault.Around("upload", name)()
	u, err := url.Parse(c.URI)
	if err != nil {
		return failure.New(failure.SettingsInvalid, "Correct it.", "outputUri is not a valid URL")
	}
	folder, err := c.ownFolder(ctx)
	if err != nil {
		return web.Unreachable(failure.UploadFailed, "name the blob", err)
	}
	u.Path, u.RawPath, u.Fragment = strings.TrimRight(u.Path, "/")+"/"+folder+"/"+name, "", ""
	if err := c.Fetcher.PutText(ctx, u, log.Reader()); err != nil {
		return err
	}
	c.folder = folder // only now, since a silent metadata service may have been a network that was not up
	return nil
}

// ownFolder has the id as well as the name, since a scale set can give a name out again.
func (c *Container) ownFolder(ctx context.Context) (string, error) {
	if c.folder != "" {
		return c.folder, nil
	}
	instance, err := c.Metadata.Describe(ctx)
	if errors.Is(err, identity.ErrNoService) {
		instance.VMID = c.VMID
		instance.Name, err = os.Hostname()
	}
	return instance.Name + "-" + instance.VMID, err
}
