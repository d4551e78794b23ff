package kube

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/web"
)

// errUnusable stands in for client-go's errors, which can quote the text that they are about.
var errUnusable = errors.New("not a kubeconfig whose current-context has a server and a valid credential")

func (c Config) kubeletClient(k *kubelet) (*client, error) {
	path, err := c.findKubeconfig(k)
	if err != nil {
		return nil, err
	}
	client, err := c.clientFromFile(path)
	if errors.Is(err, errUnusable) {
		// It may be half-written.
		return nil, failure.New(failure.KubernetesUnavailable, "Check the file, or set kubernetes.kubeconfig to the kubelet's.",
			"%s is %v", path, err)
	}
	return client, err
}

func (c Config) findKubeconfig(k *kubelet) (string, error) {
	places, resolve := c.Kubelet.Kubeconfigs(), c.Path
	if given := c.Settings.Kubeconfig; given != "" {
		places, resolve = []string{given}, c.locate
	} else if flag := k.flag("kubeconfig"); flag != "" && !slices.Contains(places, flag) {
		places = append([]string{flag}, places...)
	}
	for _, place := range places {
		if path := resolve(place); exists(path) {
			return path, nil
		}
	}
	return "", absent{failure.New(failure.KubernetesUnavailable,
		"Check that the node is joining its cluster, or set kubernetes.kubeconfig to the kubelet's.",
		"there is no kubeconfig yet at %s", strings.Join(places, " or "))}
}

// locate finds a file that a user named: under the root, unless it exists only as given.
func (c Config) locate(path string) string {
	if rooted := c.Path(path); exists(rooted) || !exists(path) {
		return rooted
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (c Config) clientFromFile(path string) (*client, error) {
	kubeconfig, err := clientcmd.LoadFromFile(path)
	if unreadable, ok := errors.AsType[*os.PathError](err); ok {
		return nil, failure.New(failure.KubernetesUnavailable, "Check the file's permissions.", "cannot read %s: %v", path, unreadable.Err)
	}
	if err != nil || clientcmd.ResolveLocalPaths(kubeconfig) != nil {
		return nil, errUnusable
	}
	return c.newClient(kubeconfig, path)
}

func (c Config) secondClient() (*client, error) {
	origin := fmt.Sprintf("the secret %q", c.Settings.KubeconfigSecret)
	if c.Credential == "" {
		return nil, failure.New(failure.HoldFailed, "Put it into the protected settings.", "%s is missing or empty", origin)
	}
	text := []byte(c.Credential)
	if decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(c.Credential), "")); err == nil {
		text = decoded // no kubeconfig is valid base64, since it has a colon
	}
	if kubeconfig, err := clientcmd.Load(text); err == nil {
		if client, err := c.newClient(kubeconfig, origin); !errors.Is(err, errUnusable) {
			return client, err
		}
	}
	return nil, failure.New(failure.HoldFailed, "Put a whole kubeconfig into the secret, as text or in base64.", "%s is %v", origin, errUnusable)
}

func (c Config) newClient(kubeconfig *clientcmdapi.Config, origin string) (*client, error) {
	if clientcmdapi.MinifyConfig(kubeconfig) != nil {
		return nil, errUnusable
	}
	for _, file := range clientcmd.GetConfigFileReferences(kubeconfig) {
		if *file == "" {
			continue
		}
		named := *file
		if *file = c.locate(named); !exists(*file) {
			return nil, absent{failure.New(failure.KubernetesUnavailable, "Check that the node is joining its cluster.",
				"%s needs %s, which is not there yet", origin, named)}
		}
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil || rest.LoadTLSFiles(config) != nil {
		return nil, errUnusable
	}
	// With names of files, client-go would keep watching them after this try.
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	config.UserAgent = manager
	if config.Proxy == nil {
		config.Proxy = web.Proxy("", c.Getenv)
	}

	result := &client{origin: origin}
	if pair, err := tls.X509KeyPair(config.CertData, config.KeyData); err == nil {
		result.user = pair.Leaf.Subject.CommonName
	}
	if result.server, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, errUnusable
	}
	if result.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, errUnusable
	}
	// client-go would send the token to wherever a redirect leads.
	result.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return result, nil
}

// nodeName follows the kubelet, whose client may be nil.
func (c Config) nodeName(client *client, k *kubelet) (string, error) {
	if c.Settings.NodeName != "" {
		return c.Settings.NodeName, nil
	}
	if client != nil {
		if name, ok := strings.CutPrefix(client.user, "system:node:"); ok {
			return name, nil
		}
	}
	name := k.flag("hostname-override")
	if name == "" || strings.Contains(name, "%") { // systemd's %H is the host name
		var err error
		if name, err = os.Hostname(); err != nil {
			return "", failure.New(failure.HoldFailed, "Set kubernetes.nodeName.", "cannot tell this node's name: %v", err)
		}
	}
	return strings.ToLower(strings.TrimSpace(name)), nil
}
