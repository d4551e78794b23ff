package origin

import (
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

// Public returns what a request's public section asks of the machine's other lists. It needs no key.
// What cannot be read asks nothing, and an early run's settings are on no disk.
func (o Origins) Public(req request.Request) *settings.Settings {
	var public []byte
	switch {
	case req.Files != nil && o.Place.IsCopy(req.Files.Public):
		public, _ = o.Place.ReadCopy(req.Files.Public)
	case req.Files != nil:
		public, _ = settings.ReadSection(req.Files.Public)
	case req.Agent != nil:
		if envelope, err := o.envelope(*req.Agent); err == nil {
			public = envelope.Public
		}
	}
	return settings.Sections{Public: public}.ForOtherLists()
}
