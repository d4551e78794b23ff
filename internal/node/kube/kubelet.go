package kube

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kubelet is how this machine's kubelet is configured.
type kubelet struct {
	// flags has each flag's values in order. It is nil if the command line cannot be known.
	flags map[string][]string
	path  func(string) string
}

func (c Config) findKubelet() *kubelet {
	k := &kubelet{path: c.Path}
	// A wrapper script could pass any flags.
	if command := c.Kubelet.KubeletCommand(); len(command) > 0 && isKubelet(command[0]) {
		k.flags = parseFlags(command[1:])
	}
	return k
}

func isKubelet(program string) bool {
	name := filepath.Base(program)
	return name == "kubelet" || strings.EqualFold(name, "kubelet.exe")
}

// parseFlags needs no list of the flags that take a value, since the kubelet has no other arguments.
func parseFlags(args []string) map[string][]string {
	flags := map[string][]string{}
	for i, arg := range args {
		if !strings.HasPrefix(arg, "--") {
			continue
		}
		name, value, joined := strings.Cut(arg[2:], "=")
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			value = args[i+1]
		}
		name = strings.ReplaceAll(name, "_", "-")
		flags[name] = append(flags[name], value)
	}
	return flags
}

// flag returns a flag's last value, or "".
func (k *kubelet) flag(name string) string {
	if values := k.flags[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// kubeletConfiguration is the part of the kubelet's file that it applies only to a Node that it creates.
type kubeletConfiguration struct {
	Kind               string  `yaml:"kind"`
	RegisterNode       *bool   `yaml:"registerNode"`
	RegisterWithTaints []taint `yaml:"registerWithTaints"`
	ProviderID         string  `yaml:"providerID"`
}

// registration returns the Node that the kubelet would create, less what it also adds to one that
// exists. It reports false if that is in any doubt, or if the kubelet is not to create one.
func (k *kubelet) registration() (*node, bool) {
	config, known := k.configuration()
	if !known || !k.registers(config) {
		return nil, false
	}
	n := &node{Spec: nodeSpec{Taints: config.RegisterWithTaints, ProviderID: config.ProviderID}}
	if k.flags["register-with-taints"] != nil {
		if n.Spec.Taints, known = parseTaints(k.flag("register-with-taints")); !known {
			return nil, false
		}
	}
	if k.flag("cloud-provider") == "external" {
		// Without this the cloud's controller would never initialize the Node.
		n.Spec.Taints = append(n.Spec.Taints, taint{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: noSchedule})
	}
	if id := k.flag("provider-id"); id != "" {
		n.Spec.ProviderID = id
	}
	n.Metadata.Labels = map[string]string{}
	for _, label := range items(strings.Join(k.flags["node-labels"], ",")) {
		key, value, _ := strings.Cut(label, "=")
		n.Metadata.Labels[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	// The API server refuses a label or a taint with a systemd specifier left in it, but not an id.
	return n, !strings.Contains(n.Spec.ProviderID, "%")
}

// registers reports whether the kubelet would create a Node, and a schedulable one.
func (k *kubelet) registers(config kubeletConfiguration) bool {
	on := func(flag string) bool { return k.flag(flag) == "" || k.flag(flag) == "true" }
	if k.flags["register-node"] == nil && config.RegisterNode != nil && !*config.RegisterNode {
		return false
	}
	return on("register-node") && on("register-schedulable")
}

// configuration reads --config and then the drop-ins in --config-dir.
func (k *kubelet) configuration() (config kubeletConfiguration, known bool) {
	var files []string
	if file := k.flag("config"); file != "" {
		files = append(files, k.path(file))
	}
	if dir := k.flag("config-dir"); dir != "" {
		err := filepath.WalkDir(k.path(dir), func(file string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && filepath.Ext(file) == ".conf" {
				files = append(files, file)
			}
			return err
		})
		if err != nil {
			return config, false
		}
	}
	for _, file := range files {
		config.Kind = ""
		text, err := os.ReadFile(file)
		if err != nil || yaml.Unmarshal(text, &config) != nil || config.Kind != "KubeletConfiguration" {
			return config, false
		}
	}
	return config, k.flags != nil
}

// parseTaints reads key=value:Effect or key:Effect, with commas between.
func parseTaints(list string) (taints []taint, ok bool) {
	for _, item := range items(list) {
		pair, effect, found := strings.Cut(item, ":")
		if !found {
			return nil, false
		}
		key, value, _ := strings.Cut(pair, "=")
		taints = append(taints, taint{Key: key, Value: value, Effect: effect})
	}
	return taints, true
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}
