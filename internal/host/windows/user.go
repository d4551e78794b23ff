//go:build windows

package windows

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/host"
)

func (*machine) LookupUser(name string) (host.User, error) {
	if name != "" {
		return host.User{}, errors.New("on Windows every step runs as SYSTEM")
	}
	return host.User{UID: os.Geteuid(), GID: os.Getegid()}, nil
}

// LoginEnv reads the account's variables from the registry anew, so that a step finds what an earlier one has added to PATH.
// They win over those that env has, which may be from another account's session, but for the proxy and Afterboot's own.
func (m *machine) LoginEnv(env host.Env, _ host.User) host.Env {
	login, err := loginVariables()
	if err != nil {
		login = m.env.Inheritable()
	}
	for _, pair := range login {
		name, value, _ := strings.Cut(pair, "=")
		isKept := env.Essential().Get(name) != "" && !strings.EqualFold(name, "PATH")
		if name != "" && !isKept {
			env = env.With(name, value)
		}
	}
	return env
}

func loginVariables() (host.Env, error) {
	var token windows.Token
	const access = windows.TOKEN_QUERY | windows.TOKEN_DUPLICATE | windows.TOKEN_IMPERSONATE
	if err := windows.OpenProcessToken(windows.CurrentProcess(), access, &token); err != nil {
		return nil, err
	}
	defer token.Close()
	return token.Environ(false)
}
