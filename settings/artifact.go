package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/trust"
)

// Artifact returns the name that follows oci://, if the file is in a registry.
func (f File) Artifact() (name string, ok bool) { return strings.CutPrefix(f.URI, "oci://") }

// checkLogins fills in LoginHosts.
func (c checker) checkLogins(list place, steps []Step) {
	hosts := c.loginHosts(steps)
	for i := range steps {
		if !steps[i].RegistryLogin {
			continue
		}
		if steps[i].LoginHosts = hosts; len(hosts) == 0 && !c.trustUnknown {
			list.item(i).key("registryLogin").fail("has no registry to log in to; add its host to registries, " +
				"or for Azure Container Registry oci://HOST to trustedSources")
		}
	}
}

// loginHosts are the hosts in registries that have a login, and the ACR hosts that any other key names.
func (s *Settings) loginHosts(steps []Step) []string {
	named := slices.Collect(maps.Keys(s.Registries))
	var files []File
	if s.StepsFrom != nil {
		files = append(files, *s.StepsFrom)
	}
	for _, step := range steps {
		files = append(files, step.Files...)
		for _, item := range step.Pull {
			named = append(named, item.Image)
		}
	}
	for _, file := range files {
		if name, ok := file.Artifact(); ok {
			named = append(named, name)
		}
	}
	for _, source := range s.TrustedSources {
		_, name, _ := strings.Cut(source, "://")
		named = append(named, name)
	}
	hosts := map[string]bool{}
	for _, name := range named {
		host, _, _ := strings.Cut(name, "/")
		if host = trust.RegistryHost(host); trust.IsACR(host) && !s.Registries[host].Anonymous || s.Registries[host].Username != "" {
			hosts[host] = true
		}
	}
	return slices.Sorted(maps.Keys(hosts))
}
