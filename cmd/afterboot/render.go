package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/atomicwriter"
	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/blobdir"
	"github.com/afterboot/afterboot/settings"
)

// standardOutput stands for it in place of a file's name.
const standardOutput = "-"

type renderFlags struct {
	blobs, format, out, protectedOut string
	container, containerOut          string
	noSecrets                        bool
}

func (a *cli) renderCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "render FILE",
		Short: "Turn settings and their local files into JSON for Azure",
		Long: `Check settings and print the public section as JSON, with each include and each {file: PATH}
in its place. The protected section goes only where --protected-out says.
FILE may also be a list of steps for stepsFrom.`,
		Example: `  afterboot render settings.yaml > settings.json
  afterboot render settings.yaml --blobs hooks --out settings.json \
    --protected protected.yaml --protected-out protected.json`,
		Args: cobra.ExactArgs(1),
	}
	var f renderFlags
	flags := a.withTarget(a.withProtected(command), "linux").Flags()
	flags.SortFlags = false
	flags.StringVar(&f.blobs, "blobs", "", "fill in each file's sha256 from its copy in `DIR`")
	flags.StringVar(&f.format, "format", settings.FormatJSON, "the `FORM`: json; arm, to paste into a template; strings, for Cluster API; or application, for a VM Application")
	flags.StringVarP(&f.out, "out", "o", standardOutput, "write the public section to `FILE`")
	flags.StringVar(&f.protectedOut, "protected-out", "", "write the protected section to `FILE`, for its owner alone; - is standard output")
	flags.BoolVar(&f.noSecrets, "no-secrets", false, "refuse a secret that is not a Key Vault reference, for files that go into storage")
	flags.StringVar(&f.container, "container", "", "move the --blobs files of the container at this `URL` to sha256/HASH/NAME")
	flags.StringVar(&f.containerOut, "container-out", "", "write the moved files to `DIR`, for upload to the top of that container")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if err := f.check(args[0], a.protected); err != nil {
			fmt.Fprintln(a.stderr, "afterboot:", err)
			return exitUsage
		}
		return a.render(cmd.Context(), args[0], f)
	}
	return command
}

func (a *cli) render(ctx context.Context, file string, f renderFlags) error {
	options := settings.RenderOptions{Format: f.format, NoSecrets: f.noSecrets, Container: f.container, Upload: f.addToContainer}
	if f.blobs != "" {
		options.Blobs = blobdir.Folder(f.blobs)
	}
	sections, err := a.readSections(ctx, file, a.target.OS)
	if err != nil {
		return a.refuseSettings(file, err)
	}
	rendered, err := settings.Render(sections, options)
	if err != nil {
		return a.refuseSettings(file, err)
	}
	a.warn(rendered.Warnings)
	if f.protectedOut != "" {
		if err := a.write(f.protectedOut, rendered.Protected, 0o600); err != nil {
			return err
		}
	}
	return a.write(f.out, rendered.Public, 0o644)
}

// check refuses flags that would mix the sections up, or lose a file.
func (f renderFlags) check(file, protected string) error {
	if info, err := os.Stat(f.blobs); f.blobs != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("--blobs %s is not a folder", f.blobs)
	}
	for _, output := range []string{f.out, f.protectedOut} {
		isInput := sameFile(output, file) || sameFile(output, protected)
		if isInput && output != standardOutput {
			return fmt.Errorf("writing to %s would replace the settings that are being rendered", output)
		}
	}
	switch {
	case !slices.Contains(settings.Formats(), f.format):
		return errors.New("--format must be json, arm, strings or application")
	case f.out == "":
		return errors.New("--out needs a file's name")
	case f.protectedOut != "" && protected == "":
		return errors.New("--protected-out needs --protected")
	case sameFile(f.out, f.protectedOut):
		return errors.New("the public and the protected section cannot go to one place; give --out a file of its own")
	case f.container+f.containerOut != "" && slices.Contains([]string{f.container, f.containerOut, f.blobs}, ""):
		return errors.New("--container, --container-out and --blobs go together")
	}
	return nil
}

// sameFile also knows two spellings of a file that does not exist yet.
func sameFile(a, b string) bool {
	same := func(a, b string) bool {
		first, err := os.Stat(a)
		second, otherErr := os.Stat(b)
		return err == nil && otherErr == nil && os.SameFile(first, second)
	}
	return a != "" && b != "" && (same(a, b) || (filepath.Base(a) == filepath.Base(b) && same(filepath.Dir(a), filepath.Dir(b))))
}

func (a *cli) write(path string, data []byte, mode fs.FileMode) error {
	if path == standardOutput {
		_, err := a.stdout.Write(data)
		return err
	}
	if err := atomicwriter.WriteFile(path, data, mode); err != nil {
		return fmt.Errorf("cannot write %s: %v", path, err) //nolint:errorlint // sudo is no cure for this refusal
	}
	return nil
}

func (f renderFlags) addToContainer(path string, content io.Reader) error {
	path = filepath.Join(f.containerOut, filepath.FromSlash(path))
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
