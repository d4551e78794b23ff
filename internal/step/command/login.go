package command

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/retry"
)

// dockerAuth is a registry's entry in config.json, as Docker, Podman, ORAS and Helm read it.
type dockerAuth struct {
	Auth string `json:"auth"`
}

// logIn gets the credentials for registryLogin. That comes before the step's log is opened, so that they are redacted.
func (a *Action) logIn(ctx context.Context, progress func(fetch.Progress)) error {
	a.logins = map[string]dockerAuth{}
	for _, server := range a.Step.LoginHosts {
		var username, password string
		err := fetch.Persist(ctx, retry.Loop{}, "a login for "+server, progress, func() (err error) {
			username, password, err = a.Registry.Login(ctx, server)
			return err
		})
		if err != nil {
			return err
		}
		auth := base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
		a.Secrets.Add(password, auth)
		if server == "docker.io" {
			server = "https://index.docker.io/v1/" // the only name that Docker looks for
		}
		a.logins[server] = dockerAuth{auth}
	}
	return nil
}

// offerLogin writes the configuration where only the step's user can read it, and returns env with its place.
// The caller removes LoginDir.
func (a *Action) offerLogin(env host.Env) (host.Env, error) {
	content, _ := json.Marshal(map[string]any{"auths": a.logins}) // texts always can be
	if err := errors.Join(a.Machine.RemoveTree(a.LoginDir), durable.MkdirUnsynced(filepath.Dir(a.LoginDir), 0o711), os.Mkdir(a.LoginDir, 0o700)); err != nil {
		return nil, err
	}
	file := filepath.Join(a.LoginDir, "config.json")
	err := os.WriteFile(file, content, 0o600)
	if err == nil && !a.user.IsSelf() {
		// The folder goes last: until then nobody else can put a link in the file's place.
		err = errors.Join(os.Lchown(file, a.user.UID, a.user.GID), os.Lchown(a.LoginDir, a.user.UID, a.user.GID))
	}
	return env.With("DOCKER_CONFIG", a.LoginDir).With("REGISTRY_AUTH_FILE", file), err
}
