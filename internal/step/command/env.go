package command

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/step"
)

func (a *Action) environment(attempt step.Attempt) host.Env {
	env := a.Machine.LoginEnv(a.Env, a.user)
	own := map[string]string{}
	maps.Copy(own, a.Step.Env)
	maps.Copy(own, a.secrets)
	for name, value := range own {
		env = env.With(name, value)
	}
	if a.Settings.Proxy != "" {
		env = withProxy(env, own, a.Settings.Proxy)
	}
	return env.With("AFTERBOOT_STEP", a.Step.Name).With("AFTERBOOT_ATTEMPT", strconv.Itoa(attempt.Number))
}

// withProxy sets both spellings of the proxy variables, as tools disagree about which they read.
// A step's own value, in either spelling, wins over proxy.
func withProxy(env host.Env, own map[string]string, proxy string) host.Env {
	for name, twin := range map[string]string{
		"http_proxy": "HTTP_PROXY", "HTTP_PROXY": "http_proxy",
		"https_proxy": "HTTPS_PROXY", "HTTPS_PROXY": "https_proxy",
	} {
		_, ownsName := own[name]
		twinsValue, ownsTwin := own[twin]
		switch {
		case ownsName:
		case ownsTwin:
			env = env.With(name, twinsValue)
		default:
			env = env.With(name, proxy)
		}
	}
	direct := directHosts(env)
	return env.With("no_proxy", direct).With("NO_PROXY", direct)
}

// directHosts adds Azure's own addresses, which are never behind a proxy, to those that env names.
func directHosts(env host.Env) string {
	direct := []string{"localhost", "127.0.0.1", "169.254.169.254", "168.63.129.16"}
	for entry := range strings.SplitSeq(env.Get("NO_PROXY")+","+env.Get("no_proxy"), ",") {
		if entry == "*" { // which means every host only if it stands alone
			return entry
		}
		if entry != "" && !slices.Contains(direct, entry) {
			direct = append(direct, entry)
		}
	}
	return strings.Join(direct, ",")
}
