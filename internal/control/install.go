package control

import (
	"slices"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/origin"
)

// This file keeps one list's version of Afterboot from breaking another's.

// install makes this program the runner. But it leaves a newer one, whose keys and state other lists may need.
func (c Control) install() error {
	if len(c.Place.Others()) > 0 && isNewer(c.Machine.InstalledVersion(), c.Version) {
		return nil
	}
	return c.Machine.Install()
}

// isNewer is false unless both versions are numbers with dots, as those of releases are.
func isNewer(version, than string) bool {
	first := numbersIn(version)
	second := numbersIn(than)
	return first != nil && second != nil && slices.Compare(first, second) > 0
}

func numbersIn(version string) (numbers []int) {
	for part := range strings.SplitSeq(version, ".") {
		number, err := strconv.Atoi(part)
		if err != nil {
			return nil
		}
		numbers = append(numbers, number)
	}
	return numbers
}

// checkExtensionKnowsLists refuses a named list beside an extension of format 1. The runner would
// migrate the state from under that extension, whose removal would in turn delete every list.
func (c Control) checkExtensionKnowsLists() *failure.Error {
	s, err := c.For(listname.Default).look()
	if err != nil || !s.AwaitsMigration() || !slices.ContainsFunc(s.queue.Records(), origin.FromInstalledExtension) {
		return nil //nolint:nilerr // a list that cannot be read is no extension's
	}
	return failure.New(failure.ListInUse, "Upgrade the extension first.", "the Afterboot extension on this VM is a version that allows no second list")
}
