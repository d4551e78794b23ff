package trust

import (
	"errors"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
)

// Secret is a secret in a Key Vault of the public, US government or Chinese cloud.
type Secret struct {
	// Vault is the vault's origin.
	Vault string
	// Audience is what a token for this cloud's vaults is asked for.
	Audience string
	// Version is empty for the current one.
	Name, Version string
}

var secretURL = lazy.Compile(`^https://([a-z0-9-]+)\.(vault\.azure\.net|vault\.usgovcloudapi\.net|vault\.azure\.cn)(?::443)?` +
	`/secrets/([a-z0-9-]{1,127})(?:/([0-9a-f]{32}))?/?$`)

// ParseSecret reads a secret's URL, and so decides which hosts may be sent a vault token. Its error does not quote it.
func ParseSecret(rawURL string) (Secret, error) {
	parts := secretURL().FindStringSubmatch(lowerASCII(rawURL)) // Key Vault ignores case
	if parts == nil {
		return Secret{}, errors.New("must be like https://VAULT.vault.azure.net/secrets/NAME, with or without /VERSION; " +
			"the other clouds' hosts end in .vault.usgovcloudapi.net and .vault.azure.cn")
	}
	return Secret{Vault: "https://" + parts[1] + "." + parts[2], Audience: "https://" + parts[2], Name: parts[3], Version: parts[4]}, nil
}

func (s Secret) String() string {
	return strings.TrimSuffix(s.Vault+"/secrets/"+s.Name+"/"+s.Version, "/")
}
