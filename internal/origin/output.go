package origin

import (
	"cmp"
	"crypto"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

// Output returns as much of a request's settings as it takes to reach outputUri, or nil. It asks no server.
// See settings.Sections.Output.
func (o Origins) Output(req request.Request) *settings.Settings {
	var sections settings.Sections
	switch {
	case req.Files != nil:
		sections = o.readableFiles(*req.Files)
	case req.Agent != nil:
		sections = o.readableEnvelope(*req.Agent)
	default:
		return nil
	}
	if both := sections.Output(); both != nil {
		return both
	}
	return cmp.Or(settings.Sections{Public: sections.Public}.Output(), settings.Sections{Protected: sections.Protected}.Output())
}

// readableFiles leaves a section empty if it cannot be read.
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

// readableEnvelope leaves a section empty if it cannot be read or decrypted.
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
