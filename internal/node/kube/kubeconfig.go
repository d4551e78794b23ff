package kube

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// notUsable stands in for client-go's errors, which can quote the text that they are about.
const notUsable = "not a kubeconfig whose current-context has a server and a valid credential"

func (c Config) kubeletClient(k *kubelet) (*client, error) {
	kubeconfig, path, err := c.readKubeconfig(k)
	if err != nil {
		return nil, err
	}
	return c.newClient(kubeconfig, path, unusableFile(path))
}

func (c Config) usesToken() bool {
	return c.Settings.Hold == settings.HoldTaint && c.Settings.TokenFile != ""
}

// tokenClient speaks to the kubelet's API server as the service account whose token is in a file.
func (c Config) tokenClient(k *kubelet) (*client, error) {
	kubeconfig, path, err := c.readKubeconfig(k)
	if err != nil {
		return nil, err
	}
	token := c.Settings.TokenFile
	if !durable.Exists(c.locate(token)) {
		return nil, unavailable("Check that the pod which brings it runs on this node.", "there is no token yet at %s", token)
	}
	for user := range kubeconfig.AuthInfos {
		kubeconfig.AuthInfos[user] = &clientcmdapi.AuthInfo{TokenFile: token}
	}
	return c.newClient(kubeconfig, token, unavailable("Check both files.", "%s with the token in %s is %s", path, token, notUsable))
}

func (c Config) readKubeconfig(k *kubelet) (kubeconfig *clientcmdapi.Config, path string, err error) {
	path, err = c.findKubeconfig(k)
	if err != nil {
		return nil, "", err
	}
	kubeconfig, err = clientcmd.LoadFromFile(path)
	if unreadable, ok := errors.AsType[*os.PathError](err); ok {
		return nil, "", unavailable("Check the file's permissions.", "cannot read %s: %v", path, unreadable.Err)
	}
	if err != nil || clientcmd.ResolveLocalPaths(kubeconfig) != nil {
		return nil, "", unusableFile(path)
	}
	return kubeconfig, path, nil
}

// unusableFile is an obstacle, since the file may be half-written.
func unusableFile(path string) error {
	return unavailable("Check the file, or set kubernetes.kubeconfig to the kubelet's.", "%s is %s", path, notUsable)
}

func (c Config) findKubeconfig(k *kubelet) (string, error) {
	places, resolve, check := c.Kubelet.Kubeconfigs(), c.Path, c.Kubelet.CheckKubeconfig
	if given := c.Settings.Kubeconfig; given != "" {
		places, resolve, check = []string{given}, c.locate, func(string) error { return nil }
	} else if flag := k.flag("kubeconfig"); flag != "" && !slices.Contains(places, flag) {
		places = append([]string{flag}, places...)
	}
	absent := unavailable("Check that the node is joining its cluster, or set kubernetes.kubeconfig to the kubelet's.",
		"there is no kubeconfig yet at %s", strings.Join(places, " or "))
	for _, place := range places {
		path := resolve(place)
		if !durable.Exists(path) {
			continue
		}
		err := check(place)
		if err == nil {
			return path, nil
		}
		absent = unavailable("Let only administrators change it and its folders, or name it in kubernetes.kubeconfig if you trust it.",
			"the kubeconfig %s is not used: %v", place, err)
	}
	return "", Absent{Err: absent}
}

// locate finds a file that a user named: under the root, unless it exists only as given.
func (c Config) locate(path string) string {
	if rooted := c.Path(path); durable.Exists(rooted) || !durable.Exists(path) {
		return rooted
	}
	return path
}

func (c Config) secondClient() (*client, error) {
	origin := fmt.Sprintf("the secret %q", c.Settings.KubeconfigSecret)
	if c.Credential == "" {
		return nil, failure.New(failure.HoldFailed, "Put it into the protected settings.", "%s is missing or empty", origin)
	}
	content, isBase64 := text.FromBase64(c.Credential) // which no kubeconfig is, since it has a colon
	if !isBase64 {
		content = []byte(c.Credential)
	}
	unusable := failure.New(failure.HoldFailed, "Put a whole kubeconfig into the secret, as text or in base64.", "%s is %s", origin, notUsable)
	kubeconfig, err := clientcmd.Load(content)
	if err != nil {
		return nil, unusable
	}
	return c.newClient(kubeconfig, origin, unusable)
}

func (c Config) newClient(kubeconfig *clientcmdapi.Config, origin string, unusable error) (*client, error) {
	if clientcmdapi.MinifyConfig(kubeconfig) != nil {
		return nil, unusable
	}
	for _, file := range clientcmd.GetConfigFileReferences(kubeconfig) {
		if *file == "" {
			continue
		}
		named := *file
		if *file = c.locate(named); !durable.Exists(*file) {
			return nil, Absent{Err: unavailable("Check that the node is joining its cluster.",
				"%s needs %s, which is not there yet", origin, named)}
		}
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil || rest.LoadTLSFiles(config) != nil {
		return nil, unusable
	}
	config.UserAgent = manager
	server, _, serverErr := rest.DefaultServerUrlFor(config)
	security, securityErr := rest.TLSConfigFor(config)
	transport := &http.Transport{Proxy: config.Proxy, TLSClientConfig: cmp.Or(security, &tls.Config{}), ForceAttemptHTTP2: true}
	withCredential, credentialErr := rest.HTTPWrappersForConfig(config, transport)
	if errors.Join(serverErr, securityErr, credentialErr) != nil {
		return nil, unusable
	}
	if transport.Proxy == nil {
		transport.Proxy = web.Proxy("", c.Getenv)
	}
	if transport.TLSClientConfig.RootCAs == nil {
		transport.TLSClientConfig.RootCAs = web.SystemAuthorities(c.Getenv, c.Authorities)
	}
	result := &client{transport: transport, server: server, origin: origin}
	// client-go would send the token to wherever a redirect leads.
	result.http = &http.Client{Transport: withCredential, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if pair, err := tls.X509KeyPair(config.CertData, config.KeyData); err == nil {
		result.user = pair.Leaf.Subject.CommonName
	}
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
