//go:build integration

package early

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// bundleByDotNet has a second key, and Windows' attributes on both keys and on the certificate.
const bundleByDotNet = `
	using namespace System.Security.Cryptography
	$certificate = [X509Certificates.X509Certificate2]::CreateFromPemFile("$PWD/tenant.crt", "$PWD/tenant.prv")
	$protection = [PbeParameters]::new("TripleDes3KeyPkcs12", [HashAlgorithmName]::SHA1, 2000)
	$keys = [Pkcs.Pkcs12SafeContents]::new()
	foreach ($key in [RSA]::Create(2048), $certificate.PrivateKey) {
		$keys.AddShroudedKey($key, "", $protection).Attributes.Add([AsnEncodedData]::new("1.3.6.1.4.1.311.17.2", [byte[]](5, 0)))
	}
	$certificates = [Pkcs.Pkcs12SafeContents]::new()
	$certificates.AddCertificate($certificate).Attributes.Add([AsnEncodedData]::new("1.3.6.1.4.1.311.17.3.92", [byte[]](4, 1, 0)))
	$bundle = [Pkcs.Pkcs12Builder]::new()
	$bundle.AddSafeContentsUnencrypted($keys)
	$bundle.AddSafeContentsEncrypted($certificates, "", $protection)
	$bundle.SealWithMac("", [HashAlgorithmName]::SHA1, 2000)
	[IO.File]::WriteAllBytes($env:OUT, $bundle.Encode())`

func TestEarlyStartOpensABundleWithWindowsAttributes(t *testing.T) {
	t.Parallel()
	const export = `openssl pkcs12 -export -LMK -in tenant.crt -inkey tenant.prv -passout pass: -out "$OUT"`
	for name, script := range map[string]func(*testing.T) string{
		"AES":      func(*testing.T) string { return export },
		"3DES":     func(*testing.T) string { return export + " -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1" },
		"two keys": func(t *testing.T) string { return bed.PowerShell(t, "./bundle.ps1") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newEarlyVM(t)
			dir := t.TempDir()
			bed.Must(t, v.Platform.Tenant.WriteFiles(dir))
			bed.Must(t, os.WriteFile(filepath.Join(dir, "bundle.ps1"), []byte(bundleByDotNet), 0o644))
			v.Platform.SetBundle(bed.Pack(t, dir, "mv *.crt tenant.crt; mv *.prv tenant.prv; "+script(t)))
			v.Send(bed.Marking("ran"))
			v.earlyToItsEnd()
			v.WantMarks("ran")
		})
	}
}
