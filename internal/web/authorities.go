package web

import (
	"cmp"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/text"
)

// SystemFiles says where the system keeps its certificate authorities. See host.Network.
type SystemFiles func() (bundle string, folders []string)

// authorities are the certificate authorities that the files hold now, and those of a system that has a store for them.
type authorities struct {
	system SystemFiles
	getenv func(string) string
	listed []string // caCertificates

	pool   *x509.CertPool // nil while they are to be read
	states []fs.FileInfo  // of the files, from just before they were read
	// thorough adds the system's folders to its bundle. They are most of the work, and seldom hold anything more.
	thorough bool
}

// SystemAuthorities returns those of the system and of the environment, as they are now.
func SystemAuthorities(getenv func(string) string, system SystemFiles) *x509.CertPool {
	pool, _ := (&authorities{system: system, getenv: getenv, thorough: true}).current() // only caCertificates can fail
	return pool
}

// current returns the same pool for as long as no file changes.
// It remembers no failure: a step may yet write a file that caCertificates names.
func (a *authorities) current() (_ *x509.CertPool, err error) {
	if a.pool != nil && !slices.EqualFunc(a.look(), a.states, durable.Unchanged) {
		a.pool = nil
		a.thorough = false
	}
	if a.pool == nil {
		a.states = a.look()
		a.pool, err = a.read()
	}
	return a.pool, err
}

// widen has the system's folders read too.
func (a *authorities) widen() {
	if _, err := a.current(); err == nil && !a.thorough {
		a.pool = nil
		a.thorough = true
	}
}

// files lists the files of the system and of the environment.
func (a *authorities) files() []string {
	bundle, systemFolders := a.system()
	folders := filepath.SplitList(a.getenv("SSL_CERT_DIR"))
	if a.thorough {
		folders = append(folders, systemFolders...)
	}
	files := []string{bundle, a.getenv("SSL_CERT_FILE")}
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			files = append(files, filepath.Join(folder, entry.Name()))
		}
	}
	return files
}

// look returns the state of each file that is there.
func (a *authorities) look() (states []fs.FileInfo) {
	for _, file := range append(a.files(), a.listed...) { // PEM text names no file
		if state, err := os.Stat(file); err == nil {
			states = append(states, state)
		}
	}
	return states
}

// read passes over a variable that names nothing readable, as other programs do. A setting must hold a certificate.
func (a *authorities) read() (*x509.CertPool, error) {
	pool := storePool()
	for _, file := range a.files() {
		if pem, err := os.ReadFile(file); err == nil {
			pool.AppendCertsFromPEM(pem)
		}
	}
	for i, item := range a.listed {
		if err := addListed(pool, item); err != nil {
			return nil, failure.New(failure.SettingsInvalid, "Give PEM text, or the path of a PEM file on the VM.",
				"caCertificates[%d] cannot be used: %v", i, err)
		}
	}
	return pool, nil
}

// storePool is Go's own pool on Windows, where that asks the system at each handshake. Elsewhere it is
// empty, since Go would read the files once in a process, and keep what a step has removed.
func storePool() *x509.CertPool {
	if runtime.GOOS == "windows" {
		if pool, err := x509.SystemCertPool(); err == nil {
			return pool
		}
	}
	return x509.NewCertPool()
}

func addListed(pool *x509.CertPool, pemOrPath string) (err error) {
	pem := []byte(pemOrPath)
	if !strings.Contains(pemOrPath, "-----BEGIN") {
		if pem, err = os.ReadFile(pemOrPath); err != nil {
			return cmp.Or(errors.Unwrap(err), err) // without the value, which may be protected
		}
	}
	if pem, err = text.ToUTF8(pem); err != nil {
		return err
	}
	if !pool.AppendCertsFromPEM(pem) {
		return errors.New("it holds no PEM certificate")
	}
	return nil
}
