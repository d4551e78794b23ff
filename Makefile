VERSION   ?= 0.2.0
PUBLISHER := Afterboot.Extensions
TYPE      := Afterboot
WINDOWS_TYPE := $(TYPE)Windows
PACKAGE   := dist/Afterboot-$(VERSION).zip
RELEASE   := dist/$(VERSION)
ARCHES    := amd64 arm64
OFFLINE   := darwin-amd64 darwin-arm64
BENCH     ?= .
BUILD     := go build -ldflags '-s -w -X main.version=$(VERSION) -X main.extensionName=$(PUBLISHER).$(TYPE)'
BUILD_WINDOWS := GOOS=windows GOARCH=amd64 $(BUILD)
MKRELEASE := go run ./manifest/mkrelease -publisher '$(PUBLISHER)' -type '$(TYPE)' -windows-type '$(WINDOWS_TYPE)' -version '$(VERSION)' -arches '$(ARCHES)' $(RELEASE)
CHECKSUMS := cd $(RELEASE) && rm -f SHA256SUMS && export LC_ALL=C && sha256sum -- * >SHA256SUMS

# Each folder of tests runs enough at once to use every core, so a second only fills the first one's pauses.
BLACK_BOX := AFTERBOOT_PACKAGE=$(CURDIR)/$(PACKAGE) go test -count=1 -p 2

# What the linters check for Windows too. The integration tests run on Linux.
PORTABLE := ./cmd/... ./handler/... ./internal/... ./settings/... ./status/... ./integration-test/bed/native ./integration-test/bed/wine/guest/...

# Static, reproducible binaries. The linters and tests use the same flags, and so the same build cache.
export CGO_ENABLED := 0
export GOFLAGS     := $(shell go env GOFLAGS) -trimpath -buildvcs=false

.PHONY: build bin/afterboot-faults package release demo test test-windows test-faults test-faults-windows test-stress test-power fuzz bench bench-fleet bench-turns lint clean

# bin/afterboot and bin/afterboot-sim, for this machine.
build:
	$(BUILD) -o bin/ ./cmd/afterboot ./cmd/afterboot-sim

# For tests that kill it at its fault points. The second is for Windows.
bin/afterboot-faults:
	$(BUILD) -tags faults -o $@ ./cmd/afterboot
	$(BUILD_WINDOWS) -tags faults -o $@.exe ./cmd/afterboot

# For tests of the upgrade from it. This needs the repository's history.
bin/afterboot-0.1.0:
	rm -rf .cache/0.1.0 && mkdir -p .cache/0.1.0 bin
	git archive --output .cache/0.1.0.tar 1057b8b
	tar -xf .cache/0.1.0.tar -C .cache/0.1.0
	$(MAKE) -C .cache/0.1.0 build VERSION=0.1.0
	cp .cache/0.1.0/bin/afterboot $@
	rm -rf .cache/0.1.0 .cache/0.1.0.tar

# The zips that the guest agents install, and a folder with all that a release offers, the image and the chart included.
package:
	rm -rf $(RELEASE)
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch $(BUILD) -o $(RELEASE)/afterboot-linux-$$arch ./cmd/afterboot || exit; \
	done
	$(BUILD_WINDOWS) -o $(RELEASE)/afterboot-windows-amd64.exe ./cmd/afterboot
	$(MKRELEASE)
	$(CHECKSUMS)
	cp $(RELEASE)/Afterboot-*.zip dist/

# The same folder with binaries for macOS too, which check and render settings and show a fleet.
release: package
	for target in $(OFFLINE); do \
		export GOOS=$${target%-*} GOARCH=$${target#*-}; \
		$(BUILD) -o $(RELEASE)/afterboot-$$target ./cmd/afterboot || exit; \
	done
	$(MKRELEASE)
	$(CHECKSUMS)

# The whole job on a simulated VM. Its scripts write only to the scratch folder, so they need no overlay.
demo: build
	bin/afterboot-sim examples/demo/settings.yaml examples/demo/updated.yaml --allow-no-overlay \
		--protected examples/demo/protected.yaml --blobs examples/demo/blobs

# Unit tests, then the package against real components, which go into .components/.
# To cache a result, go would log each of the millions of looks at a file that the tests of simulated hours take.
test:
	integration-test/components.sh
	CGO_ENABLED=1 go test -race -count=1 ./...
	integration-test/wine-units.sh --own
	$(MAKE) package bin/afterboot-faults
	$(BLACK_BOX) -tags integration -timeout 15m ./integration-test/...

# The unit tests of every package in the program for Windows, under Wine. `make test` has those with code of their own for it.
test-windows:
	integration-test/components.sh wine
	integration-test/wine-units.sh -timeout 1h

# The walk, the fault points and the model, at more length than in `make test`.
test-faults: LIVES ?= 200
test-faults: bin/afterboot-faults
	go test -count=1 -timeout 1h -v ./internal/walk -deep
	integration-test/components.sh
	$(BLACK_BOX) -tags integration -timeout 1h -v -run 'FaultPoint|Model' ./integration-test/faults/ -both-sides -all-stories -lives $(LIVES)

# A kill at each fault point of the build for Windows, under Wine. `make test` has a sample.
test-faults-windows: package bin/afterboot-faults
	integration-test/components.sh wine
	$(BLACK_BOX) -tags integration -timeout 3h -v -run UnderWine ./integration-test/faults/ -all-under-wine

# What takes too long for `make test`.
test-stress: package bin/afterboot-faults bin/afterboot-0.1.0
	integration-test/components.sh
	integration-test/components.sh az
	$(BLACK_BOX) -tags integration,slow -timeout 1h -v -run '^TestStress' ./integration-test/...

# Power cuts of a QEMU guest.
test-power: package
	integration-test/components.sh guest qemu
	$(BLACK_BOX) -tags integration,slow -timeout 1h -v ./integration-test/power/

# Each parser under Go's fuzzer, for FUZZTIME.
fuzz:
	integration-test/fuzz.sh

# The table in docs/performance.md. BENCH picks benchmarks by name, as in BENCH='Command|Steps'.
bench: package
	integration-test/components.sh aria2
	$(BLACK_BOX) -tags integration -p 1 -run '^$$' -bench '$(BENCH)' ./integration-test/... \
		| go run ./integration-test/bench/table

# The fleet view's figures in docs/performance.md. Most of its time goes into filling Azurite.
bench-fleet: package
	integration-test/components.sh azurite
	$(BLACK_BOX) -tags integration,slow -timeout 30m -run '^$$' -bench Fleet -benchtime 3x ./integration-test/fleet/

# The table in docs/turns.md: the requests of up to 1,000 machines that contend for turns.
bench-turns:
	integration-test/components.sh azurite kubernetes
	$(BLACK_BOX) -tags integration,slow -timeout 30m -run '^$$' -bench Contenders -benchtime 1x ./integration-test/turns/

# Needs golangci-lint and shellcheck on PATH. Under -trimpath two checkouts have the same keys in
# golangci-lint's cache, whose findings name files by absolute path, so each has a cache of its own.
lint:
	GOLANGCI_LINT_CACHE=$(CURDIR)/.cache/golangci-lint golangci-lint run
	go vet -tags integration,slow ./...
	go build ./...
	GOOS=windows GOLANGCI_LINT_CACHE=$(CURDIR)/.cache/golangci-lint golangci-lint run $(PORTABLE)
	GOOS=windows go vet $(PORTABLE)
	GOOS=windows go build -o /dev/null ./cmd/afterboot
	shellcheck .ci/run $$(git ls-files '*.sh')

clean:
	rm -rf .cache bin dist
