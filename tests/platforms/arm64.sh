#!/bin/bash
# arm64.sh [PROGRAM...]: cross-builds the package of the last commit for arm64, and runs these wire
# tests against its programs under qemu-user.
# shellcheck disable=SC2016,SC2317 # the commands run inside the root; `check` calls the functions
. tests/platforms/lib.sh

# Between them: both protocols, handles, credentials, locks and large transfers.
(($#)) || set -- test_rpc test_files test_handles test_permissions test_state4 test_data4

# Debian cannot install some of the libraries for two architectures at once, hence a root of its own.
use_root "$SUITE-arm64"

check 'the package builds for arm64, without a warning' inside '
	dpkg --add-architecture arm64 && apt-get -qq update
	apt-get -qq -y --no-install-recommends install crossbuild-essential-arm64 qemu-user iproute2 \
		lib{cmocka,fuse3}-dev:arm64
	apt-get -qq -y --no-install-recommends -a arm64 build-dep .
	DEB_BUILD_OPTIONS="nocheck noautodbgsym" DEB_CFLAGS_APPEND=-O1 WERROR=1 dpkg-buildpackage -a arm64 -b -uc'

helpers=build/tests/harness/tool_gatefs
check 'so do the tests' inside "
	make -j$(nproc) WERROR=1 ${*/#/build/tests/wire/} $helpers build/tests/harness/libnss_gate.so.2
	for program in build/rnfsd build/rnfsctl $helpers; do
		mv \$program \$program.arm64
		gcc -D_GNU_SOURCE -o \$program tests/platforms/tool_emulate.c
	done"
((tap_failed == 0)) || bail 'there is nothing to test'

for program; do
	check "$program passes under qemu-user" inside \
		"timeout 600 tests/lab/isolate env TMPDIR=/var/tmp qemu-aarch64 build/tests/wire/$program"
done

done_testing
