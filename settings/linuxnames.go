package settings

// These are compared with a person's own settings, on whatever system does the checking.

// kubeletMade are files that appear only once the kubelet has run.
var kubeletMade = []string{
	"/var/lib/kubelet/pki/kubelet-client-current.pem", "/var/lib/kubelet/pods", "/var/lib/kubelet/plugins_registry",
	"/var/lib/kubelet/device-plugins/kubelet.sock", "/var/lib/kubelet/pod-resources/kubelet.sock",
}

// bootstrapped are files that the kubelet writes if it bootstraps its credential, and otherwise is given.
var bootstrapped = []string{"/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/kubeconfig"}

// customScriptsFolder is the pattern of where Custom Script for Linux puts its downloads.
const customScriptsFolder = `waagent/(custom-script|Microsoft\.OSTCExtensions\.CustomScriptForLinux[^/\s]*)/download`

// linuxInterpreter is the pattern of a first line that names a program of Linux.
const linuxInterpreter = `^\s*#!.*\b((ba|da|z)?sh|python[\d.]*|perl)\b`

// shellKey is the key under which other tools take a script.
const shellKey = "bash"

// packageKeys are the keys under which other tools take packages.
const packageKeys = "apt yum dnf"
