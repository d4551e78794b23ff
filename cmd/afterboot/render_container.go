package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/settings"
)

// containerFlags have `render` lay files out for a container that keeps them under their hashes.
type containerFlags struct{ url, out string }

func (f *containerFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.url, "container", "", "move the --blobs files of the container at this `URL` to sha256/HASH/NAME")
	command.Flags().StringVar(&f.out, "container-out", "", "write the moved files to `DIR`, for upload to the top of that container")
}

func (f containerFlags) check(blobs string) error {
	used := f.url != "" || f.out != ""
	complete := f.url != "" && f.out != "" && blobs != ""
	if used && !complete {
		return errors.New("--container, --container-out and --blobs go together")
	}
	return nil
}

func (f containerFlags) render(sections settings.Sections, options settings.RenderOptions) (settings.Rendered, error) {
	if f.url == "" {
		return settings.Render(sections, options)
	}
	return settings.RenderFor(settings.Container{URL: f.url, Add: f.write}, sections, options)
}

func (f containerFlags) write(path string, content io.Reader) error {
	path = filepath.Join(f.out, filepath.FromSlash(path))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
