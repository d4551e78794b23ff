package settings

import (
	"maps"
	"slices"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/reference"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// Secret is a value that steps may ask for by name. It is written as just its text, or says where that is kept.
type Secret struct {
	Text     string `json:"-"`
	KeyVault string `json:"keyVault,omitempty" settings:"required" description:"The URL of a Key Vault secret, with or without a version."`
}

var wrappedReference = lazy.Compile(`^\s*\{\s*"(?i:keyVault)"\s*:\s*"https:[^"]*"\s*\}\s*$`)

// namesVault tells a reference from a secret's text. That may itself be JSON or base64,
// so it is not unwrapped like other strings, and its keys must not be shown like other objects'.
func namesVault(n document.Node) bool {
	return wrappedReference.MatchString(n.Text) || n.Index("keyVault") >= 0
}

func (c checker) checkVaults() {
	for _, name := range slices.Sorted(maps.Keys(c.Secrets)) {
		if url := c.Secrets[name].KeyVault; url != "" && variableName.MatchString(name) {
			if _, err := reference.Parse(url); err != nil {
				c.at("secrets").key(name).key("keyVault").failForm(url, "%v", err)
			}
		}
	}
}
