# shellcheck shell=bash

# Wine 10 in root/, and in prefix/ a machine that it has booted once, with PowerShell 7 for Windows.
# The Wine of Debian 12 cannot run Go's programs, so this is Debian 13's, with the C library that it needs.
fetch_wine() {
	need_root
	need_debian
	[ "$(uname -m)" = x86_64 ] || unavailable "Wine runs the Windows build only on amd64"
	# shellcheck disable=SC2154 # components.sh sets it
	local debs=$scratch/trixie suite mirror deb
	unpack_debs "$1/root" libgnutls30 libfreetype6
	suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	# shellcheck disable=SC2016 # apt expands this itself
	mirror=$(apt_get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $suite" | sed -n 1p)
	[ -n "$mirror" ] || unavailable "apt knows no Debian mirror for $suite"
	mkdir -p "$debs/lists/partial"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$debs/sources.list"
	local trixie=(-o Dir::Etc::SourceList="$debs/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Dir::State::Lists="$debs/lists" -o Dir::Cache="$debs")
	apt_get "${trixie[@]}" update
	(cd "$debs" && apt_get "${trixie[@]}" download wine64 libwine libz-mingw-w64 libc6 libunwind8)
	for deb in "$debs"/*.deb; do
		dpkg-deb --extract "$deb" "$1/root"
	done

	# The package's own script would do this. Wine loads the library only with that mark.
	local zlib=$1/root/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll
	cp "$1/root/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
	printf 'Wine builtin DLL\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0' | dd of="$zlib" bs=1 seek=64 conv=notrunc

	# shellcheck disable=SC2016 # the inner shell expands these
	unshare --net --pid --fork --kill-child --mount-proc sh -ec '
		mount -t overlay overlay -o "ro,lowerdir=$1/root/usr:/usr" /usr
		mount -t tmpfs tmpfs /run
		mkdir -p -m 700 /run/user/0
		unset TMPDIR
		export WINEPREFIX=$1/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml="
		/usr/lib/wine/wine64 wineboot --init
		/usr/lib/wine/wineserver --wait' sh "$1"

	unpack_conda "$scratch/pwsh" --platform win-64 powershell=7
	local pwsh="$1/prefix/drive_c/Program Files/PowerShell/7" powershell=$1/prefix/drive_c/windows/system32/WindowsPowerShell/v1.0
	mkdir -p "$(dirname "$pwsh")"
	mv "$scratch/pwsh/powershell" "$pwsh"
	# Wine's powershell.exe does nothing and exits 0. Windows PowerShell cannot be had, so PowerShell 7 takes its place too.
	rm -r "$powershell"
	cp -al "$pwsh" "$powershell"
	mv "$powershell/pwsh.exe" "$powershell/powershell.exe"
	echo disable >"$1/prefix/.update-timestamp" # or Wine would put its own back
	rm -f "$1"/prefix/dosdevices/com*

	unpack_conda "$1/openssl" --platform win-64 openssl # for the unit tests of protected settings
}

test_components+=(wine)
