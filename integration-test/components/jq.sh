# shellcheck shell=bash

fetch_jq() {
	unpack_conda "$1" jq
}

test_components+=(jq)
