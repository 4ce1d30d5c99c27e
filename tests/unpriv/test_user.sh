#!/bin/bash
# What an ordinary user sees on starting the daemon.
#
# Run: cell check host asan
. tests/harness/machine.sh

user=(setpriv --reuid 1000 --regid 1001 --clear-groups
	env -u XDG_STATE_HOME HOME=/srv/a XDG_RUNTIME_DIR=/srv/a)
ours=all_squash,anonuid=1000,anongid=1001

serves_a_directory() {
	launch "${user[@]}" rnfsd /srv/b
	logged 'all files are used as uid 1000, gid 1001'
	logged 'their root acts as you'
	logged 'mount -t nfs 127.0.0.1:/srv/b '
	reaches 127.0.0.1 /srv/b rw
	says 'anonuid=1000' "${user[@]}" rnfsctl exportfs -s
	test -s /srv/a/.local/state/rnfsd/identity
	stop
}

# refuses OPTIONS
refuses() {
	mkdir -m 777 /srv/c
	printf '%s\n' "/srv/b *(rw,$ours)" "/srv/c 127.0.0.1(rw,$ours) *($1)" >/etc/exports
	launch "${user[@]}" rnfsd
	logged "/etc/exports:2: .*give \\* the options $ours"
	reaches 127.0.0.1 /srv/b rw
	reaches 127.0.0.1 /srv/c refused
	stop
}

refuses_later_too() {
	echo "/srv/b *(rw,$ours)" >/etc/exports
	launch "${user[@]}" rnfsd
	fails_with "$ours" "${user[@]}" rnfsctl exportfs -o rw 127.0.0.1:/srv/a
	echo '/srv/b *(ro)' >/etc/exports
	fails_with "/etc/exports:1: .*$ours" "${user[@]}" rnfsctl reload
	reaches 127.0.0.1 /srv/b rw
	stop
}

checks_for_root() {
	echo '/srv/b *(rw)' >/etc/exports
	says /srv/b "${user[@]}" rnfsd --check
}

scenario 'rnfsd DIR works, and says whose the files are' serves_a_directory
scenario 'an entry without all_squash is refused' refuses anonuid=1000,anongid=1001
scenario 'so is another user' refuses all_squash,anongid=1001
scenario 'so is another group' refuses all_squash,anonuid=1000
scenario 'so is one flavor that is not squashed' refuses "$ours,sec=sys,sec=none,no_all_squash"
scenario 'exportfs and a reload refuse them too' refuses_later_too
scenario '--check judges a file for any server' checks_for_root
done_testing
