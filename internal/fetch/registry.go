package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings"
)

// Registry reads from container registries. Each method is one try, whose error is a *retry.Obstacle or else final.
type Registry interface {
	// Files lists the layers of an artifact.
	Files(ctx context.Context, artifact trust.Image) ([]Layer, error)
	// Blob asks for a layer, or for a range of its bytes. The answer is 200 or 206, and is not verified.
	Blob(ctx context.Context, image trust.Image, sha256, byteRange string) (*http.Response, error)
}

// Layer is a part of an image, or one file of an artifact. It is stored as JSON.
type Layer struct {
	Title  string `json:"title,omitempty"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// Folder says that it is an archive of a folder that was pushed as such.
	Folder bool `json:"folder,omitempty"`
	// Foreign is where its image says that it is, if the registry lacks it. Older Windows base images say so.
	Foreign string `json:"-"`
}

// LayerPath returns where EnsureLayers puts a layer.
func LayerPath(dir, sha256 string) string { return filepath.Join(dir, contentName(sha256)) }

// EnsureLayers makes dir hold an image's layers, verified. That folder is a cache of its own, which the caller prunes.
func (f *Fetcher) EnsureLayers(ctx context.Context, image trust.Image, layers []Layer, dir string, report func(Progress)) error {
	config := f.config
	config.CacheDir = dir
	own := New(config)
	before := make([]int64, len(layers)+1) // for each layer, the size of those before it
	for i, layer := range layers {
		before[i+1] = before[i] + layer.Size
	}
	return asIfInTurn(ctx, len(layers), report, func(ctx context.Context, i int, report func(Progress)) error {
		layer := layers[i]
		from := func(uri string) error {
			file := settings.File{URI: uri, Name: "the layer sha256:" + layer.SHA256, SHA256: layer.SHA256}
			t, err := own.newTransfer(file, func(p Progress) {
				report(Progress{Name: image.String(), Done: before[i] + p.Done, Total: before[len(layers)], Obstacle: p.Obstacle})
			})
			if err != nil {
				return err
			}
			t.rank = i
			t.limit = layer.Size
			t.isOfImage = true
			return own.ensure(ctx, t, layer.SHA256)
		}
		err := from("oci://" + image.String())
		if failure.Has(err, failure.ImageInvalid) && strings.HasPrefix(layer.Foreign, "https://") {
			return explainForeign(image, from(layer.Foreign))
		}
		return err
	})
}

func explainForeign(image trust.Image, err error) error {
	why, ok := errors.AsType[*failure.Error](err)
	if !ok {
		return err
	}
	advice := "Push the image together with its foreign layers, or build it on a newer base image."
	if why.Code == failure.UntrustedSource {
		advice = "Add that location to trustedSources. Or push the image together with its foreign layers."
	}
	return retry.Reworded(err, failure.New(why.Code, advice, "cannot pull %s, which keeps a layer outside its registry: %s", image, why))
}

func (f *Fetcher) layerSource(image trust.Image, sha256 string) source {
	return func(ctx context.Context, r request) (*stream, error) {
		resp, err := f.config.Registry.Blob(ctx, image, sha256, r.byteRange()) //nolint:bodyclose // the stream has it
		if err != nil {
			return nil, err
		}
		s := streamOf(resp, r)
		s.ranges = s.total > 0 // registries serve them, whether or not they say so
		s.etag = sha256        // a digest is the strongest of ETags
		return s, nil
	}
}

// Expand returns the files that an entry stands for, which is what the other methods take: for a URL
// that is the entry, and for an artifact its layers, named and pinned. Recheck is as for Digest.
func (f *Fetcher) Expand(ctx context.Context, file settings.File, recheck bool, report func(Progress)) ([]settings.File, error) {
	if _, ok := file.Artifact(); !ok {
		return []settings.File{file}, nil
	}
	artifact, err := f.artifactOf(file)
	if err != nil {
		return nil, err
	}
	asked := f.stampNow()
	known := f.cache.listing(file)
	if !recheck || artifact.Digest != "" || file.SHA256 != "" || within(known.Update, asked.update) {
		if files, err := pick(f.config.Settings.OS(), file, artifact, known.Layers); err == nil {
			return files, nil
		}
	}
	var layers []Layer
	err = Persist(ctx, retry.Loop{Once: f.config.ReadOnly, Pause: f.pause}, artifact.String(), report, func() (err error) {
		layers, err = f.config.Registry.Files(ctx, artifact)
		return err
	})
	if err != nil {
		return nil, err
	}
	files, err := pick(f.config.Settings.OS(), file, artifact, layers)
	isKnown := asked.update == known.Update && slices.Equal(layers, known.Layers)
	if err != nil || isKnown || f.config.ReadOnly {
		return files, err
	}
	if err := f.remember(listingName(file), version{Layers: layers}, asked); err != nil {
		return nil, fmt.Errorf("cannot store the list of files in %s: %w", file.URI, err)
	}
	return files, nil
}

func (f *Fetcher) artifactOf(file settings.File) (trust.Image, error) {
	name, _ := file.Artifact()
	artifact, err := trust.ParseImage(name)
	if err != nil {
		return artifact, failure.New(failure.SettingsInvalid, "Correct the file's URL.", "what follows oci:// %v", err)
	}
	return artifact, f.config.Settings.Trust().CheckImage(artifact)
}

// pick turns the layers that an entry asks for into files.
func pick(os settings.OS, entry settings.File, artifact trust.Image, layers []Layer) ([]settings.File, error) {
	chosen, err := choose(entry, artifact, layers)
	if err != nil {
		return nil, err
	}
	var files []settings.File
	spellings := map[string]string{}
	for _, layer := range chosen {
		name := cmp.Or(entry.Name, layer.Title, path.Base(artifact.Repository))
		if name = path.Clean(name); !fs.ValidPath(name) || !os.AllowsNamesIn(name) || name == "." && !layer.Folder {
			return nil, failure.New(failure.ImageInvalid, "Push it from its own folder with relative paths, or give the entry a name.",
				"%s has a file titled %.200q, which is not a path inside the step's folder", artifact, layer.Title)
		}
		if other, isTaken := spellings[os.Fold(name)]; isTaken && other != name {
			return nil, failure.New(failure.ImageInvalid, "Push one of them under another name, or pick one with the entry's name.",
				"%s has files titled %.200q and %.200q, which are one file on Windows", artifact, other, name)
		}
		spellings[os.Fold(name)] = name
		files = append(files, settings.File{URI: entry.URI, Name: name, SHA256: layer.SHA256, Extract: entry.Extract || layer.Folder})
	}
	return files, nil
}

func choose(entry settings.File, artifact trust.Image, layers []Layer) ([]Layer, error) {
	only := func(layers []Layer, wanted func(Layer) bool) []Layer {
		return slices.DeleteFunc(slices.Clone(layers), func(l Layer) bool { return !wanted(l) })
	}
	if len(layers) > 1 {
		layers = only(layers, func(l Layer) bool { return l.Title != "" }) // as ORAS does
	}
	if len(layers) == 0 {
		return nil, failure.New(failure.ImageInvalid, "Push the files with ORAS. A container image goes in a pull step.", "%s holds no files", artifact)
	}
	if all := layers; len(all) > 1 && entry.Name != "" {
		if layers = only(all, func(l Layer) bool { return l.Title == entry.Name }); len(layers) == 0 {
			layers = only(all, func(l Layer) bool { return path.Base(l.Title) == entry.Name })
		}
		if len(layers) != 1 {
			return nil, failure.New(failure.FileNotFound, "Name one of them, or leave name out to get them all.",
				"%s has %d files named %q; it holds %s", artifact, len(layers), entry.Name, titles(all))
		}
	}
	if entry.SHA256 == "" {
		return layers, nil
	}
	if at := slices.IndexFunc(layers, func(l Layer) bool { return l.SHA256 == entry.SHA256 }); at >= 0 {
		return layers[at : at+1], nil
	}
	return nil, failure.New(failure.HashMismatch, "If the file was meant to change, update sha256. If not, find out who changed it.",
		"%s has a file with the SHA-256 %s, but the settings say %s", artifact, layers[0].SHA256, entry.SHA256)
}

func titles(layers []Layer) string {
	var quoted []string
	for _, layer := range layers {
		quoted = append(quoted, fmt.Sprintf("%q", layer.Title))
	}
	return fmt.Sprintf("%.500s", strings.Join(quoted, ", "))
}

// listingName keeps a pinned entry's listing apart, so that a tag which moves for other entries leaves it alone.
func listingName(entry settings.File) string {
	return listingPrefix + indexName(entry.URI) + entry.SHA256
}

// listing is what an artifact held when it was last looked at. It is zero if that is not known.
func (c *cache) listing(entry settings.File) version {
	known := durable.ReadJSON[version](c.path(listingName(entry)))
	if slices.ContainsFunc(known.Layers, func(l Layer) bool { return !isDigest(l.SHA256) }) {
		return version{}
	}
	return known
}
