//go:build integration

package deploy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// checkAfterbootIsLast holds a template to the manual's advice: if there is any order, Afterboot follows all others.
func checkAfterbootIsLast(extensions []extension) error {
	var others, followed []string
	ordered := false
	for _, e := range extensions {
		var earlier []string
		if e.ProvisionAfterExtensions != nil {
			if err := json.Unmarshal(e.ProvisionAfterExtensions, &earlier); err != nil {
				return err
			}
		}
		ordered = ordered || len(earlier) > 0
		if strings.HasPrefix(e.Type, "Afterboot") {
			followed = earlier
		} else {
			others = append(others, e.Name)
		}
	}
	if len(others) == len(extensions) || !ordered {
		return nil
	}
	for _, name := range others {
		if !slices.Contains(followed, name) {
			return fmt.Errorf("the guest agent could stop at Afterboot, which does not come after %s", name)
		}
	}
	return nil
}

func TestAnOrderThatLeavesAfterbootOutIsNoticed(t *testing.T) {
	t.Parallel()
	after := json.RawMessage(`["bootstrap"]`)
	err := checkAfterbootIsLast([]extension{
		{Name: "bootstrap"}, {Name: "monitor", ProvisionAfterExtensions: after}, {Type: "Afterboot", ProvisionAfterExtensions: after},
	})
	if err == nil || !strings.Contains(err.Error(), "monitor") {
		t.Errorf("got %v", err)
	}
}

func TestTheScaleSetScriptPutsAfterbootLastWhereThereIsAnOrder(t *testing.T) {
	t.Parallel()
	files := []string{"group", "pool", inCheckout(t, "examples/deploy/az/settings.yaml"), inCheckout(t, "examples/deploy/az/protected.yaml")}
	for name, c := range map[string]struct {
		present      string
		given        []string
		want, advice string
	}{
		"no order":                {present: `bootstrap\t\nmonitor\t\n`},
		"an order among others":   {present: `bootstrap\t\nmonitor\tbootstrap\n`, want: "bootstrap|monitor"},
		"one of two is named":     {present: `bootstrap\t\nmy monitor\t\n`, given: []string{"bootstrap"}, want: "bootstrap|my monitor"},
		"one must come after it":  {present: `bootstrap\t\napp\tbootstrap Afterboot\n`, given: []string{"bootstrap"}, want: "bootstrap", advice: "reportSuccessAfter"},
		"one has a name like its": {present: `Afterboot2\t\napp\tAfterboot2\n`, want: "Afterboot2|app"},
	} {
		o, calls := newShell(t).run([]string{"AZ_EXTENSIONS=" + c.present}, "deploy/az/scale-set.sh", slices.Concat(files, c.given)...)
		o.must(t)
		_, got, _ := strings.Cut(plainly(calls[len(calls)-1]), "--provision-after-extensions|")
		if got != c.want || !strings.Contains(o.stderr, c.advice) {
			t.Errorf("%s: Afterboot comes after %q, want %q; the script said %q", name, got, c.want, o.stderr)
		}
	}
}
