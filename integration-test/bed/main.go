//go:build integration

package bed

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/isolate"
)

// Main is the TestMain of a folder of tests. It runs them in namespaces of their own, so that
// folders which run side by side share no port, process or temporary file.
func Main(m *testing.M) {
	// Most of a test is waiting, so more of them fit than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
	os.Exit(isolate.Run(m))
}
