package redact_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/redact"
)

// FuzzWriter takes two secrets and then the output, with | between them. No secret may be left, whether
// it was in the output or is put there, and how the stream is cut may change nothing.
func FuzzWriter(f *testing.F) {
	mutate.Add(f, 400, "hunter2|hunter2000|a hunter20 hunter2000 hun", "it's \"$x\"\nsecond line|abab|ababab it'\\''s second line", "é|s|?sig=0123456789abcdef%3D&sig=short",
		"Zq|7K|0010: 5a 71 37 4b"+strings.Repeat("   ", 12)+" Zq7K\n0020: GET /")
	f.Fuzz(func(t *testing.T, data []byte) {
		parts := append(strings.SplitN(string(data), "|", 3), "", "")
		secrets, text := parts[:2], parts[2]+parts[0]+parts[2]+parts[1]
		r := redact.New(secrets[0]).With(secrets[1])
		whole := r.String(text)
		for _, size := range []int{1, 7} {
			var streamed strings.Builder
			w := r.Writer(&streamed)
			for piece := range slices.Chunk([]byte(text), size) {
				_, _ = w.Write(piece)
			}
			if err := w.Close(); err != nil || streamed.String() != whole {
				t.Errorf("in pieces of %d, %q (%v); whole, %q", size, streamed.String(), err, whole)
			}
		}
		for kept := range strings.SplitSeq(whole, redact.Mark) {
			for _, secret := range secrets {
				if secret = strings.TrimSpace(secret); secret != "" && strings.Contains(kept, secret) {
					t.Errorf("%q is in %q", secret, whole)
				}
			}
			if !strings.Contains(text, kept) {
				t.Errorf("%q is not in the output", kept)
			}
		}
	})
}

func BenchmarkSecrets(b *testing.B) {
	output := bytes.Repeat([]byte("Setting up libexample1:amd64 (2.4.1-0ubuntu3) ...\n"), 1300)
	for _, count := range []int{1, 10, 100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			random, secrets := rand.New(rand.NewPCG(1, 1)), make([]string, count)
			for i := range secrets {
				secrets[i] = fmt.Sprintf("%x%x", random.Uint64(), random.Uint64())
			}
			w := redact.New(secrets...).Writer(io.Discard)
			b.SetBytes(int64(len(output)))
			for b.Loop() {
				_, _ = w.Write(output)
			}
		})
	}
}
