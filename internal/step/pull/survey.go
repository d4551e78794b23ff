package pull

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/step/pull/extract"
)

// survey finds what is to be extracted from an item's layers.
func (a *Action) survey(ctx context.Context, item *item, dir string) (err error) {
	var layers []string
	for _, layer := range item.image.Layers {
		layers = append(layers, fetch.LayerPath(dir, layer.Digest.Hex))
	}
	layout, checkPath := extract.Plain, "Check the path, which is case-sensitive."
	if item.image.IsForWindows() {
		layout, checkPath = extract.Windows, "Give the path as a container sees it."
	}
	if item.layers, err = extract.Open(ctx, layers, layout); err != nil {
		return cannotExtract(ctx, item.name.String(), err)
	}
	item.selections = nil
	for _, from := range item.sources() {
		to := a.Path(item.Extract[from])
		if strings.HasSuffix(item.Extract[from], "/") {
			to += "/" // Path may clean it away
		}
		selection, err := item.layers.Select(ctx, from, to)
		if errors.Is(err, extract.ErrAbsent) {
			return failure.New(failure.ExtractFailed, checkPath+" A link must lead to something within the image.",
				"%s has no file or folder %s", item.name, from)
		} else if err != nil {
			return cannotExtract(ctx, item.name.String(), err)
		}
		item.selections = append(item.selections, selection)
	}
	return nil
}

// stage first looks at the links on the way to each destination on Windows, where any user can make one in a drive's root.
func (a *Action) stage(ctx context.Context, batch *extract.Batch, item *item) error {
	if runtime.GOOS == "windows" {
		for _, selection := range item.selections {
			if err := a.checkWayTo(selection.Folder()); err != nil {
				return err
			}
		}
	}
	return batch.Stage(ctx, item.layers, item.selections)
}

func (a *Action) checkWayTo(folder string) error {
	found, err := a.Inspect(filepath.Join(folder, host.TemporaryName("")))
	if why, ok := errors.AsType[*failure.Error](err); ok {
		return failure.New(failure.ExtractFailed, why.Advice, "%s", why)
	}
	if found.Type == host.PlainFile {
		found.Content.Close()
	}
	return err
}

func cannotExtract(ctx context.Context, source string, err error) error {
	code, advice := failure.ExtractFailed, "Check that the destination is on a disk that is writable and has room."
	if ctx.Err() != nil {
		return ctx.Err()
	} else if conflict, ok := errors.AsType[*failure.Error](err); ok {
		return failure.New(conflict.Code, conflict.Advice, "cannot extract from %s: %s", source, conflict)
	} else if errors.Is(err, extract.ErrDamaged) {
		code, advice = failure.ImageInvalid, "Build and push the image again, and deploy again."
	} else if errors.Is(err, extract.ErrTooLarge) {
		code, advice = failure.ImageInvalid, "Put the files in a smaller image, or load this one and copy them out in a run step."
	}
	return failure.New(code, advice, "cannot extract from %s: %v", source, err)
}
