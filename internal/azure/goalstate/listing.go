package goalstate

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/text"
)

// listing is what one channel says of the VM's extensions.
type listing struct {
	ticks      int64 // when the platform made it
	onHold     bool
	profile    string // the URL of a blob that says whether extensions are on hold, if any
	extensions []extension
}

// extension has the shape that vmSettings give it. ExtensionsConfig is translated to that.
type extension struct {
	Name, State   string
	SettingsSeqNo json.Number
	IsMultiConfig bool
	DependsOn     []dependency
	Settings      []handlerSettings

	malformed bool // in a way for which the agent would not hand the settings over
}

// dependency has the same shape in both channels.
type dependency struct {
	DependencyLevel    int `xml:"dependencyLevel,attr"`
	DependsOnExtension []struct{}
}

func (d dependency) waits() bool { return d.DependencyLevel > 0 || len(d.DependsOnExtension) > 0 }

type handlerSettings struct {
	PublicSettings                                     *string // JSON in a string
	ProtectedSettings, ProtectedSettingsCertThumbprint string
}

func (h handlerSettings) isMalformed() bool {
	return h.PublicSettings != nil && !json.Valid([]byte(*h.PublicSettings))
}

// order is settings that the agent would enable without waiting for another extension.
type order struct {
	sequence   int
	public     []byte // as the agent would write them
	protected  []byte // CMS EnvelopedData
	thumbprint string
}

// order returns the settings of the named extension, or declines.
func (l *listing) order(name string) (order, error) {
	found := slices.DeleteFunc(slices.Clone(l.extensions), func(e extension) bool { return !strings.EqualFold(e.Name, name) })
	if len(found) == 0 {
		return order{}, decline("%s is not among the VM's extensions", name)
	}
	e := found[0]
	switch {
	case len(found) > 1:
		return order{}, decline("%s is listed more than once", name)
	case e.State != "enabled":
		return order{}, decline("%s is not enabled: its state is %q", name, e.State)
	case e.IsMultiConfig:
		return order{}, decline("%s is a multi-config extension", name)
	case slices.ContainsFunc(e.DependsOn, dependency.waits):
		return order{}, decline("%s waits for another extension", name)
	case e.malformed, len(e.Settings) > 1, slices.ContainsFunc(e.Settings, handlerSettings.isMalformed):
		return order{}, decline("the settings of %s are malformed", name)
	case len(e.Settings) == 0:
		return order{}, decline("%s has no settings", name)
	}

	given := e.Settings[0]
	sequence, sequenceErr := strconv.Atoi(e.SettingsSeqNo.String())
	public, publicErr := throughPython([]byte(*cmp.Or(given.PublicSettings, new("null"))))
	protected, isBase64 := text.FromBase64(given.ProtectedSettings)
	switch {
	case sequenceErr != nil || sequence < 0 || publicErr != nil || !isBase64:
		return order{}, decline("the settings of %s are malformed", name)
	case len(public) == 0 && len(protected) == 0:
		return order{}, decline("%s has no settings", name)
	}
	return order{sequence: sequence, public: public, protected: protected, thumbprint: given.ProtectedSettingsCertThumbprint}, nil
}
