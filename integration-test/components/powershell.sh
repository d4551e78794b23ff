# shellcheck shell=bash

fetch_powershell() {
	unpack_conda "$1" powershell=7
}

test_components+=(powershell)
