package redact_test

import (
	"slices"
	"testing"

	"github.com/afterboot/afterboot/internal/redact"
)

func TestCredentialsAreFoundInAScript(t *testing.T) {
	for script, wanted := range map[string][]string{
		`tool --password Xk3&ab12cd34ef`:                          {"Xk3&ab12cd34ef", "Xk3", "ab12cd34ef"},
		`tool --verbose --token=opensesame; echo`:                 {"opensesame"},
		"tool --force --client-secret \\\n  'two words'":          {"two words"},
		`export DB_PASS="say \"when\""`:                           {`say "when"`},
		`PGPASSWORD=Pa$$word psql`:                                {"Pa$$word", "word"},
		`PIN='$ecret'`:                                            {"$ecret"},
		`connect(host="db", password='tiger', port=1)`:            {"tiger"},
		`{"apiKey": "tiger","user":"me"}`:                         {"tiger"},
		`cs="Server=db;Password=tiger;Encrypt=true"`:              {"tiger"},
		`curl -fsu deploy:tiger https://host/`:                    {"tiger"},
		`curl -u 'deploy:two words' https://host/`:                {"two words"},
		`curl -H "Authorization: Bearer tiger" https://host/`:     {"tiger"},
		`git clone https://me:tiger@host/repo`:                    {"tiger"},
		`curl "https://host/hook?a=1&code=Ab12Cd34Ef56"`:          {"Ab12Cd34Ef56"},
		`curl "https://host/hook?token=tiger&a=1"`:                {"tiger"},
		`DB_PASSWORD="${DB_PASSWORD:-Hunter!two}"`:                {"Hunter!two"},
		`TOKEN=${1:-abcdef.ghijkl}; a ${PASSWORD:=tiger}`:         {"abcdef.ghijkl", "tiger"},
		`git clone https://ghp_abcDEF123456@host/repo`:            {"ghp_abcDEF123456"},
		`git clone https://abcDEF123456:x-oauth-basic@host/a`:     {"abcDEF123456"},
		`./join.sh 'Ab3.x/Yz9_Qw7Lm2' 'Xk3,ab12=cd34'`:            {"Ab3.x/Yz9_Qw7Lm2", "Xk3,ab12=cd34"},
		"cat >conf <<E\npassword: tiger\nE":                       {"tiger"},
		`$p = ConvertTo-SecureString 'tiger' -AsPlainText -Force`: {"tiger"},
		`$p = 'tiger' | ConvertTo-SecureString -AsPlainText`:      {"tiger"},
		`$AdminPassword = "tiger"`:                                {"tiger"},
		`net user deploy tiger /add`:                              {"tiger"},
		`mysql -uroot -ptiger`:                                    {"tiger"},
		`docker login -u me -p tiger host`:                        {"tiger"},
		`echo tiger | docker login -u me --password-stdin`:        {"tiger"},
		`echo 'me:tiger' | chpasswd`:                              {"tiger"},
		`openssl pkcs12 -passin pass:tiger`:                       {"tiger"},
		`./join.sh Winter2024! correcthorse42`:                    {"Winter2024!", "correcthorse42"},
		`./join.sh wJal7UtnFEMI/K7MDENG/bPxRf`:                    {"wJal7UtnFEMI/K7MDENG/bPxRf"},
		`./join.sh /9j4AAQSkZ+Rg0BAQ==`:                           {"/9j4AAQSkZ+Rg0BAQ"},
		`./join.sh 3f2504e0-4f89-11d3-9a0c-0305e82c3301`:          {"3f2504e0-4f89-11d3-9a0c-0305e82c3301"},
		`./join.sh abcdef.0123456789abcdef Qz8Q~a1.b2_c3/d4.E5f`:  {"abcdef.0123456789abcdef"},
	} {
		found := redact.CredentialsIn(script)
		for _, want := range wanted {
			if !slices.Contains(found, want) {
				t.Errorf("%s: %q is not among %q", script, want, found)
			}
		}
	}
}

func TestOrdinaryWordsOfAScriptAreNoCredentials(t *testing.T) {
	for _, script := range []string{
		`apt-get install -y python3-pip nvidia-driver-535 libssl1.1 && sha256sum x 2>/dev/null`,
		`mkdir -p /opt/App2024/bin; ssh -p 2222 host; docker run -u 1000:1000 -p 8080:80 image`,
		`curl -o Setup2024v2.sh https://host01.example.com/Releases/v1.2.3/Setup2024v2.sh; sh scripts/stage2/go`,
		`tool --password "$PASSWORD" --token ${TOKEN} --secret $(cat file) --api-key=$KEY_2024_PROD`,
		`tool --password-file creds --key /etc/ssl/host.key --token-url https://host/token --password-stdin --quiet`,
		`az login --identity && mkdir -p app; echo 'Error: token: not found' 'Basic setup done'`,
		`git clone ssh://git@host/repo; mount -o "vers=4,port=2049" a b; echo ${PORT:-8080} ${TOKEN:-$OTHER}`,
		`USE_TOKEN=true; echo "PasswordAuthentication no"; uname -m | grep x86_64`,
	} {
		if found := redact.CredentialsIn(script); len(found) > 0 {
			t.Errorf("%s: found %q", script, found)
		}
	}
}
