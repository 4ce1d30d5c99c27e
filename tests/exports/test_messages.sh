#!/bin/bash
# What the server says of its exports is true.
# shellcheck disable=SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh

# verdicts ADDRESS PATH WANTED: whether NFSv3 and NFSv4 admit the client, as "true false".
verdicts() {
	same "$({ rnfsctl explain "$1" "$2" --json || true; } | jq -r '"\(.nfs3.admitted) \(.nfs4.admitted)"')" "$3"
}

host_names() {
	printf '127.0.0.2 two\n::1 two\n' >>/etc/hosts
	echo '/srv/a 127.0.0.2(rw,sec=none:sys)' >/etc/exports
	start --port 3049
	says 'From ::1:.refused: unmatched host' rnfsctl explain two /srv/a
	says 'From 127.0.0.2:.admitted.*NFSv4: mount -t nfs -o port=3049,sec=sys 127' \
		rnfsctl explain two /srv/a sys
	same "$(rnfsctl explain two /srv/a --json | jq -r .address)" 127.0.0.2
	stop
}
scenario 'explain answers for each address of a name' host_names

without_a_server() {
	echo '/srv/a 127.0.0.2(rw)' >/etc/exports
	echo 'v3 = false;' >/etc/rnfsd.conf
	says 'from the files.admitted: read-write.*NFSv4: mount [^:]*:/srv/a /mnt$' rnfsctl explain 127.0.0.2 /srv/a
	fails_with 'unmatched host' rnfsctl explain 127.0.0.3 /srv/a
	fails_with 'cannot reach rnfsd' rnfsctl --socket /run/other explain 127.0.0.2 /srv/a
	[[ ! -e /var/lib/rnfsd ]]
}
scenario 'while no server runs, explain answers from the files' without_a_server

nfs4_root() {
	mkdir /srv/a/sub
	echo '/srv/a 127.0.0.2(rw,fsid=0) 127.0.0.3(rw)' >/etc/exports
	start
	says '^admitted: read-write.*\(NFSv4\).*refused: /sub is not exported \(NFSv3\)' \
		rnfsctl explain 127.0.0.2 /sub
	says 'refused: .*paths start at /srv/a, which has fsid=0 \(NFSv4\)' \
		rnfsctl explain 127.0.0.2 /srv/a/sub
	says 'NFSv4: mount -t nfs 127.0.0.[12]:/sub /mnt.NFSv3: .*:/srv/a/sub /mnt$' \
		rnfsctl explain 127.0.0.2 /srv/a/sub
	verdicts 127.0.0.2 / 'false true'
	verdicts 127.0.0.2 /srv/a/sub 'true false'
	verdicts 127.0.0.3 /sub 'false false'
	verdicts 127.0.0.3 /srv/a/sub 'true true'
	stop
}
scenario "explain follows NFSv4's paths" nfs4_root

nested_and_mounted() {
	mkdir /srv/a/{public,disk}
	mount -t tmpfs tmpfs /srv/a/disk
	ln -s a /srv/link
	printf '%s\n' '/srv/link 127.0.0.2(rw)' '/srv/a/public *(ro)' >/etc/exports
	start
	says 'read-only.*\(NFSv3\).*read-write.*\(NFSv4\)' rnfsctl explain 127.0.0.2 /srv/a/public
	fails_with 'another file system is mounted on /srv/a/disk' rnfsctl explain 127.0.0.2 /srv/a/disk
	verdicts 127.0.0.2 /srv/link 'true false'
	stop
	umount /srv/a/disk
}
scenario 'explain knows of inner exports, mount points and links' nested_and_mounted

state_directory() {
	echo '/srv/a *(rw)' >/etc/exports
	start --state-dir /srv/a/state
	reaches 127.0.0.2 /srv/a/state refused
	fails_with "is the server's state directory" rnfsctl explain 127.0.0.2 /srv/a/state
	stop
}
scenario 'explain knows that the state directory is not served' state_directory

failed_reload() {
	echo '/srv/a *(rw)' >/etc/exports
	start
	echo '/srv/a *(wr)' >/etc/exports
	fails_with 'previous exports stay in force' rnfsctl reload
	same "$(grep -c 'not exported' "$log")" 0
	reaches 127.0.0.2 /srv/a rw
	stop
	start
	logged '/srv/a: not exported to anyone'
	stop
}
scenario 'only a start takes the path of a refused line out of service' failed_reload

idle_options() {
	echo '/srv/a *(rw,crossmnt,reexport=auto-fsidnum,security_label)' >/etc/exports
	says 'reexport has no effect.*security_label has no effect' rnfsd --check
	start
	reaches 127.0.0.2 /srv/a rw
	stop
}
scenario 'options that do nothing here say so' idle_options

awaited() {
	echo '/srv/a *(rw,mountpoint)' >/etc/exports
	start
	says '1 awaited.*awaited +/srv/a: nothing is mounted on /srv/a' rnfsctl status
	same "$(status awaited)" '[{"path":"/srv/a","mount_point":"/srv/a"}]'
	mount -t tmpfs tmpfs /srv/a
	await 20 logged '/srv/a is no longer awaited'
	same "$(status awaited)" '[]'
	stop
	umount /srv/a
}
scenario 'the status says what is awaited' awaited

done_testing
