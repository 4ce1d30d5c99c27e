#!/bin/bash
# arm64.sh [PROGRAM...]: cross-builds the package of the last commit for arm64, and runs these wire
# tests against its programs under qemu-user. The tests themselves are native.
# shellcheck disable=SC2016,SC2317 # the commands run inside the root; `check` calls the functions
. tests/platforms/lib.sh

# Between them: both protocols, handles, credentials, locks and large transfers.
(($#)) || set -- test_rpc test_files test_handles test_permissions test_state4 test_data4
use_root "$SUITE"

native_tests() {
	local programs=("${@/#/build/tests/wire/}" build/tests/{wire/tool_gatefs,platforms/tool_emulate})
	inside "make deps FOR='build test'; $make ${programs[*]}
		mkdir -p /src/emulated/tests/wire
		cp ${programs[*]} /src/emulated/tests/wire
		tee /src/emulated/rnfs{d,ctl} <build/tests/platforms/tool_emulate >/dev/null
		chmod +x /src/emulated/rnfs{d,ctl}"
}
check 'the native test programs build' native_tests "$@"

# The headers of libevent cannot be installed for both architectures, so the native ones are put back.
cross_build() {
	inside 'dpkg --add-architecture arm64 && apt-get -qq update
		rm -rf /src/package && git clone -q . /src/package/rnfsd && cd /src/package/rnfsd
		apt-get -qq -y --no-install-recommends install qemu-user
		apt-get -qq -y --no-install-recommends -a arm64 build-dep .
		DEB_BUILD_OPTIONS="nocheck noautodbgsym" DEB_CFLAGS_APPEND=-O1 WERROR=1 dpkg-buildpackage -a arm64 -b -uc
		for name in rnfsd rnfsctl; do cp debian/rnfsd/usr/sbin/$name /src/emulated/$name.arm64; done
		make CC=aarch64-linux-gnu-gcc build/tests/wire/libnss_gate.so.2
		cp build/tests/wire/libnss_gate.so.2 /src/emulated/tests/wire
		make deps'
}
check 'the package builds for arm64, without a warning' cross_build
((tap_failed == 0)) || bail 'there is nothing to test'

for program; do
	check "$program passes under qemu-user" inside "timeout 600 tests/lab/isolate \
		env BUILD=/src/emulated TMPDIR=/var/tmp /src/emulated/tests/wire/$program"
done

done_testing
