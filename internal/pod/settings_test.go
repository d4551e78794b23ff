package pod_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/internal/pod"
	"github.com/afterboot/afterboot/settings"
)

const steps = "steps: [{name: a, run: echo <a>, env: {VERSION: 550.10, MODE: 0755, ANSWER: no, BIG: 1000000, HOME_DIR: ~}}]\n"

var chart = pod.Chart{Turns: "ops/base", MaxUnavailable: 3, Taint: "example.com/new", TokenFile: "/run/token"}

func parse(t *testing.T, public []byte) *settings.Settings {
	t.Helper()
	s, err := settings.Parse(settings.Sections{Public: public})
	if err != nil {
		t.Fatalf("%v\n%s", err, public)
	}
	return s
}

func TestTheChartFillsInWhatTheSettingsLeaveOut(t *testing.T) {
	const (
		turns = "rollout: {configMap: ops/base, maxUnavailable: 3}\n"
		taint = "hold: taint, taint: example.com/new, tokenFile: /run/token"
		blob  = "rollout: {blob: 'https://a.blob.core.windows.net/turns/a'}\n"
	)
	for name, c := range map[string]struct {
		chart       pod.Chart
		given, want string
	}{
		"nothing to add":   {pod.Chart{}, "", ""},
		"both":             {chart, "", turns + "kubernetes: {" + taint + "}\n"},
		"empty keys":       {chart, "Rollout:\nkubernetes: ''\n", turns + "kubernetes: {" + taint + "}\n"},
		"their own store":  {chart, strings.Replace(blob, "r", "R", 1), blob + "kubernetes: {" + taint + "}\n"},
		"more of the hold": {chart, "Kubernetes: {Hold: Taint, holdOnUpdate: true}\n", turns + "kubernetes: {holdOnUpdate: true, " + taint + "}\n"},
		"a BOM and CRLF":   {pod.Chart{}, "\ufeffkubernetes: {}\r\n", "kubernetes: {}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			public, err := c.chart.Complete(settings.Sections{Public: []byte(c.given + steps)})
			if err != nil {
				t.Fatal(err)
			}
			got := parse(t, public)
			want := parse(t, []byte(c.want+steps))
			if d := cmp.Diff([]any{want.Rollout, want.Kubernetes, want.Steps[0].Run, want.Steps[0].Env}, []any{got.Rollout, got.Kubernetes, got.Steps[0].Run, got.Steps[0].Env}); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestWhatAPodCannotCarryIsRefusedWithTheReason(t *testing.T) {
	for _, c := range []struct{ public, protected, want string }{
		{"kubernetes: {hold: kubelet}\n" + steps, "", "only the kubelet can bring the pod back"},
		{"kubernetes: {hold: kubelet}\nstepz: []", "", "only the kubelet can bring the pod back"},
		{steps, "kubernetes: {hold: Kubelet}", "only the kubelet can bring the pod back"},
		{"kubernetes: {hold: cordon}\n" + steps, "", `kubernetes.hold is "cordon", and the chart's taint needs "taint"`},
		{"kubernetes: {taint: other}\n" + steps, "", `kubernetes.taint is "other"`},
		{"- {name: a, run: b}", "", "must be keys with their values"},
		{"steps: [", "", "line 1"},
	} {
		_, err := chart.Complete(settings.Sections{Public: []byte(c.public), Protected: []byte(c.protected)})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.public, err, c.want)
		}
	}
}
