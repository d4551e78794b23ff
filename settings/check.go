package settings

import (
	"crypto/x509"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/trust"
)

// checker applies the rules that tags cannot express, and fills in the defaults that depend on
// other keys. It judges for the target system, whatever system does the checking.
type checker struct {
	*Settings
	public, hidden place // the roots of the two sections

	// What other rules lean on can be wrong itself. They then keep quiet rather than mislead.
	secretsUnknown, trustUnknown bool
	policy                       trust.Policy

	facts  factSet // those of the step at hand
	stepOS OS      // the system that the step at hand is judged for
}

// at returns the place of a top-level key.
func (c checker) at(key string) place {
	if c.IsProtected(key) {
		return c.hidden.key(key)
	}
	return c.public.key(key)
}

func (c checker) checkSettings() {
	c.checkWork()
	c.checkCommand()
	c.checkMachine()
	c.checkIdentity()
	c.checkAccountKey()
	checkVariables(c.at("secrets"), slices.Sorted(maps.Keys(c.Secrets)))
	c.secretsUnknown = !c.at("secrets").readable()
	c.checkRegistries()
	c.trustUnknown = !c.checkOrigins() || !c.at("registries").readable()
	c.policy = c.Trust()

	c.checkVaults()
	c.checkOutput()
	c.checkLabel()
	c.checkKubernetes()
	c.checkRollout()
	c.checkDrift()
	if c.IsCustomScript() && c.ReportSuccessAfter != "" {
		c.at("reportSuccessAfter").fail("names a step, so it goes with steps or stepsFrom")
	}
	c.checkSteps(c.at("steps"), c.Steps)
	if c.StepsFrom != nil {
		c.checkStepsFrom(c.at("stepsFrom"), c.StepsFrom)
	}
	c.checkSigning()
	c.checkFileURIs(c.at("fileUris"))
	c.checkUnfilled()
}

// workKeys are the ways to say what to run.
var workKeys = []string{"steps", "stepsFrom", "commandToExecute", "script"}

func (c checker) checkWork() {
	given := slices.DeleteFunc(slices.Clone(workKeys), func(key string) bool { return !c.at(key).given() })
	problems := c.public.section.problems
	if len(given) == 0 && len(*problems) == 0 { // after a misspelt key this would be noise
		*problems = append(*problems, Problem{Message: "the settings are empty, with nothing to run: add " + oneOf(workKeys)})
	}
	for i := 1; i < len(given); i++ {
		c.at(given[i]).fail("cannot be used with %s; give only one of %s", given[0], oneOf(workKeys))
	}
}

func (c checker) checkMachine() {
	if c.IsCustomScript() && !c.at("deadline").given() {
		c.Deadline = Duration(customScriptDeadline)
	}
	if c.Deadline == 0 {
		c.at("deadline").fail("must be longer than 0")
	}
	if c.WorkDir != "" && !c.OS().isAbs(c.WorkDir) {
		c.at("workDir").fail("must be an absolute path%s", c.OS().absHint(c.WorkDir))
	}
	c.checkPath(c.at("workDir"), c.WorkDir)
	if c.Proxy != "" {
		webURL(c.at("proxy"), c.Proxy)
	}
	for i, item := range c.CACertificates {
		isPath := c.OS().isAbs(item) && !strings.Contains(item, "\n")
		if !isPath && !x509.NewCertPool().AppendCertsFromPEM([]byte(item)) {
			c.at("caCertificates").item(i).fail("must be a certificate as PEM text, with its line breaks, or an absolute path%s", c.OS().absHint(item))
		} else if isPath {
			c.checkPath(c.at("caCertificates").item(i), item)
		}
	}
}

var (
	guid        = lazy.Compile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	resourceID  = lazy.Compile(`^(?i)/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.ManagedIdentity/userAssignedIdentities/[^/]+$`)
	accountName = lazy.Compile(`^[a-z0-9]{3,24}$`)
)

func (c checker) checkIdentity() {
	at, identity := c.at("managedIdentity"), c.ManagedIdentity
	if identity == nil {
		if !c.IsCustomScript() && c.StorageAccountKey == "" {
			c.ManagedIdentity = &Identity{}
		}
		return
	}
	if c.StorageAccountKey != "" {
		at.fail("cannot be used with storageAccountKey; keep one")
	}
	if c.IsCustomScript() && identity.ClientID+identity.ObjectID != "" {
		identity.ResourceID = "" // to Custom Script it is one more key to pass over
	}
	checkIDs(at, identity)
}

func checkIDs(at place, identity *Identity) {
	at.key("clientId").checkForm(identity.ClientID, guid, "a GUID")
	at.key("objectId").checkForm(identity.ObjectID, guid, "a GUID")
	at.key("resourceId").checkForm(identity.ResourceID, resourceID,
		"like /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.ManagedIdentity/userAssignedIdentities/NAME")
	ids := []string{identity.ClientID, identity.ObjectID, identity.ResourceID}
	if given := slices.DeleteFunc(ids, func(id string) bool { return id == "" }); len(given) > 1 {
		at.fail("takes only one of clientId, objectId or resourceId")
	}
}

func (c checker) checkAccountKey() {
	name, key := c.at("storageAccountName"), c.at("storageAccountKey")
	switch {
	case name.given() && !key.given():
		name.fail("needs storageAccountKey as well")
	case key.given() && !name.given():
		key.fail("needs storageAccountName as well")
	}
	name.checkForm(c.StorageAccountName, accountName, "3 to 24 lower-case letters or digits")
	if _, err := base64.StdEncoding.DecodeString(c.StorageAccountKey); err != nil {
		key.fail("must be base64")
	}
}

// checkOrigins reports whether the trust rules are sound enough to judge files by.
func (c checker) checkOrigins() bool {
	sources, endpoints := c.at("trustedSources"), c.at("storageEndpoints")
	sound := sources.readable() && endpoints.readable()
	check := func(at place, raw, rule string, obeys func(*url.URL) bool) {
		u := webURL(at, raw)
		switch {
		case u == nil:
		case u.User != nil || strings.ContainsAny(raw, "?#*"):
			at.fail("must have no user name, query, fragment or wildcard")
		case !obeys(u):
			at.fail("%s", rule)
		default:
			return
		}
		sound = false
	}
	for i, source := range c.TrustedSources {
		if prefix, ok := strings.CutPrefix(source, "oci://"); ok {
			source = "https://" + prefix // the same rules hold
		}
		check(sources.item(i), source, `must have no ".." in its path`, func(u *url.URL) bool { return !trust.Climbs(u) })
	}
	for i, endpoint := range c.StorageEndpoints {
		check(endpoints.item(i), endpoint, "must be an HTTPS origin without a path, such as https://127.0.0.1:10000",
			func(u *url.URL) bool { return u.Scheme == "https" && (u.Path == "" || u.Path == "/") })
	}
	return sound
}
