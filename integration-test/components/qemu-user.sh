# shellcheck shell=bash

# Runs the arm64 binary on another processor. The package's other emulators are left out.
fetch_qemu-user() {
	# shellcheck disable=SC2154 # components.sh sets it
	unpack_debs "$scratch/qemu-user" qemu-user-static
	mkdir "$1"
	cp "$scratch/qemu-user/usr/bin/qemu-aarch64-static" "$scratch/qemu-user/usr/lib/binfmt.d/qemu-aarch64.conf" "$1"
}

test_components+=(qemu-user)
