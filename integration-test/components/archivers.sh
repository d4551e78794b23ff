# shellcheck shell=bash

fetch_archivers() {
	unpack_conda "$1" tar xz bzip2 zstd zip libarchive
}

test_components+=(archivers)
