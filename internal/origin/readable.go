package origin

import (
	"cmp"
	"crypto"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

// This file reads what it can of settings that cannot be opened as a whole. It asks no server.

// Kubernetes returns the kubernetes key of a request's public section, if that much of it is valid.
func (o Origins) Kubernetes(req request.Request) *settings.Kubernetes {
	return settings.Sections{Public: o.readable(req).Public, OS: o.Machine.OS()}.Kubernetes()
}

// Public returns what a request's public section asks of the machine's other lists.
func (o Origins) Public(req request.Request) *settings.Settings {
	return settings.Sections{Public: o.readable(req).Public, OS: o.Machine.OS()}.ForOtherLists()
}

// Output returns as much of a request's settings as it takes to reach outputUri, or nil. See settings.Sections.Output.
func (o Origins) Output(req request.Request) *settings.Settings {
	sections := o.readable(req)
	sections.OS = o.Machine.OS()
	if both := sections.Output(); both != nil {
		return both
	}
	return cmp.Or(settings.Sections{Public: sections.Public, OS: sections.OS}.Output(), settings.Sections{Protected: sections.Protected, OS: sections.OS}.Output())
}

// readable leaves a section empty if it cannot be read or decrypted. An early run's settings are on no disk.
func (o Origins) readable(req request.Request) settings.Sections {
	switch {
	case req.Files != nil:
		return o.readableFiles(*req.Files)
	case req.Agent != nil:
		return o.readableEnvelope(*req.Agent)
	}
	return settings.Sections{}
}

func (o Origins) readableFiles(files request.Files) (sections settings.Sections) {
	read := func(path string) ([]byte, error) {
		if o.Place.IsCopy(path) {
			return o.Place.ReadCopy(path)
		}
		return settings.ReadSection(path)
	}
	sections.Public, _ = read(files.Public)
	switch {
	case files.Protected == request.StandardInput:
		sections.Protected = []byte(files.Input)
	case files.Keeping != "":
		sections.Protected, _ = o.readPiped(files.Protected)
	default:
		sections.Protected, _ = read(files.Protected)
	}
	return sections
}

func (o Origins) readableEnvelope(a request.Agent) settings.Sections {
	if !durable.Exists(a.Copy) { // none is kept of refused settings
		a.Copy = ""
	}
	envelope, err := o.envelope(a)
	if err != nil {
		return settings.Sections{}
	}
	sections, err := envelope.OpenWith(func(thumbprint string) (crypto.Decrypter, error) { return o.Machine.Key(a.CertDir, thumbprint) })
	if err != nil {
		return settings.Sections{Public: envelope.Public}
	}
	return sections
}
