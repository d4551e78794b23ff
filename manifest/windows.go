package manifest

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
)

//go:embed WindowsHandlerManifest.json
var windowsManifest []byte

// commandScript is the file that the Windows agent runs for a command. %~dp0 is the file's own folder.
const commandScript = "@echo off\r\n\"%%~dp0bin\\afterboot.exe\" %s\r\nexit /b %%ERRORLEVEL%%\r\n"

// WindowsZip is Zip for the Windows guest agent.
func WindowsZip(checkout, release fs.FS) ([]byte, error) {
	license, licenseErr := fs.ReadFile(checkout, "LICENSE")
	binary, binaryErr := fs.ReadFile(release, "afterboot-windows-amd64.exe")
	if err := errors.Join(licenseErr, binaryErr); err != nil {
		return nil, err
	}
	files := map[string][]byte{"HandlerManifest.json": windowsManifest, "LICENSE": license, "bin/afterboot.exe": binary}
	for _, command := range []string{"install", "enable", "disable", "update", "uninstall"} {
		files[command+".cmd"] = fmt.Appendf(nil, commandScript, command)
	}
	return zipOf(files)
}
