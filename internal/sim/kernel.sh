#!/bin/sh
# Stands in for a program that changes the kernel, such as mount, which the overlay forbids.
# It runs the real program, so that questions are answered, and notes what did not happen.
name=${0##*/}
here=${0%/*}

# The note names no argument, since one could be a secret.
note() {
	echo "simulator: $name may not change this computer's kernel" >&2
	list=${AFTERBOOT_LIST:-default}
	[ "$list" != default ] || list=
	echo "$name${AFTERBOOT_STEP:+, in step $AFTERBOOT_STEP${list:+ of list $list}}" >>"$here/../not-simulated"
}

# sysctl can exit with 0 although it has set nothing.
is_sysctl_that_sets() {
	[ "$name" = sysctl ] || return
	for arg; do
		case $arg in
		--system | --load*) return 0 ;;
		--*) ;;
		*=* | -*[pf]*) return 0 ;;
		esac
	done
	return 1
}

"$here/real/$name" "$@"
status=$?
broken_pipe=141
if [ $status != 0 ] && [ $status != $broken_pipe ] || is_sysctl_that_sets "$@"; then
	note
fi
exit $status
