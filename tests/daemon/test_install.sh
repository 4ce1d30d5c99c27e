#!/bin/bash
# `make install`, and what it installs.
# shellcheck disable=SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh

# Installs the build under test as it is, without making anything again.
run_make() {
	MAKEFLAGS='' make -s -o all -o build/config.mk O=/run/build "$@"
}

installs() {
	echo 'port = 3001;' >/etc/rnfsd.conf
	run_make install-exportfs prefix=/srv/a
	same "$(</etc/rnfsd.conf)" 'port = 3001;'
	grep -x 'ExecStart=/srv/a/sbin/rnfsd' /srv/a/lib/systemd/system/rnfsd.service
	same "$(systemd-analyze verify --man=no /srv/a/lib/systemd/system/rnfsd.service 2>&1 |
		grep rnfsd)" ''

	launch /srv/a/sbin/rnfsd
	/srv/a/sbin/exportfs '*:/srv/b'
	says '/srv/b +\*' /srv/a/sbin/exportfs -s
	stop

	run_make uninstall prefix=/srv/a
	same "$(find /srv/a ! -type d)" ''
}
scenario 'an installed copy serves, keeps the settings, and can be removed' installs

aliases() {
	local units=/srv/a/usr/lib/systemd/system name
	run_make install-aliases prefix=/srv/a/usr
	for name in rnfsd nfs-server nfs-kernel-server; do
		same "$(systemd-analyze verify --man=no $units/$name.service 2>&1 | grep -E 'rnfsd|nfs-.*server')" ''
		systemctl --root=/srv/a enable $name
		systemctl --root=/srv/a is-enabled rnfsd
		systemctl --root=/srv/a disable $name
		fails_with disabled systemctl --root=/srv/a is-enabled rnfsd
	done
	run_make uninstall prefix=/srv/a/usr
	same "$(find /srv/a ! -type d)" ''
}
scenario "it can be enabled and disabled under the kernel server's names" aliases

stages() {
	run_make install DESTDIR='/srv/a/stage here' prefix=/usr
	[[ -x '/srv/a/stage here/usr/sbin/rnfsctl' && -f '/srv/a/stage here/etc/rnfsd.conf' ]]
	[[ ! -e /etc/rnfsd.conf && ! -L '/srv/a/stage here/usr/sbin/exportfs' ]]
}
scenario 'DESTDIR holds everything' stages

# completes WANTED WORD...
completes() {
	local COMP_CWORD=$(($# - 2))
	_rnfsd "$2" "${*: -1}" "${*: -2:1}"
	same "${COMPREPLY[*]}" "$1"
}

completion() {
	. etc/completion.bash
	completes 'status stats' rnfsctl stat
	same "$(rnfsctl help)" "$(rnfsctl --help)"
	completes debug rnfsctl log-level d
	completes '--state-dir' rnfsd --st
}
scenario 'bash completion' completion

done_testing
