package registry

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/afterboot/afterboot/internal/trust"
)

func TestAContainerImageHoldsNoFiles(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for _, c := range []struct {
		config types.MediaType
		title  string
		files  int
	}{
		{types.OCIConfigJSON, "", 0},
		{types.DockerConfigJSON, "", 0},
		{types.OCIConfigJSON, "job.sh", 1},
		{"application/vnd.oci.empty.v1+json", "", 1},
	} {
		content := fmt.Appendf(nil, `{"config": {"mediaType": %q, "digest": %q}, "layers": [{"digest": %[2]q, "annotations": {%q: %q}}]}`,
			c.config, digest, titleAnnotation, c.title)
		if files, err := filesOf(trust.Image{}, Document{Content: content}); len(files) != c.files || err != nil {
			t.Errorf("%+v: got %v, %v", c, files, err)
		}
	}
}
