package kube

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
)

var (
	aks     = native.Pick("/var/lib/kubelet/kubeconfig", `C:\k\config`)
	kubeadm = native.Pick("/etc/kubernetes/kubelet.conf", `C:\etc\kubernetes\kubelet.conf`)
)

// nowhere is never dialled.
const nowhere = "server: 'https://127.0.0.1:1'"

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf("current-context: x\ncontexts: [{name: x, context: {cluster: x, user: x}}]\n"+
		"clusters: [{name: x, cluster: {%s}}]\nusers: [{name: x, user: {%s}}]\n", cluster, user)
}

// certificateAndKey returns both in one PEM text, as the kubelet keeps them.
func certificateAndKey(t *testing.T, name string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	certificate, err1 := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, err2 := x509.MarshalECPrivateKey(key)
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}))
}

func wantFailure(t *testing.T, err error, code failure.Code, phrase string) {
	t.Helper()
	if !failure.Has(err, code) || !strings.Contains(err.Error(), phrase) || failure.From(err).Advice == "" {
		t.Errorf("want %s with %q and advice, got %#v", code, phrase, err)
	}
}

func TestTheKubeconfigIsFoundWhereTheKubeletHasIt(t *testing.T) {
	file := kubeconfig(nowhere, "token: t")
	outside := disk{"/k": file}.config(t).Path("/k")
	for name, c := range map[string]struct {
		disk        disk
		given, want string
	}{
		"AKS":                   {disk{aks: file}, "", aks},
		"kubeadm":               {disk{kubeadm: file}, "", kubeadm},
		"the unit's":            {disk{aks: file, "/flag": file, unitPath: starting("--kubeconfig /flag")}, "", "/flag"},
		"given":                 {disk{aks: file, "/given": file}, "/given", "/given"},
		"given outside of root": {disk{aks: file}, outside, outside},
	} {
		config := c.disk.config(t)
		config.Settings.Kubeconfig = c.given
		if c.want != outside {
			c.want = config.Path(c.want)
		}
		if s, err := config.open(); err != nil || s.holder.origin != c.want {
			t.Errorf("%s: want %s, got %+v, %v", name, c.want, s, err)
		}
	}
}

// planted is a machine on which anyone could have made any kubeconfig.
type planted struct{ host.KubeletSetup }

func (planted) CheckKubeconfig(string) error { return errors.New("anyone could have made it") }

func TestAKubeconfigThatAnyoneCouldHavePlantedIsUsedOnlyIfItIsNamed(t *testing.T) {
	config := disk{aks: kubeconfig(nowhere, "token: t")}.config(t)
	config.Kubelet = planted{config.Kubelet}
	_, err := config.open()
	if wantFailure(t, err, failure.KubernetesUnavailable, aks+" is not used: anyone"); New(config).HasKubelet() {
		t.Error("the machine counts as a node")
	}
	config.Settings.Kubeconfig = aks
	if _, err := config.open(); err != nil {
		t.Error(err)
	}
}

// usualPlace is a machine whose kubelet keeps its kubeconfig at this path, and is told so by its flag.
type usualPlace string

func (p usualPlace) Kubeconfigs() []string      { return []string{string(p)} }
func (usualPlace) CheckKubeconfig(string) error { return nil }
func (p usualPlace) KubeletCommand() []string   { return []string{"kubelet", "--kubeconfig", string(p)} }

// The simulator relies on this to stay away from the cluster of the machine that it runs on.
func TestAKubeconfigThatNoSettingNamesIsFoundOnlyUnderTheRoot(t *testing.T) {
	file := kubeconfig(nowhere, "token: t")
	outside := disk{aks: file}.config(t).Path(aks)
	for want, inside := range map[bool]disk{false: {}, true: {outside: file}} {
		config := inside.config(t)
		config.Kubelet = usualPlace(outside)
		if _, err := config.open(); New(config).HasKubelet() != want || IsAbsent(err) == want {
			t.Errorf("with a kubeconfig under the root (%t), opening gives %v", want, err)
		}
	}
}

func BenchmarkFindingThatAMachineIsNoNode(b *testing.B) {
	machine := native.Machine(host.Env{"AFTERBOOT_ROOT=" + b.TempDir()})
	n := New(Config{Path: machine.Path, Kubelet: machine})
	for b.Loop() {
		if n.HasKubelet() {
			b.Fatal("it has a kubeconfig")
		}
	}
}

func TestTheNodeHasTheNameThatTheKubeletGoesBy(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	byToken, byCertificate := kubeconfig(nowhere, "token: t"), kubeconfig(nowhere, "client-certificate: pki/c.pem, client-key: pki/c.pem")
	certificate := filepath.Join(filepath.Dir(aks), "pki", "c.pem")
	override := starting("--hostname-override=Flag")
	for name, c := range map[string]struct {
		disk        disk
		given, want string
	}{
		"given":                  {disk{aks: byCertificate, certificate: certificateAndKey(t, "system:node:cert")}, "given", "given"},
		"the certificate's":      {disk{aks: byCertificate, certificate: certificateAndKey(t, "system:node:cert"), unitPath: override}, "", "cert"},
		"a shared certificate":   {disk{aks: byCertificate, certificate: certificateAndKey(t, "nodeclient"), unitPath: override}, "", "flag"},
		"the host's":             {disk{aks: byToken}, "", strings.ToLower(host)},
		"the host's, by systemd": {disk{aks: byToken, unitPath: starting("--hostname-override=%H")}, "", strings.ToLower(host)},
	} {
		config := c.disk.config(t)
		config.Settings.NodeName = c.given
		if s, err := config.open(); err != nil || s.name != c.want {
			t.Errorf("%s: want %s, got %+v, %v", name, c.want, s, err)
		}
	}
}

func TestAKubeconfigThatIsNotCompleteIsWaitedFor(t *testing.T) {
	pair := native.Pick("/c.pem", `C:\c.pem`)
	files := fmt.Sprintf("client-certificate: '%s', client-key: '%[1]s'", pair)
	for name, c := range map[string]struct {
		disk      disk
		phrase    string
		removable bool
	}{
		"none":                    {disk{}, "no kubeconfig yet at " + native.Pick(aks+" or "+kubeadm, kubeadm+" or "), true},
		"no certificate":          {disk{aks: kubeconfig(nowhere, files)}, pair + ", which is not there yet", true},
		"half of the certificate": {disk{aks: kubeconfig(nowhere, files), pair: "-----BEGIN"}, "not a kubeconfig", false},
		"empty":                   {disk{aks: ""}, "not a kubeconfig", false},
		"half-written":            {disk{aks: kubeconfig(nowhere, "")[:40]}, "not a kubeconfig", false},
		"a folder":                {disk{aks + "/file": ""}, "cannot read", false},
	} {
		t.Run(name, func(t *testing.T) {
			n := New(c.disk.config(t))
			_, err := n.Hold(t.Context())
			wantFailure(t, err, failure.KubernetesUnavailable, c.phrase)
			if err := n.Remove(t.Context(), Shared{}); (err == nil) != c.removable {
				t.Errorf("Remove gave %v", err)
			}
		})
	}
}

func TestASecretMayBePlainOrBase64(t *testing.T) {
	plain := kubeconfig(nowhere, "token: t")
	encoded := base64.StdEncoding.EncodeToString([]byte(plain))
	for _, text := range []string{plain, encoded, encoded[:76] + "\n" + encoded[76:] + "\n"} {
		config := disk{}.config(t)
		config.Settings.KubeconfigSecret, config.Credential = "SECOND", text
		if s, err := config.open(); err != nil || s.holder.server.Host != "127.0.0.1:1" {
			t.Errorf("%q gave %+v, %v", text, s, err)
		}
	}
}

func TestASecretThatIsNoKubeconfigIsRefusedAndNeverQuoted(t *testing.T) {
	const canary = "canary"
	for _, text := range []string{
		" ", canary, "{" + canary, "kind: " + canary, "current-context: " + canary, "users: " + canary,
		base64.StdEncoding.EncodeToString([]byte(canary)),
		kubeconfig("", "token: "+canary),
		kubeconfig("server: '://"+canary+"'", ""),
		kubeconfig(nowhere+", proxy-url: "+canary, ""),
		kubeconfig(nowhere, "auth-provider: {name: "+canary+"}"),
		kubeconfig(nowhere, "client-certificate-data: "+canary+"AA, client-key-data: "+canary+"AA"),
	} {
		config := disk{}.config(t)
		config.Settings.KubeconfigSecret, config.Credential = "SECOND", text
		_, err := New(config).Hold(t.Context())
		if wantFailure(t, err, failure.HoldFailed, `the secret "SECOND" is not a kubeconfig`); strings.Contains(fmt.Sprint(err), canary) {
			t.Errorf("%q is quoted: %v", text, err)
		}
	}
}
