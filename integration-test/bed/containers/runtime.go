//go:build integration

package containers

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/isolate"
)

// Runtimes is containerd, dockerd and Podman, each with a store of its own.
type Runtimes struct {
	// Bin holds ctr, docker and podman, which reach these and no others.
	Bin string

	t   testing.TB
	dir string
}

// NewRuntimes starts no daemon yet.
func NewRuntimes(t testing.TB) *Runtimes {
	t.Helper()
	if !isolate.RealRoot() {
		bed.Unavailable(t, "container runtimes need root")
	}
	dir, err := os.MkdirTemp("", "runtimes") //nolint:usetesting // a socket's path must be short
	bed.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	r := &Runtimes{Bin: filepath.Join(dir, "bin"), t: t, dir: dir}
	writeFiles(t, dir, map[string]string{
		"containerd.toml": fmt.Sprintf(containerdConfig, dir),
		"daemon.json":     fmt.Sprintf(`{"deprecated-key-path": "%s/key.json"}`, dir),
		"containers.conf": fmt.Sprintf(podmanConfig, dir, program(t, "conmon"), program(t, "runc")),
		"cri.proto":       criProto,

		".config/containers/policy.json": `{"default": [{"type": "insecureAcceptAnything"}]}`,
	})
	bed.Must(t, os.Mkdir(r.Bin, 0o755))
	for name, flags := range map[string]string{
		"ctr":    "--address DIR/containerd.sock",
		"docker": "--host unix://DIR/docker.sock",
		"podman": "--root DIR/podman --runroot DIR/podman-run --tmpdir DIR/podman-tmp --storage-driver vfs",
	} {
		bed.WriteProgram(t, filepath.Join(r.Bin, name), fmt.Sprintf("#!/bin/sh\nexec env -i '%s' CONTAINERS_CONF=%s/containers.conf '%s' %s \"$@\"\n",
			strings.Join(environ(t, dir), "' '"), dir, program(t, name), strings.ReplaceAll(flags, "DIR", dir)))
	}
	return r
}

const containerdConfig = `version = 2
root = "%s/containerd"
state = "%[1]s/containerd-state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "%[1]s/containerd.sock"
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "%[1]s/cni"
`

const podmanConfig = `[engine]
lock_type = "file"
events_logger = "none"
cgroup_manager = "cgroupfs"
image_copy_tmp_dir = "%s"
conmon_path = [%q]
runtime = %q
[network]
network_backend = "cni"
network_config_dir = "%[1]s/podman-networks"
`

// criProto is as much of the Container Runtime Interface as it takes to list images and to look one up.
const criProto = `syntax = "proto3";
package runtime.v1;
service ImageService {
  rpc ListImages(Nothing) returns (Images);
  rpc ImageStatus(Query) returns (Images);
}
message Nothing {}
message Name { string image = 1; }
message Query { Name image = 1; }
message Image { string id = 1; repeated string repo_tags = 2; repeated string repo_digests = 3; }
message Images { repeated Image images = 1; }
`

// StartContainerd runs containerd until the test ends.
func (r *Runtimes) StartContainerd() { daemon(r.t, r.dir, "containerd", "--config", "containerd.toml") }

// StartContainerdOn is StartContainerd with its images in a folder of the caller's, such as one on a disk.
func (r *Runtimes) StartContainerdOn(root string) {
	daemon(r.t, r.dir, "containerd", "--config", "containerd.toml", "--root", root)
}

// StartDocker runs dockerd until the test ends. It needs containerd.
func (r *Runtimes) StartDocker() {
	daemon(r.t, r.dir, "dockerd", "--config-file", "daemon.json", "--host", "unix://"+r.dir+"/docker.sock",
		"--containerd", r.dir+"/containerd.sock", "--data-root", r.dir+"/docker", "--exec-root", r.dir+"/docker-run", "--pidfile", r.dir+"/docker.pid",
		"--storage-driver", "vfs", "--bridge", "none", "--iptables=false", "--ip-forward=false", "--ip-masq=false")
}

// ID returns the id that docker or podman has for an image's name, as sha256:HASH.
func (r *Runtimes) ID(t testing.TB, runtime, name string) string {
	t.Helper()
	id, err := run(filepath.Join(r.Bin, runtime), "image", "inspect", "--format", "{{.Id}}", name)
	bed.Must(t, err)
	return "sha256:" + strings.TrimPrefix(strings.TrimSpace(string(id)), "sha256:")
}

// CRIImage is an image as the kubelet sees it.
type CRIImage struct {
	ID                    string
	RepoTags, RepoDigests []string
}

// CRI asks containerd for one image, as the kubelet does before it would pull. With no name it lists all.
func (r *Runtimes) CRI(name string) ([]CRIImage, error) {
	method, query := "ListImages", "{}"
	if name != "" {
		method, query = "ImageStatus", fmt.Sprintf(`{"image": {"image": %q}}`, name)
	}
	output, err := run(filepath.Join(bed.Component(r.t, "containers"), "bin/grpcurl"), "-plaintext", "-import-path", r.dir, "-proto", "cri.proto",
		"-d", query, "unix://"+r.dir+"/containerd.sock", "runtime.v1.ImageService/"+method)
	if err != nil {
		return nil, err
	}
	var answer struct{ Images []CRIImage }
	err = json.Unmarshal(output, &answer)
	return answer.Images, err
}

func run(program string, args ...string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return output, nil
}
