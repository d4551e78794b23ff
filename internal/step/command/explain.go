package command

import (
	"strconv"

	"github.com/afterboot/afterboot/internal/host"
)

func (a *Action) advice() string {
	usual := "Read its output below or with `afterboot logs " + a.Step.Name + "`, fix the cause and update the extension."
	if hint := a.Fetcher.WebPageHint(a.files, a.digests); hint != "" {
		return hint + " " + usual
	}
	return usual
}

func describe(exit host.Exit) string {
	if exit.Signal != "" {
		return "was killed by " + exit.Signal
	}
	return "exited with status " + strconv.Itoa(exit.Code)
}

// diskFault returns a clause about the step's folder, if that may be why a script failed. The
// script's own complaint says only "Permission denied", or is lost with the log on a full disk.
func (a *Action) diskFault(exit host.Exit) string {
	switch disk := a.Machine.DiskAt(a.Dir); {
	case exit.Barred != "":
		return ", and " + exit.Barred + ": start its files through their interpreter, or name another place as workDir"
	case disk.ReadOnly:
		return ", and the disk that holds " + a.Dir + " is read-only"
	case disk.Full:
		return ", and the disk that holds " + a.Dir + " is full"
	}
	return ""
}
