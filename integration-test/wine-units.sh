#!/bin/bash
# Runs the unit tests of the packages that are in the program for Windows, under Wine.
# With --own it takes only those that have files of their own for Windows. Other arguments go to go test.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -f .components/wine.ready ]; then
	echo "The component wine is missing: $(cat .components/wine.skipped 2>/dev/null || echo run integration-test/components.sh)." >&2
	[ "${CI:-}" != true ] || exit 1
	echo "Skipping the unit tests for Windows." >&2
	exit
fi

# sources SYSTEM prints a line for each package of the program, with the files that are built for that system.
sources() {
	GOOS=$1 go list -deps -f '{{if and .Module .Module.Main}}{{.ImportPath}} {{.GoFiles}}{{end}}' ./cmd/afterboot | sort
}

if [ "${1:-}" = --own ]; then
	shift
	chosen=$(comm -13 <(sources linux) <(sources windows) | grep -v '/internal/app ') # its simulated days take too long
	chosen+=$'\n'./internal/archive # its code for Windows is built for every system
else
	chosen=$(sources windows)
fi
mapfile -t packages < <(cut -d ' ' -f 1 <<<"$chosen")
GOOS=windows exec go test -count=1 -exec "$PWD/integration-test/wine.sh" "$@" "${packages[@]}"
