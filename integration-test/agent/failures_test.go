//go:build integration

package agent

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

func TestBadSettingsAreRefusedWithCauseAndAdvice(t *testing.T) {
	t.Parallel()
	public := func(text string) string {
		return `{"runtimeSettings": [{"handlerSettings": {"publicSettings": ` + text + `}}]}`
	}
	nothingToDo := []string{"empty", "steps", "commandToExecute"}
	tests := map[string]struct {
		file    string
		code    failure.Code
		phrases []string
	}{
		"an empty file":      {"", failure.SettingsInvalid, nothingToDo},
		"no runtimeSettings": {`{"runtimeSettings": []}`, failure.SettingsInvalid, nothingToDo},
		"null sections":      {public("null"), failure.SettingsInvalid, nothingToDo},
		"a half-written file": {
			public(`{"commandToExecute": "mark"}`)[:70],
			failure.SettingsUnreadable, []string{"1.settings", "half-written", "Update the extension"},
		},
		"a misspelled key": {
			public(`{"steps": [{"name": "new", "run": "mark"}, {"name": "second", "run": "mark", "rebot": "after"}]}`),
			failure.SettingsInvalid, []string{"steps[1].rebot", "reboot", "afterboot validate"},
		},
		"a wrong value": {
			public(`{"steps": [{"name": "second", "run": "mark", "when": "sometimes"}]}`),
			failure.SettingsInvalid, []string{"steps[0].when", "everyBoot", "afterboot validate"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVMWithProgress(t)
			v.SendFile([]byte(test.file))
			bed.WantFailure(t, v.Finish(), test.code, append(test.phrases, "Settings refused")...)
			v.WantRecovery(bed.Settings{Public: bed.TwoSteps})
		})
	}
}

func TestAHalfWrittenFileIsForgottenOnceItIsWhole(t *testing.T) {
	t.Parallel()
	v := bed.NewVMWithProgress(t)
	whole := bed.Settings{Public: bed.TwoSteps}.File(t, v.Agent.Tenant)
	v.SendFile(whole[:len(whole)/2])
	bed.WantFailure(t, v.Finish(), failure.SettingsUnreadable)

	v.Agent.Settings = whole
	bed.Must(t, v.Agent.Enable(t.Context()))
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("first", "second")
}

func TestBadSettingsLeaveARunInProgressAlone(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: "steps: [{name: long, run: 'mark begin; hold; mark end'}, {name: next, run: mark}]"})
	v.AwaitMarks("begin")

	v.Send(bed.Settings{Public: "stepz: []"})
	bed.WantFailure(t, v.Await(sim.Final), failure.SettingsInvalid, "stepz")
	v.Release()
	bed.WantFailure(t, v.Finish(), failure.SettingsInvalid, "stepz")
	v.WantMarks("begin", "end", "next")
}

func TestAMissingCertificateIsWaitedFor(t *testing.T) {
	t.Parallel()
	v := bed.NewVMWithProgress(t)
	tenant, err := sim.NewTenant()
	bed.Must(t, err)
	v.SendFile(bed.Settings{Protected: bed.TwoSteps}.File(t, tenant))
	v.Await(bed.WaitingFor(tenant.Thumbprint(), certificateAdvice))
	v.WantMarks("first")

	bed.Must(t, tenant.WriteFiles(v.Agent.LibDir()))
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("first", "second")
}

const certificateAdvice = "restart the agent"

func TestACertificateThatNeverComesFailsAtTheDeadline(t *testing.T) {
	t.Parallel()
	v := bed.NewVMWithProgress(t)
	thumbprint := v.Agent.Tenant.Thumbprint()
	bed.Must(t, os.Remove(filepath.Join(v.Agent.LibDir(), thumbprint+".prv")))
	s := v.Deploy(bed.Settings{Public: bed.ShortDeadline + bed.TwoSteps, Protected: "secrets: {TOKEN: open-sesame}"})
	bed.WantFailure(t, s, failure.CertificateMissing, thumbprint, certificateAdvice)
	v.WantRecovery(bed.Settings{Public: bed.TwoSteps})
}

func TestAFileWithTheWrongHashNeverRuns(t *testing.T) {
	t.Parallel()
	v := bed.NewVMWithProgress(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	const genuine, tampered = "mark second", "mark tampered"
	digest := func(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }
	url := store.PutJob(tampered)
	settings := bed.Settings{Public: store.Settings + bed.SecondStepRuns(fmt.Sprintf("{uri: %q, sha256: %q}", url, digest(genuine)))}

	bed.WantFailure(t, v.Deploy(settings), failure.HashMismatch, `Step "second" failed`, url, digest(genuine), digest(tampered), "update sha256")
	for _, path := range bed.FilesUnder(t, v.Machine.Path("var/lib/afterboot")) {
		if content, _ := os.ReadFile(v.Machine.Path("var/lib/afterboot", path)); string(content) == tampered {
			t.Errorf("the refused file was kept as %s", path)
		}
	}
	store.PutJob(genuine)
	v.WantRecovery(settings)
}

func TestAnUntrustedSourceIsNeverContacted(t *testing.T) {
	t.Parallel()
	v := bed.NewVMWithProgress(t)
	var strayRequests atomic.Int32
	origin, authority := bed.ServeHTTPS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/trusted/moved/job.sh":
			http.Redirect(w, r, "/elsewhere/job.sh", http.StatusFound)
		case strings.HasPrefix(r.URL.Path, "/trusted/"):
			fmt.Fprint(w, "mark second")
		default:
			strayRequests.Add(1)
			fmt.Fprint(w, "mark untrusted")
		}
	}))
	open := fmt.Sprintf("caCertificates: [%q]\n", authority.PEM())
	listed := open + fmt.Sprintf("trustedSources: [%q]\n", origin+"/trusted/")
	steps := func(path string) string { return bed.SecondStepRuns(fmt.Sprintf("%q", origin+path)) }

	// Not even a step that comes before the file runs.
	early := strings.Replace(steps("/elsewhere/job.sh"), "steps:\n", "steps:\n- {name: early, run: mark}\n", 1)
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: open + early}), failure.UntrustedSource, "Settings refused", origin+"/elsewhere/job.sh", "trustedSources")
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: listed + steps("/trusted-not/job.sh")}), failure.UntrustedSource, "Settings refused", "trustedSources")
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: listed + steps("/trusted/moved/job.sh")}), failure.UntrustedSource, `Step "second" failed`, "redirect", "trustedSources")
	if n := strayRequests.Load(); n > 0 {
		t.Errorf("%d requests went to an untrusted URL", n)
	}
	v.WantRecovery(bed.Settings{Public: listed + steps("/trusted/job.sh")})
	if requests := v.Machine.Metadata.Requests(); len(requests) > 0 {
		t.Errorf("a token was asked for, though the server is not storage: %+v", requests)
	}
}

var refusedIdentity = []string{"403", "AuthorizationPermissionMismatch", "system-assigned", "Storage Blob Data Reader"}

func TestARefusedIdentityIsRetriedUntilItsRoleArrives(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Deny(true)
	store.AllowAnonymous(true) // a way in that must not be taken
	v.Send(bed.Settings{Public: store.Settings + bed.SecondStepRuns(fmt.Sprintf("%q", store.PutJob("mark second")))})
	v.Await(bed.WaitingFor(refusedIdentity...))
	v.WantMarks("first")

	store.Deny(false)
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("first", "second")
	for _, request := range store.Requests() {
		if request.Credential != sim.Token {
			t.Errorf("a request was %s", request.Credential)
		}
	}
}

func TestARoleThatNeverArrivesFailsAtTheDeadline(t *testing.T) {
	t.Parallel()
	v := bed.NewVMWithProgress(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Deny(true)
	url := store.PutJob("mark second")
	settings := store.Settings + bed.SecondStepRuns(fmt.Sprintf("%q", url))
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: bed.ShortDeadline + settings}), failure.AccessDenied, append(refusedIdentity, `Step "second" failed`, url)...)

	store.Deny(false)
	v.WantRecovery(bed.Settings{Public: settings})
}

func TestAMissingBlobFailsAtOnce(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	url := store.URL + "job.sh"
	settings := bed.Settings{Public: store.Settings + bed.SecondStepRuns(fmt.Sprintf("%q", url))}
	s := v.Deploy(settings)
	bed.WantFailure(t, s, failure.FileNotFound, `Step "second" failed`, url, "404", "BlobNotFound", "Check the URL")
	bed.WantSteps(t, s, "first: Succeeded", "second: Failed")
	if requests := store.Requests(); len(requests) > 2 { // ahead of the step, and by the step
		t.Errorf("the blob was asked for %d times", len(requests))
	}

	store.PutJob("mark second")
	v.WantRecovery(settings)
}
