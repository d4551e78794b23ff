# shellcheck shell=bash

# Helm 3 and 4 differ in how they apply objects and in what they wait for, and both are in use.
fetch_helm() {
	unpack_conda "$1/3" kubernetes-helm=3
	unpack_conda "$1/4" kubernetes-helm=4
}

test_components+=(helm)
