//go:build integration

package jobs

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
	"github.com/afterboot/afterboot/internal/failure"
)

func TestTheKubeletJobStartsCIsBuildAndKeepsItThroughABadPull(t *testing.T) {
	t.Parallel()
	registry := containers.StartRegistry(t, t.TempDir())
	j := newJob(t, "private-kubelet")
	j.addStandIns("private-kubelet")
	j.edit("settings.yaml", "contoso.azurecr.io", containers.ACRHost)
	j.metadata.RemoveSystemIdentity()
	acr, err := containers.NewACR(j.metadata, registry.Authority, registry.ForACR(t))
	bed.Must(t, err)
	j.hosts.Handle(containers.ACRHost+"/", acr)
	j.hosts.Handle(containers.ACRStorage+"/", acr)
	for _, name := range []string{"containerd", "ctr"} {
		program, err := os.ReadFile(filepath.Join(bed.Component(t, "containers"), "usr/bin", name))
		bed.Must(t, err)
		bed.WriteProgram(t, filepath.Join(j.Root, "usr/bin", name), string(program))
	}
	j.Run("if command -v docker || command -v az; then exit 1; fi; systemctl daemon-reload; systemctl start containerd kubelet")
	node := cluster.NewMember(t, j.Root)
	node.Join()
	node.Register()

	push := func(name string, layer v1.Layer) string {
		return registry.Push(t, "kubernetes/"+name, containers.Image(t, runtime.GOARCH, layer))
	}
	build := func(name string) v1.Layer {
		return containers.Layer(t, "usr/local/bin/kubelet=#!/bin/sh\n[ -z \"$1\" ] || exit 0\nmark "+name+"\nexec sleep infinity\n")
	}
	push("kube-proxy:ci", containers.Layer(t, "kube-proxy=1"))
	push("pause:3.10", containers.Layer(t, "pause=1"))
	digest := push("kubelet:ci", build("first"))

	// While the role is on its way, the node is cordoned, and the kubelet that it joined with runs on.
	acr.Deny(true)
	j.send(j.render())
	j.await(bed.WaitingFor("AcrPull"))
	bed.Eventually(t, func() error { return node.NodeIs(true, "False") })
	j.Run("systemctl is-active kubelet")
	acr.Deny(false)
	s := j.finish()
	bed.WantSuccess(t, s)
	bed.WantInOrder(t, bed.ShowStatus(s), "kubernetes/kubelet:ci@"+digest)
	j.AwaitMarks("stock", "first")
	node.WantNode(false, "True")
	if loaded := j.Run("ctr --namespace k8s.io images list --quiet"); !bed.ContainsAll(loaded, "/kube-proxy:ci", "/pause:3.10") || strings.Contains(loaded, "/kubelet") {
		t.Errorf("containerd has:\n%s", loaded)
	}

	damaged := build("damaged")
	push("kubelet:ci", damaged)
	registry.Corrupt(t, damaged)
	bed.WantFailure(t, j.deploy(), failure.ImageInvalid, `"kubelet"`)
	j.Run("grep -q 'mark first' /usr/bin/kubelet; systemctl is-active kubelet")

	push("kubelet:ci", build("second"))
	bed.WantSteps(t, j.deploy(), "images: Skipped", "kubelet: Succeeded", "restart: Succeeded")
	j.AwaitMarks("stock", "first", "second")

	var credentials []string
	redirects := 0
	for _, request := range acr.Requests() {
		if credentials = append(credentials, request.Secrets...); request.Host == containers.ACRStorage {
			if redirects++; len(request.Secrets) > 0 {
				t.Errorf("a credential followed the redirect to %s", request.Path)
			}
		}
	}
	if redirects == 0 || len(credentials) == 0 {
		t.Fatalf("there were %d redirects and %d credentials to look for", redirects, len(credentials))
	}
	j.wantNowhere(credentials...)
}
