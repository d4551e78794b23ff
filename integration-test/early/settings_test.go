//go:build integration

package early

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/waagent"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
	"github.com/afterboot/afterboot/internal/azure/goalstate"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/sim"
)

// manyNumbers returns a list of floats of every size, in several spellings.
func manyNumbers() string {
	random := rand.New(rand.NewPCG(1, 2))
	var numbers []string
	for range 1000 {
		ordinary := random.NormFloat64() * math.Pow10(random.IntN(50)-25)
		extreme := math.Float64frombits(random.Uint64N(math.Float64bits(math.MaxFloat64) / 2))
		numbers = append(numbers, fmt.Sprintf("%.*f,%.*E,%.20g,%g", random.IntN(20), ordinary, random.IntN(20), ordinary, extreme, 1/(extreme+1e-300)))
	}
	return "[" + strings.Join(numbers, ",") + "]"
}

// If these differed, `enable` would take an early run's settings for new ones, and repeat steps.
func TestEarlySettingsEqualThoseThatTheAgentWrites(t *testing.T) {
	t.Parallel()
	for channel, plugin := range map[string]string{"ExtensionsConfig": "", "vmSettings": wireserver.CurrentPlugin} {
		t.Run(channel, func(t *testing.T) {
			t.Parallel()
			v := waagent.NewVM(t)
			v.Platform.SetPlugin(plugin)
			client := goalstate.New(sim.ExtensionName, host.Env(v.Platform.Environ()).Get)
			protected, err := v.Platform.Tenant.Seal([]byte(`{"n": 1.10, "n": 1e3}`)) // which the agent never parses
			bed.Must(t, err)

			for _, public := range []string{
				`{"n": [1.10, 1e3, 1E+3, 1.0, 0.0, -0.0, -0, -0e0, 0.0001, 0.00001, 1e15, 1e16, 9999999999999999.0, 1e22, 1e23,
					5e-324, 1e-999, 1.7976931348623157e308, 0.1000000000000000055, 123456789012345678901234567890]}`,
				`{"n": ` + manyNumbers() + `}`,
				`{"b": 1, "a": {"x": 1, "x": [2]}, "b": 2, "B": 3, "\u0061": {"y": null, "y": true}, "": {}}`,
				`{"s": "\/ \u00e9 é 😀 \ud83d\ude00 <&>' \u2028 \u0000 \u007f \b\f\n\r\t \"\\ ]]> \ufeff"}`,
				`{"lone": ["\ud800", "\udc00x", "\ud800\u0041", "\ud800\ud83d\ude00"]}`,
				`"{\"steps\": 1.10}"`, `""`, `null`, `{}`, `[]`, `1.50`, `false`,
			} {
				v.Goal.Sequence++
				v.Goal.Settings = fmt.Appendf(nil, `{"runtimeSettings": [{"handlerSettings": {"publicSettings": %s,
					"protectedSettings": %q, "protectedSettingsCertThumbprint": %q}}]}`,
					public, base64.StdEncoding.EncodeToString(protected), v.Platform.Tenant.Thumbprint())
				if plugin == "" {
					v.Platform.Set(v.Goal)
				} else {
					v.Platform.SetFastTrack(v.Goal)
				}
				goal, err := client.Fetch(t.Context())
				bed.Must(t, err)
				early, err := goal.Sections.JSON()
				bed.Must(t, err)

				v.Platform.Set(v.Goal)
				v.Agent.Poll()
				written := v.WrittenSettings()
				if goal.Sequence != v.Goal.Sequence || !bytes.Equal(early.Public, written.Public) || !bytes.Equal(early.Protected, written.Protected) {
					t.Errorf("%.200s gives number %d with\n%.2000s, but the agent's %d has\n%.2000s", public, goal.Sequence, early, v.Goal.Sequence, written)
				}
			}
		})
	}
}
