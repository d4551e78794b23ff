// Mkrelease completes a release folder that holds the binaries: it adds the extension packages, the
// publishing templates, the image and the Helm chart. `make package` runs it from the top of the checkout:
//
//	mkrelease -publisher NAME -type NAME -windows-type NAME -version VERSION -arches 'ARCH...' FOLDER
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/manifest"
)

func main() {
	var e manifest.Extension
	flag.StringVar(&e.Publisher, "publisher", "", "the `NAME` that Azure gave the publisher")
	flag.StringVar(&e.Type, "type", "", "the extension's `NAME` under that publisher")
	flag.StringVar(&e.WindowsType, "windows-type", "", "the `NAME` of the extension for Windows")
	flag.StringVar(&e.Version, "version", "", "the package's `VERSION`")
	arches := flag.String("arches", "", "each `GOARCH` in the Linux package, with spaces between them")
	flag.Parse()
	e.Arches = strings.Fields(*arches)
	if err := run(e, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "mkrelease:", err)
		os.Exit(1)
	}
}

func run(e manifest.Extension, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: mkrelease -publisher NAME -type NAME -windows-type NAME -version VERSION -arches 'ARCH...' FOLDER")
	}
	folder := args[0]
	files, err := e.Templates()
	switch {
	case errors.Is(err, manifest.ErrUnpublishable): // a build such as 1.2.0-rc1 is still of use
		fmt.Fprintln(os.Stderr, "mkrelease: leaving out the publishing templates:", err)
		files = map[string][]byte{}
	case err != nil:
		return err
	}
	files["Afterboot-"+e.Version+".zip"], err = e.Zip(os.DirFS("."), os.DirFS(folder))
	if err != nil {
		return err
	}
	files["Afterboot-"+e.Version+"-windows.zip"], err = manifest.WindowsZip(os.DirFS("."), os.DirFS(folder))
	if err != nil {
		return err
	}
	files["afterboot-image-"+e.Version+".tar"], err = e.Image(os.DirFS(folder))
	if err != nil {
		return err
	}
	files["afterboot-chart-"+e.Version+".tgz"], err = e.Chart(os.DirFS("charts"))
	if err != nil {
		return err
	}
	for name, content := range files {
		if err := durable.WriteFile(filepath.Join(folder, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
