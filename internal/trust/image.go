package trust

import (
	_ "crypto/sha256" // without it no digest is valid
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lazy"
)

// Image names an image or an artifact in a registry, spelt out as container runtimes do.
type Image struct {
	Host       string // as RegistryHost gives it
	Repository string
	Tag        string // "latest" if the name has neither a tag nor a digest
	Digest     string // "sha256:...", if the name is pinned. It counts before the tag.
}

// ParseImage reads a name such as acct.azurecr.io/team/app:1.2. Its error does not quote the name.
func ParseImage(name string) (Image, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil || reference.Domain(named) == "" { // the library takes a host with an underscore for part of the path
		return Image{}, errors.New("must be an image's name in lower case and without a scheme, such as acct.azurecr.io/app:1.2 or acct.azurecr.io/app@sha256:HASH")
	}
	image := Image{Host: RegistryHost(reference.Domain(named)), Repository: reference.Path(named)}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		image.Tag = tagged.Tag()
	}
	if pinned, ok := named.(reference.Digested); ok {
		if image.Digest = pinned.Digest().String(); pinned.Digest().Algorithm() != "sha256" {
			return Image{}, errors.New("must be pinned by a sha256 digest, not another kind")
		}
	}
	return image, nil
}

// Name returns the host and the repository.
func (i Image) Name() string { return i.Host + "/" + i.Repository }

func (i Image) String() string {
	name := i.Name()
	if i.Tag != "" {
		name += ":" + i.Tag
	}
	if i.Digest != "" {
		name += "@" + i.Digest
	}
	return name
}

// RegistryHost returns a registry's host, with its port if it has one, in a form that can be compared.
// A one-word host always has its port, without which it would read as an account on Docker Hub.
func RegistryHost(host string) string {
	host = strings.TrimSuffix(lowerASCII(host), ":443")
	switch {
	case host == "index.docker.io":
		return "docker.io"
	case host != "" && host != "localhost" && !strings.ContainsAny(host, ".:"):
		return host + ":443"
	}
	return host
}

var acrHosts = lazy.Compile(`^([a-z0-9-]+\.)+azurecr\.(io|us|cn)$`)

// IsACR reports whether a host is Azure Container Registry, in the public, US government or
// Chinese cloud, and so may be sent a managed identity's token.
func IsACR(host string) bool { return acrHosts.MatchString(RegistryHost(host)) }

// CheckImage returns a failure unless an image may be pulled.
func (p Policy) CheckImage(image Image) error {
	switch {
	case len(p.Sources) > 0 && !slices.ContainsFunc(p.Sources, image.isUnder):
		return failure.New(failure.UntrustedSource, "Add oci://"+image.Name()+" to trustedSources, or move the image.",
			"%s is not under trustedSources", image)
	case len(p.Sources) > 0, image.Digest != "", IsACR(image.Host), slices.Contains(p.Registries, image.Host):
		return nil
	}
	return failure.New(failure.UntrustedSource, "Pin it with @sha256:, or add its registry to trustedSources or registries.",
		"%s is not in Azure Container Registry, from a host in registries, under trustedSources or pinned by digest", image)
}

// isUnder reports whether the image's repository is source or lies below it.
func (i Image) isUnder(source string) bool {
	u, err := url.Parse(source)
	if err != nil || (u.Scheme != "oci" && u.Scheme != "https") || RegistryHost(u.Host) != i.Host {
		return false
	}
	return strings.HasPrefix("/"+i.Repository+"/", strings.TrimSuffix(u.EscapedPath(), "/")+"/")
}
