package sim

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// VaultRequest is one call to Key Vault.
type VaultRequest struct {
	Host, Path string
	Identity   Identity // whose token it was
	Status     int
}

// Vault is Key Vault's Get Secret, as an http.Handler. It answers for every vault, and verifies
// that a token is for the cloud of the host that it was sent to.
type Vault struct {
	Journal[VaultRequest]
	metadata *Metadata
	secrets  sync.Map     // by name in lower case
	refusal  atomic.Value // a vaultRefusal
}

type vaultRefusal struct {
	status int
	code   string
}

// NewVault gives secrets to those with a token from metadata.
func NewVault(metadata *Metadata) *Vault { return &Vault{metadata: metadata} }

// Set stores a secret under NAME or NAME/VERSION.
func (v *Vault) Set(name, value string) { v.secrets.Store(strings.ToLower(name), value) }

// Refuse answers every good token with this status and inner error code, such as 403 and ForbiddenByRbac.
// A status of 0 ends that.
func (v *Vault) Refuse(status int, code string) { v.refusal.Store(vaultRefusal{status, code}) }

func (v *Vault) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, cloud, _ := strings.Cut(r.Host, ".")
	identity, err := v.metadata.Verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "https://"+cloud)
	value, found := v.secrets.Load(strings.ToLower(strings.Trim(strings.TrimPrefix(r.URL.Path, "/secrets/"), "/")))
	refusal, _ := v.refusal.Load().(vaultRefusal)

	type object = map[string]any
	answer := func(status int, body object) {
		v.Record(VaultRequest{Host: r.Host, Path: r.URL.Path, Identity: identity, Status: status})
		writeJSON(w, status, body)
	}
	switch {
	case err != nil:
		w.Header().Set("WWW-Authenticate", `Bearer authorization="`+tokenIssuer+`", resource="https://`+cloud+`"`)
		answer(http.StatusUnauthorized, object{"error": object{"code": "Unauthorized"}})
	case r.Method != http.MethodGet || !r.URL.Query().Has("api-version"):
		answer(http.StatusBadRequest, object{"error": object{"code": "BadParameter"}})
	case refusal.status != 0:
		answer(refusal.status, object{"error": object{"code": http.StatusText(refusal.status), "innererror": object{"code": refusal.code}}})
	case !found:
		answer(http.StatusNotFound, object{"error": object{"code": "SecretNotFound"}})
	default:
		answer(http.StatusOK, object{"value": value, "id": "https://" + r.Host + r.URL.Path, "attributes": object{"enabled": true}})
	}
}
