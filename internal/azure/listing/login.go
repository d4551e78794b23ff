package listing

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

const (
	storageAudience = "https://storage.azure.com/"
	// tokenLife is less than the five minutes that a token from the Azure CLI has left at least.
	tokenLife  = 4 * time.Minute
	cliTimeout = time.Minute
	// Azure's DNS zones are in the public cloud.
	publicCloud = "core.windows.net"
	dnsZones    = "storage.azure.net"
)

// login is that of the Azure CLI, for one host of Azure's blob storage.
type login struct {
	host    string
	latest  string
	fetched time.Time
}

func (l *login) token(ctx context.Context) (string, error) {
	if l.latest != "" && time.Since(l.fetched) < tokenLife {
		return l.latest, nil
	}
	token, err := l.fetch(ctx)
	if err != nil && l.latest != "" { // it has worked before, so a wait goes on
		return "", &retry.Obstacle{Failure: failure.From(err)}
	} else if err != nil {
		return "", err
	}
	l.latest = token
	l.fetched = time.Now()
	return token, nil
}

// fetch looks at the cloud first. Every cloud has the same audience, so nothing else keeps a token from going to another.
func (l *login) fetch(ctx context.Context) (string, error) {
	cloud, err := az[struct {
		Name     string
		Suffixes struct{ StorageEndpoint string }
	}](ctx, "cloud", "show")
	if err != nil {
		return "", err
	}
	if !l.isIn(cloud.Suffixes.StorageEndpoint) {
		return "", failure.New(failure.AccessDenied, "Choose the account's cloud with `az cloud set` and log in there, or add a SAS to the URL.",
			"%s is not in the Azure CLI's cloud, %s", l.host, cloud.Name)
	}
	answer, err := az[struct{ AccessToken string }](ctx, "account", "get-access-token", "--resource", storageAudience)
	return answer.AccessToken, err
}

func (l *login) isIn(cloud string) bool {
	isInZone := cloud == publicCloud && strings.HasSuffix(l.host, ".blob."+dnsZones)
	return isInZone || strings.HasSuffix(l.host, ".blob."+cloud)
}

// az runs the Azure CLI. Its error never quotes the output, which may be a token.
func az[T any](ctx context.Context, args ...string) (answer T, err error) {
	const advice = "Install the Azure CLI and run `az login`, or add a SAS with list permission to the URL."
	ctx, cancel := context.WithTimeout(ctx, cliTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "az", append(args, "--output", "json")...)
	command.WaitDelay = time.Second
	output, err := command.Output()
	called := "`az " + args[0] + " " + args[1] + "`"
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && len(exit.Stderr) > 0 {
		return answer, failure.New(failure.IdentityUnavailable, advice, "%s has failed\n%s", called, strings.TrimSpace(string(exit.Stderr)))
	} else if err != nil {
		return answer, failure.New(failure.IdentityUnavailable, advice, "cannot run %s: %v", called, err)
	}
	if json.Unmarshal(output, &answer) != nil {
		return answer, failure.New(failure.IdentityUnavailable, advice, "%s has printed no JSON", called)
	}
	return answer, nil
}
