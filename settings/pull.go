package settings

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/trust"
)

// Image is one item of a pull step. It may be written as just its name.
type Image struct {
	Image   string            `json:"image" settings:"required" description:"The image's name, with a tag or a digest."`
	Extract map[string]string `json:"extract,omitempty" settings:"notEmpty" description:"Files or folders to copy out: a path in the image, to an absolute path on the host. A file goes into a destination that ends in a slash."`
	Load    bool              `json:"load,omitempty" description:"Load the image into the runtime. The default is true without extract, and false with it."`
}

// Registry is how to log in to one registry: with a user name and a password, or, for Azure
// Container Registry, as an identity. Any other registry that has neither is read anonymously.
type Registry struct {
	Username  string `json:"username,omitempty" description:"A user's name, or a service principal's application id."`
	Password  string `json:"password,omitempty" description:"The password, token or client secret that goes with username."`
	Anonymous bool   `json:"anonymous,omitempty" description:"Read it without a login, even if it is Azure Container Registry."`
	Identity
}

// Runtime is a program that keeps images. If it is empty, the machine's own is found.
type Runtime string

// The values of Runtime.
const (
	Containerd Runtime = "containerd"
	Docker     Runtime = "docker"
	Podman     Runtime = "podman"
)

func (i *Image) fromText(text string) error { return setShorthand(&i.Image, text, "an image's name") }

// checkRegistries also spells each host as image names do.
func (c checker) checkRegistries() {
	if c.Registries == nil {
		return
	}
	list, byHost := c.at("registries"), map[string]Registry{}
	for i, key := range slices.Sorted(maps.Keys(c.Registries)) {
		at, registry, host := list.member(key, i), c.Registries[key], trust.RegistryHost(key)
		_, repeated := byHost[host]
		byHost[host] = registry
		switch image, err := trust.ParseImage(key + "/a/b"); {
		case err != nil || image.Host != host:
			list.fail("has a key that is not a registry's host, such as acct.azurecr.io or registry.example.com:5000")
		case repeated:
			list.fail("names one host twice")
		case (registry.Username == "") != (registry.Password == ""):
			at.fail("needs both username and password, or neither")
		case registry.Anonymous && registry != Registry{Anonymous: true}:
			at.fail("cannot be anonymous and have a login")
		case registry.Identity == Identity{}:
		case registry.Username != "":
			at.fail("takes a username and password or an identity, not both")
		case !trust.IsACR(host):
			at.fail("is not Azure Container Registry, so it cannot be sent an identity's token; give a username and password")
		default:
			checkIDs(at, &registry.Identity)
		}
	}
	c.Registries = byHost
}

func (c checker) checkPull(list place, images []Image) {
	taken := newClaims(c.system())
	for i := range images {
		item, at := &images[i], list.item(i)
		switch {
		case len(item.Extract) > 0:
			c.checkExtract(at.key("extract"), item, taken)
		case at.key("load").given() && !item.Load:
			at.key("load").fail("leaves nothing to do when it is false; add extract, or remove it")
		default:
			item.Load = true
		}
		if name := at.key("image"); name.given() || !name.readable() { // written as an object
			at = name
		}
		c.checkImage(at, item.Image)
	}
}

// checkImage checks an image's name, and where it comes from.
func (c checker) checkImage(at place, name string) {
	name, ok := c.sampleImage(at, name)
	if !ok {
		return
	}
	image, err := trust.ParseImage(name)
	if err != nil {
		at.failForm(name, "%v", err)
	} else if err := c.policy.CheckImage(image); err != nil && !c.trustUnknown {
		problem := at.problem("%v", err)
		if !at.section.public {
			problem.Message = strings.ReplaceAll(problem.Message, image.String(), "the image")
		}
		problem.Untrusted = true
		at.report(problem)
	}
}

// checkExtract cleans both sides of each pair, and adds its destination to those taken. A destination keeps
// a final slash, unless the source has one too, which says that it is a folder. Both get forward slashes, also for Windows.
func (c checker) checkExtract(at place, item *Image, taken claims) {
	os, cleaned := c.system(), map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(item.Extract)) {
		if !c.checkPath(at, key) || !c.checkPath(at, item.Extract[key]) {
			continue
		}
		source, destination := os.slashed(key), os.slashed(item.Extract[key])
		if os == Windows && os.isAbs(source) { // a container sees its image as C:
			source = source[len("C:"):]
		}
		from, to, shown := path.Clean("/"+source), os.clean(destination), at.show(key, "a path")
		place, slash := to, ""
		if strings.HasSuffix(destination, "/") && !strings.HasSuffix(source, "/") {
			place, slash = path.Join(to, path.Base(from)), "/" // only the image can tell that it is no file
		}
		overlaps := taken.add(at, place) != ""
		switch {
		case strings.TrimSpace(key) == "":
			at.fail("has an empty path in the image")
		case !os.isAbs(to) && os.absHint(destination) != "":
			c.refuse(at, "the destination of %s must be an absolute path%s", shown, os.absHint(destination))
		case !os.isAbs(to) || strings.HasSuffix(to, "/"):
			at.fail("the destination of %s must be an absolute path other than %s", shown, map[OS]string{Linux: "/", Windows: "a drive's root"}[os])
		case cleaned[from] != "":
			c.refuse(at, "names %s twice", shown)
		case overlaps:
			c.refuse(at, "the destination of %s is, holds or lies in another of this step's; give each file's or folder's own full path", shown)
		}
		cleaned[from] = to + slash
	}
	item.Extract = cleaned
}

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
		host = trust.RegistryHost(host)
		if login := s.Registries[host]; login.Username != "" || (trust.IsACR(host) && !login.Anonymous) {
			hosts[host] = true
		}
	}
	return slices.Sorted(maps.Keys(hosts))
}
