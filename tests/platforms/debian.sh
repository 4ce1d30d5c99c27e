#!/bin/bash
# [SUITE=trixie] debian.sh [WORD...]: on a fresh root of that Debian release, builds the last commit
# from a clone, runs the host tests that have these words, and builds, installs and tries the package.
# shellcheck disable=SC2317 # the functions are called through `check`
. tests/platforms/lib.sh

use_root "$SUITE"

check 'make deps finds its packages' inside 'make deps FOR="build client test"'
check 'it builds without a warning' inside \
	"make -j$(nproc) WERROR=1 CFLAGS=-O1 FLAGS_=-D_FORTIFY_SOURCE=2 all test-programs"
check 'the host tests pass' inside "tests/run -p -j$((2 * $(nproc))) ${*@Q} >build/log || { tail -n 300 build/log; false; }"
diag "$(tail -n 1 "$root/src/rnfsd/build/log")"

as_a_user() {
	inside 'id tester || useradd tester
		runuser -u tester -- env TEST_LOGS=/tmp/quick make quick'
}
check 'make quick passes for an ordinary user' as_a_user

# The package is built in a clone of its own, since that begins by removing build/.
installs() {
	inside 'rm -rf /src/package && git -c advice.detachedHead=false clone -q . /src/package/rnfsd && cd /src/package/rnfsd
		apt-get -qq -y --no-install-recommends build-dep .
		DEB_BUILD_OPTIONS="noopt noautodbgsym" dpkg-buildpackage -b -uc
		apt-get -qq -y --no-install-recommends --reinstall install ../rnfsd_*.deb'
}
check 'the package builds and installs' installs

serves() {
	inside "tests/lab/isolate bash -ec '
		mkdir -p /srv/data && echo hello >/srv/data/greeting
		echo \"/srv/data 127.0.0.1(ro)\" >/etc/exports
		exportfs -ra
		rnfsd &
		timeout 30 sh -c \"until rnfsctl status; do sleep 0.1; done\"
		nfs-cat \"nfs://127.0.0.1/srv/data/greeting?version=4\" | grep -x hello'"
}
check 'it serves' serves

removes() {
	inside 'systemctl enable nfs-kernel-server && systemctl is-enabled rnfsd
		apt-get -qq -y purge rnfsd && rm -r /etc/exports /var/lib/rnfsd'
	same "$(find "$root"/{etc,usr} -iname '*rnfsd*' -o -lname '*rnfsd*')" ''
}
check "it answers to the kernel server's name, and leaves nothing behind" removes

done_testing
