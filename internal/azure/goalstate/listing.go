package goalstate

import (
	"encoding/base64"
	"strconv"
	"strings"
)

// listing is what one channel says of the VM's extensions.
type listing struct {
	ticks      int64 // when the platform made it
	onHold     bool
	profile    string // the URL of a blob that says whether extensions are on hold, if any
	extensions []extension
}

type extension struct {
	name, state string
	multiConfig bool
	dependent   bool
	malformed   bool // in a way for which the agent would not hand the settings over
	sequence    string
	settings    []handlerSettings
}

type handlerSettings struct {
	public                []byte // JSON
	protected, thumbprint string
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
	var found []extension
	for _, e := range l.extensions {
		if strings.EqualFold(e.name, name) {
			found = append(found, e)
		}
	}
	if len(found) == 0 {
		return order{}, decline("%s is not among the VM's extensions", name)
	}
	e := found[0]
	switch {
	case len(found) > 1:
		return order{}, decline("%s is listed more than once", name)
	case e.state != "enabled":
		return order{}, decline("%s is not enabled: its state is %q", name, e.state)
	case e.multiConfig:
		return order{}, decline("%s is a multi-config extension", name)
	case e.dependent:
		return order{}, decline("%s waits for another extension", name)
	case e.malformed || len(e.settings) > 1:
		return order{}, decline("the settings of %s are malformed", name)
	case len(e.settings) == 0:
		return order{}, decline("%s has no settings", name)
	}

	given := e.settings[0]
	sequence, sequenceErr := strconv.Atoi(e.sequence)
	public, publicErr := throughPython(given.public)
	protected, protectedErr := decodeBase64(given.protected)
	switch {
	case sequenceErr != nil || sequence < 0 || publicErr != nil || protectedErr != nil:
		return order{}, decline("the settings of %s are malformed", name)
	case len(public) == 0 && len(protected) == 0:
		return order{}, decline("%s has no settings", name)
	}
	return order{sequence: sequence, public: public, protected: protected, thumbprint: given.thumbprint}, nil
}

// decodeBase64 takes text that is broken into lines, or indented.
func decodeBase64(text string) ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
}
