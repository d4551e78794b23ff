package manifest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image returns the DaemonSet's image for every architecture, as an archive of an OCI layout whose one tag is the version.
// It holds nothing but the binary, which it takes from a release folder.
func (e Extension) Image(release fs.FS) ([]byte, error) {
	files := layout{"oci-layout": []byte(`{"imageLayoutVersion":"1.0.0"}`)}
	var images []v1.Descriptor
	for _, arch := range slices.Compact(slices.Sorted(slices.Values(e.Arches))) {
		binary, err := fs.ReadFile(release, "afterboot-linux-"+arch)
		if err != nil {
			return nil, err
		}
		image, err := files.addImage(arch, binary)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	tagged := files.add(types.OCIImageIndex, indexOf(images...))
	tagged.Annotations = map[string]string{"org.opencontainers.image.ref.name": strings.ReplaceAll(e.Version, "+", "_")} // no tag has a plus
	files["index.json"] = indexOf(tagged)
	return tarOf(files, 0o644)
}

// layout has the files of an OCI layout by their paths.
type layout map[string][]byte

func (l layout) add(mediaType types.MediaType, content []byte) v1.Descriptor {
	digest := digestOf(content)
	l["blobs/sha256/"+digest.Hex] = content
	return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: int64(len(content))}
}

func (l layout) addImage(arch string, binary []byte) (v1.Descriptor, error) {
	layer, err := tarOf(map[string][]byte{"afterboot": binary}, 0o755)
	if err != nil {
		return v1.Descriptor{}, err
	}
	compressed, err := gzipped(layer)
	if err != nil {
		return v1.Descriptor{}, err
	}
	config := v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: builtAt},
		Config: v1.Config{Entrypoint: []string{"/afterboot"}},
		RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{digestOf(layer)}},
	}
	image := l.add(types.OCIManifestSchema1, toJSON(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1,
		Config: l.add(types.OCIConfigJSON, toJSON(config)),
		Layers: []v1.Descriptor{l.add(types.OCILayer, compressed)},
	}))
	image.Platform = config.Platform()
	return image, nil
}

func indexOf(manifests ...v1.Descriptor) []byte {
	return toJSON(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: manifests})
}

func digestOf(content []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(content))}
}

// toJSON cannot fail for these types.
func toJSON[T v1.ConfigFile | v1.Manifest | v1.IndexManifest](document T) []byte {
	text, _ := json.Marshal(&document)
	return text
}
