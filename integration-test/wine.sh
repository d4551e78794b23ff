#!/bin/bash
# Runs one Windows program on a new Wine machine, as in: GOOS=windows go test -exec "$PWD/integration-test/wine.sh" ./handler
# The machine has only loopback, sees this one's files read-only as Z:, and ends with the program. It needs root.
set -euo pipefail

if [ $$ != 1 ]; then
	exec unshare --net --pid --fork --kill-child --mount-proc "$0" "$@"
fi

wine=$(realpath "$(dirname "$0")/../.components/wine")
python3 -c 'import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))' # loopback up
findmnt --list --noheadings --real --output TARGET | while read -r point; do
	mount -o remount,bind,ro "$point"
done
mount -t overlay overlay -o "ro,lowerdir=$wine/root/usr:/usr" /usr
mount -t tmpfs tmpfs /run
mkdir -m 700 /run/user /run/user/0 /run/prefix /run/upper /run/work
mount -t overlay overlay -o "lowerdir=$wine/prefix,upperdir=/run/upper,workdir=/run/work" /run/prefix

python3 -I "$(dirname "$0")/wine-unstick.py" &
unset TMPDIR # with it, wineserver aborts
export WINEPREFIX=/run/prefix WINEDEBUG=-all WINEDLLOVERRIDES=winedbg.exe= LC_ALL=C.UTF-8 POWERSHELL_TELEMETRY_OPTOUT=1
export WINEPATH="Z:$wine/openssl/Library/bin" OPENSSL_CONF=NUL
/usr/lib/wine/wineserver --persistent
/usr/lib/wine/wine64 cmd /c exit >/dev/null 2>&1 # Wine's services start now, and so do not hold the program's output open
/usr/lib/wine/wine64 start /exec "$@" # which has the exit code even if the program must be killed
