//go:build integration

package bed

import (
	"os"
	"path/filepath"
	"testing"
)

// ImageExample returns a file of examples/image.
func ImageExample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Checkout(t), "examples", "image", name))
	Must(t, err)
	return string(text)
}

// ExampleClientID is the user-assigned identity that the jobs name.
const ExampleClientID = "31b403aa-c364-4240-a7ff-d85fb6cd7232"
