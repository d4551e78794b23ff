package registry

import (
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// choose returns the entry of an index that suits a machine best, and the first of equals.
func choose(entries []v1.Descriptor, machine v1.Platform) (best v1.Descriptor, found bool) {
	if len(entries) == 1 && entries[0].Platform == nil { // its configuration will tell
		return entries[0], true
	}
	suitable := slices.DeleteFunc(slices.Clone(entries), func(entry v1.Descriptor) bool { return !suits(entry.Platform, machine) })
	switch {
	case len(suitable) == 0:
		return best, false
	case machine.OSVersion == "":
		return suitable[0], true
	}
	return slices.MaxFunc(suitable, func(a, b v1.Descriptor) int {
		return slices.Compare(numbersOf(a.Platform.OSVersion), numbersOf(b.Platform.OSVersion))
	}), true
}

// suits reports whether every machine of a platform can run an image, whose own may be nil.
func suits(image *v1.Platform, machine v1.Platform) bool {
	if image == nil || image.OS != machine.OS || image.Architecture != machine.Architecture {
		return false
	}
	baseline := map[string]string{"amd64": "v1", "arm64": "v8"}[machine.Architecture]
	if image.Variant != "" && image.Variant != baseline {
		return false
	}
	return image.OSVersion == "" || machine.OSVersion == "" || runsOn(numbersOf(image.OSVersion), numbersOf(machine.OSVersion))
}

// stableBuilds are Windows Server 2022 and 2025. The images of each run on later builds too, up to the next of them.
var stableBuilds = []int{20348, 26100}

// runsOn reports whether a version of Windows runs an image without a virtual machine. The revisions do not matter.
func runsOn(image, machine []int) bool {
	const build = 2 // after the major and the minor version
	if len(image) <= build || len(machine) <= build || !slices.Equal(image[:build], machine[:build]) {
		return false
	}
	oldest := machine[build]
	for _, stable := range stableBuilds {
		if stable < machine[build] {
			oldest = stable
		}
	}
	return oldest <= image[build] && image[build] <= machine[build]
}

// numbersOf reads a version such as 10.0.20348.2582, as far as it has numbers.
func numbersOf(version string) (numbers []int) {
	for part := range strings.SplitSeq(version, ".") {
		number, err := strconv.Atoi(part)
		if err != nil {
			break
		}
		numbers = append(numbers, number)
	}
	return numbers
}
