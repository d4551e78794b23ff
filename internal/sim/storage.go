package sim

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// Credential is the way in which a request to storage proved itself.
type Credential string

// The values of Credential.
const (
	Anonymous Credential = "anonymous"
	Token     Credential = "token"
	SAS       Credential = "SAS"
	SharedKey Credential = "shared key"
)

// BlobRequest is one call to storage.
type BlobRequest struct {
	Method, Host, Path string
	Header             http.Header
	Credential         Credential
	Identity           Identity // whose token it was
	Status             int
	ErrorCode          string
	Length             string // the answer's Content-Length
}

// Storage is a blob service for reading, as an http.Handler. A URL's path is a file's path.
// It verifies tokens. It has no account key, so it takes any SAS that has not expired and any
// shared key signature.
type Storage struct {
	Journal[BlobRequest]
	blobs    fs.FS
	metadata *Metadata
	denied   atomic.Bool
	public   atomic.Bool
}

// NewStorage serves blobs, such as an os.DirFS, to those with a token from metadata.
func NewStorage(blobs fs.FS, metadata *Metadata) *Storage {
	return &Storage{blobs: blobs, metadata: metadata}
}

// Deny refuses every credential, as Azure does until a new role has taken effect.
func (s *Storage) Deny(denied bool) { s.denied.Store(denied) }

// AllowAnonymous makes the blobs public.
func (s *Storage) AllowAnonymous(allowed bool) { s.public.Store(allowed) }

func (s *Storage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := &blobAnswer{ResponseWriter: w, storage: s, request: BlobRequest{
		Method: r.Method, Host: r.Host, Path: r.URL.Path, Header: r.Header.Clone(),
	}}
	if status, code := s.authorize(r, &answer.request); code != "" {
		answer.refuse(status, code)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		answer.refuse(http.StatusMethodNotAllowed, "UnsupportedHttpVerb")
		return
	}
	file, err := s.blobs.Open(strings.TrimPrefix(r.URL.Path, "/"))
	if err != nil {
		answer.refuse(http.StatusNotFound, "BlobNotFound")
		return
	}
	defer file.Close()
	info, err := file.Stat()
	content, seekable := file.(io.ReadSeeker)
	if err != nil || !seekable || !info.Mode().IsRegular() {
		answer.refuse(http.StatusNotFound, "BlobNotFound")
		return
	}
	// Every write changes a blob's ETag, but two in one clock tick share a modification time.
	hash := sha256.New()
	fmt.Fprint(hash, info.ModTime().UnixNano())
	if _, err := io.Copy(hash, content); err != nil {
		answer.refuse(http.StatusInternalServerError, "InternalError")
		return
	}
	w.Header().Set("ETag", fmt.Sprintf(`"0x%X"`, hash.Sum(nil)[:8]))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("x-ms-blob-type", "BlockBlob")
	if span := r.Header.Get("x-ms-range"); span != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Range", span)
	}
	http.ServeContent(answer, r, "", info.ModTime(), content)
}

// authorize notes the credential in request, and gives an error code if it is refused.
func (s *Storage) authorize(r *http.Request, request *BlobRequest) (status int, code string) {
	scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch query := r.URL.Query(); {
	case query.Get("sig") != "":
		request.Credential = SAS
		if expired(query.Get("se")) {
			return http.StatusForbidden, "AuthenticationFailed"
		}
	case scheme == "Bearer":
		request.Credential = Token
		if r.Header.Get("x-ms-version") < "2017-11-09" {
			return http.StatusForbidden, "AuthenticationFailed"
		}
		var err error
		if request.Identity, err = s.metadata.Verify(value, "https://storage.azure.com"); err != nil {
			return http.StatusUnauthorized, "InvalidAuthenticationInfo"
		}
	case scheme == "SharedKey":
		request.Credential = SharedKey
	default:
		request.Credential = Anonymous
		if !s.public.Load() {
			return http.StatusUnauthorized, "NoAuthenticationInformation"
		}
		return http.StatusOK, ""
	}
	if s.denied.Load() {
		return http.StatusForbidden, "AuthorizationPermissionMismatch"
	}
	return http.StatusOK, ""
}

func expired(expiry string) bool {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, expiry); err == nil {
			return t.Before(time.Now())
		}
	}
	return false // a stored access policy holds the expiry
}

// blobAnswer records a request once its status is known, and gives the refusals of
// http.ServeContent their Azure form.
type blobAnswer struct {
	http.ResponseWriter
	storage *Storage
	request BlobRequest
}

func (a *blobAnswer) WriteHeader(status int) {
	switch status {
	case http.StatusPreconditionFailed:
		a.refuse(status, "ConditionNotMet")
	case http.StatusRequestedRangeNotSatisfiable:
		a.refuse(status, "InvalidRange")
	case http.StatusNotModified:
		a.send(status, "ConditionNotMet")
	default:
		a.send(status, "")
	}
}

func (a *blobAnswer) Write(p []byte) (int, error) {
	if a.request.ErrorCode != "" { // the answer is complete
		return len(p), nil
	}
	return a.ResponseWriter.Write(p)
}

func (a *blobAnswer) send(status int, code string) {
	if code != "" {
		a.Header().Set("x-ms-error-code", code)
	}
	a.request.Status, a.request.ErrorCode, a.request.Length = status, code, a.Header().Get("Content-Length")
	a.storage.Record(a.request)
	a.ResponseWriter.WriteHeader(status)
}

func (a *blobAnswer) refuse(status int, code string) {
	a.Header().Set("Content-Type", "application/xml")
	a.send(status, code)
	fmt.Fprintf(a.ResponseWriter, `<?xml version="1.0" encoding="utf-8"?><Error><Code>%s</Code><Message>%s</Message></Error>`,
		code, http.StatusText(status))
}
