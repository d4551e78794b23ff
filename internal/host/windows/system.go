//go:build windows

package windows

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/fact"
)

func (*machine) System() fact.Values {
	const workstation = 1 // the other types of product are a server and a domain controller
	distro := "windows-server"
	if windows.RtlGetVersion().ProductType == workstation {
		distro = "windows-client"
	}
	return fact.Values{fact.OSType: runtime.GOOS, fact.OSArch: runtime.GOARCH, fact.OSDistro: distro, fact.OSVersion: systemVersion()}
}

// systemVersion is as in 10.0.20348. It lacks the revision, which each month's update changes.
func systemVersion() string {
	version := windows.RtlGetVersion()
	return fmt.Sprintf("%d.%d.%d", version.MajorVersion, version.MinorVersion, version.BuildNumber)
}
