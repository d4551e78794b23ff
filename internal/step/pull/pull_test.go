package pull

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/registry"
	"github.com/afterboot/afterboot/internal/step/pull/extract"
	"github.com/afterboot/afterboot/settings"
)

// The record is stored state, so it is spelt out. Its index is "index", and each manifest is "manifest".
const (
	record = `{
	  "x.azurecr.io/app:1": {"index": {"content": "aW5kZXg="}, "manifest": {"content": "bWFuaWZlc3Q="}},
	  "mirror/tool:latest": {"manifest": {"content": "bWFuaWZlc3Q="}},
	  "x.azurecr.io/tool:latest": {"manifest": {"content": "bWFuaWZlc3Q="}}}`
	indexDigest    = "sha256:1bc04b5291c26a46d918139138b992d2de976d6851d0893b0476b85bfbdfc6e6"
	manifestDigest = "sha256:05b3abf2579a5eb66403cd78be557fd860633a1fe2103c7642030defe32c657f"
)

// resolved returns a step whose names were looked up before. It has no way to reach a registry.
func resolved(t *testing.T, keys string) *Action {
	t.Helper()
	s, err := settings.Parse(settings.Sections{Public: []byte("trustedSources: [oci://x.azurecr.io, oci://mirror]\nsteps: [{name: a, " + keys + "}]")})
	if err != nil {
		t.Fatal(err)
	}
	a := &Action{Step: s.Steps[0], Store: Store{Dir: t.TempDir()}}
	if _, err = a.Store.makeLayers("a"); err == nil {
		err = os.WriteFile(filepath.Join(a.Store.Dir, "a", "resolved.json"), []byte(record), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// Changing what this pins would repeat the step on every fleet.
func TestTheFingerprintsInputsNeverChange(t *testing.T) {
	want := plan.Inputs{
		"images":  {"x.azurecr.io/app:1 " + indexDigest, "x.azurecr.io/tool:latest " + manifestDigest},
		"extract": {`x.azurecr.io/tool:latest "/a" "/opt/a"`, `x.azurecr.io/tool:latest "/b" "/opt/b"`},
		"load":    {"x.azurecr.io/app:1"},
		"runtime": {"docker"},
	}
	for _, keys := range []string{
		`runtime: docker, pull: ["x.azurecr.io/app:1", {image: x.azurecr.io/tool, extract: {/a: /opt/a, /b: /opt/b}}]`,
		`runtime: Docker, timeout: 5m, retries: 2, pull: [{image: "X.azurecr.io:443/tool:latest", load: false, extract: {b/: /opt/b/, a: /opt/a}}, {image: "x.azurecr.io/app:1", load: true}]`,
	} {
		got, err := resolved(t, keys).Resolve(t.Context(), false, nil)
		if d := cmp.Diff(want, got); d != "" || err != nil {
			t.Errorf("%s: %v\n%s", keys, err, d)
		}
	}
}

func TestAOneWordHostIsRecordedWithoutItsDefaultPort(t *testing.T) {
	want := plan.Inputs{"images": {"mirror/tool:latest " + manifestDigest}, "load": {"mirror/tool:latest"}}
	got, err := resolved(t, `pull: "mirror:443/tool"`).Resolve(t.Context(), false, nil)
	if d := cmp.Diff(want, got); d != "" || err != nil {
		t.Errorf("%v\n%s", err, d)
	}
}

func TestLookingAheadStoresNothing(t *testing.T) {
	for readOnly, want := range map[bool]int{true: 3, false: 1} {
		a := resolved(t, "pull: x.azurecr.io/tool")
		a.Store.ReadOnly = readOnly
		if _, err := a.Resolve(t.Context(), false, nil); err != nil || len(a.Store.resolved("a")) != want {
			t.Errorf("read-only %t: %v, with the record %v", readOnly, err, a.Store.resolved("a"))
		}
	}
}

func TestLayersThatNoImageNeedsAreRemoved(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	dir, err := store.makeLayers("a")
	kept, gone := strings.Repeat("a", 64), strings.Repeat("b", 64)
	var images map[string]*registry.Image
	for _, err := range []error{
		err, os.WriteFile(filepath.Join(dir, kept), nil, 0o600), os.WriteFile(filepath.Join(dir, gone), nil, 0o600),
		json.Unmarshal(fmt.Appendf(nil, `{"app": {"layers": [{"digest": "sha256:%s"}]}}`, kept), &images),
		store.remember("a", nil, images),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != kept {
		t.Errorf("got %v", left)
	}
}

func TestATimeoutIsBlamedOnWhatStoodInTheWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &Action{Step: settings.Step{Timeout: settings.Duration(time.Minute)}}
		for obstacle, want := range map[*failure.Error]failure.Code{nil: failure.TimedOut, {Code: failure.AccessDenied}: failure.AccessDenied} {
			err := a.timed(t.Context(), func(fetch.Progress) {}, func(ctx context.Context, progress func(fetch.Progress)) error {
				progress(fetch.Progress{Obstacle: obstacle})
				<-ctx.Done()
				return ctx.Err()
			})
			if !failure.Has(err, want) || !strings.Contains(err.Error(), "timeout of 1m0s") {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	})
}

func TestNothingIsExtractedOnWindowsThroughALinkThatTheHostDistrusts(t *testing.T) {
	dir := t.TempDir()
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	if err := errors.Join(add(archive, "tool", 0, &bytes.Buffer{}), archive.Close(), os.WriteFile(filepath.Join(dir, "layer"), layer.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	image, err := extract.Open(t.Context(), []string{filepath.Join(dir, "layer")}, extract.Plain)
	if err != nil {
		t.Fatal(err)
	}
	folder := filepath.Join(dir, "link")
	selection, err := image.Select(t.Context(), "/tool", folder+"/")
	if err != nil {
		t.Fatal(err)
	}
	a := &Action{Inspect: func(path string) (host.Target, error) {
		return host.Target{}, failure.New(failure.WriteFailed, "Remove it.", "%s is planted", filepath.Dir(path))
	}}
	var batch extract.Batch
	defer batch.Close()
	err = a.stage(t.Context(), &batch, &item{layers: image, selections: []*extract.Selection{selection}})
	isRefused := failure.Has(err, failure.ExtractFailed) && err.Error() == folder+" is planted"
	if isRefused != native.IsWindows || durable.Exists(folder) == native.IsWindows {
		t.Errorf("got %v", err)
	}
}
