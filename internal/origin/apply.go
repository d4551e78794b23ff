package origin

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// applyLabel stands in place of a sequence number.
const applyLabel = "apply"

// apply is the origin of the requests that `afterboot apply` brings. Their status is for the command line alone.
type apply struct {
	request.Files
	place store.Place
}

func (a apply) readers() []reader { return []reader{a.read} }

func (a apply) read(context.Context) (*Settings, error) {
	original := func(path string) string {
		if a.place.IsCopy(path) {
			return ""
		}
		return path
	}
	sections, err := settings.ReadFiles(original(a.Public), original(a.Protected))
	if err == nil && a.place.IsCopy(a.Public) {
		sections.Public, err = a.place.ReadCopy(a.Public)
	}
	if err == nil && a.place.IsCopy(a.Protected) {
		sections.Protected, err = a.place.ReadCopy(a.Protected)
	}
	if err != nil {
		return nil, err
	}
	return parse(sections, applyLabel)
}

func (apply) deliver(report.Report) error { return nil }

func (apply) patience(*failure.Error, time.Duration) time.Duration { return 0 }

// NewFiles checks that settings files can be read again after a reboot, and that secrets are private. Protected may be "".
func NewFiles(ctx context.Context, public, protected string) (*request.Files, error) {
	files := &request.Files{Public: public, Protected: protected}
	for _, path := range []*string{&files.Public, &files.Protected} {
		if *path == "" {
			continue
		}
		if info, err := os.Stat(*path); err == nil && !info.Mode().IsRegular() {
			return nil, failure.New(failure.SettingsUnreadable, "Save the settings in a file that outlasts a reboot.",
				"%s is not a regular file, so it could not be read again", *path)
		}
		absolute, err := filepath.Abs(*path)
		if err != nil {
			return nil, err
		}
		*path = absolute
	}
	if !everyoneMayRead(files.Protected) {
		return files, nil
	}
	s, err := apply{Files: *files}.read(ctx)
	if err != nil {
		return nil, err
	}
	if _, secret := s.Settings.Confidential(s.canonical); secret != nil { // references to secrets may be read by anyone
		return nil, exposed(files.Protected, secret)
	}
	return files, nil
}

// CheckCarried is for files that a carrier has brought, and will delete.
// One that holds a secret is never copied, so it must be private and in a place that lasts.
func (o Origins) CheckCarried(files request.Files, s *Settings) error {
	public, protected := s.Settings.Confidential(s.canonical)
	if err := o.staysPut(files.Public, public); err != nil {
		return err
	}
	return o.staysPut(files.Protected, protected)
}

func (o Origins) staysPut(path string, secret *settings.Confidential) error {
	switch {
	case secret == nil:
		return nil
	case !o.Machine.Lasts(path):
		return failure.New(failure.SettingsUnreadable, secret.Remedy+", or keep the file "+o.Machine.Words().LastingPlace+".",
			"%s holds %s, so Afterboot keeps no copy, and it may be gone from there when it is read again after a reboot", path, secret.Holds)
	case everyoneMayRead(path):
		return exposed(path, secret)
	}
	return nil
}

func everyoneMayRead(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Perm()&0o004 != 0
}

func exposed(path string, secret *settings.Confidential) error {
	return failure.New(failure.SettingsUnreadable, "Give it mode 600.", "%s holds %s, and every user may read it", path, secret.Holds)
}

// Keep stores Afterboot's own copies of a request's settings, and returns the request with their paths. No secret is
// copied in plain text. Opened is nil if the certificate is missing. The caller must have the store's lock.
func (o Origins) Keep(s *store.Store, req request.Request, opened *Settings) (request.Request, error) {
	if req.Agent != nil {
		kept := o.agent(req)
		content, digest := kept.envelope(s)
		var err error
		kept.Copy, err = s.KeepCopy(digest, content)
		req.Agent = &kept.Agent
		req.EnvelopeDigest = digest
		return req, err
	}

	keep := func(content []byte) (string, error) { return s.KeepCopy(s.Key().Sum(string(content)), content) }
	files := *req.Files
	req.Files = &files
	var publicErr, protectedErr error
	public, protected := opened.Settings.Confidential(opened.canonical)
	if public == nil {
		files.Public, publicErr = keep(opened.written.Public)
	}
	if protected == nil && files.Protected != "" {
		files.Protected, protectedErr = keep(opened.canonical.Protected) // without its comments, which could say anything
	}
	return req, errors.Join(publicErr, protectedErr)
}
