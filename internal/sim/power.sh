#!/bin/sh
# Stands in for reboot, shutdown, poweroff, halt and systemctl on a simulated machine.
# All it does is leave notes for the simulator.
name=${0##*/}
root=${0%/*}/../..
line="$name $*"

request() {
	echo "$1" >"$root/run/sim-power"
	exit
}

# Takes a request, and a time in one of shutdown's forms.
schedule() {
	now=$(date +%s)
	case $2 in
	now | 0 | +0) request "$1" ;;
	*:*) due=$(date -d "$2" +%s) || exit ;;
	'' | + | *[!+0-9]*) refuse "shutdown at a time of unknown form" ;;
	*) due=$((now + $(echo "$2" | awk '{ print $1 * 60 }'))) ;;
	esac
	if [ "$due" -lt "$now" ]; then
		due=$((due + 24 * 60 * 60))
	fi
	echo "$1 $due" >"$root/run/sim-power-later"
	exit
}

cancel() {
	rm -f "$root/run/sim-power-later"
	exit
}

# The note names no argument, since one could be a secret.
note() {
	echo "simulator: not run: $line" >&2
	list=${AFTERBOOT_LIST:-default}
	[ "$list" != default ] || list=
	echo "$1${AFTERBOOT_STEP:+, in step $AFTERBOOT_STEP${list:+ of list $list}}" >>"$root/sim/not-simulated"
}

# An order lets the script go on.
skip_order() {
	note "$1"
	exit 0
}

# No answer is known, so none is "yes".
refuse() {
	note "$1"
	exit 1
}

for arg; do
	case $arg in
	--help | --version | --show | --dry-run) refuse "$name $arg" ;;
	--when*) skip_order "$name --when" ;;
	esac
done

if [ "$name" = systemctl ]; then
	for arg; do
		case $arg in
		-*) ;;
		reboot | kexec) request reboot ;;
		poweroff | halt) request poweroff ;;
		start | stop | restart | try-restart | reload | reload-or-restart | try-reload-or-restart | kill | \
			enable | disable | reenable | preset | mask | unmask | daemon-reload | daemon-reexec | reset-failed | \
			set-default | set-property | set-environment | unset-environment)
			skip_order "systemctl $arg"
			;;
		*) refuse "systemctl $arg" ;;
		esac
	done
	refuse systemctl
fi

action=poweroff
if [ "$name" = reboot ]; then
	action=reboot
fi
for arg; do
	case $name:$arg in
	shutdown:-c) cancel ;;
	shutdown:-k | *:-w | *:--wtmp-only) skip_order "$name $arg" ;;
	shutdown:-r* | shutdown:-?r | *:--reboot) action=reboot ;;
	*:-p | *:--poweroff | *:--halt) action=poweroff ;;
	esac
done
if [ "$name" != shutdown ]; then
	request "$action"
fi

# The time is shutdown's first argument that is no option. Without one it waits a minute.
while [ $# -gt 0 ]; do
	case $1 in
	-t) shift ;;
	-*) ;;
	*) schedule "$action" "$1" ;;
	esac
	shift
done
schedule "$action" +1
