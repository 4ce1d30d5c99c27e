#!/bin/bash
# The mount commands that rnfsd and `rnfsctl explain` print, run by the kernel's client. The one for
# RDMA is run in tests/rdma/test_admin.sh.
# shellcheck disable=SC2119,SC2317 # the functions are called through `scenario`
#
# Run: cell check guest plain
. tests/manual/lib.sh

# mounts COMMAND OPTION...: it mounts /srv/a, and gets these options.
mounts() {
	echo "$1" >/srv/a/greeting
	eval "timeout 60 $1"
	mounted_with /mnt "${@:2}"
	same "$(</mnt/greeting)" "$1"
}

printed() {
	grep -m1 '^    mount' "$log"
}

# explained HOST VERSION
explained() {
	rnfsctl explain "$1" /srv/a | sed -n "s/^NFSv$2: //p"
}

# Under a delegation, the client would keep its lock to itself.
this_machine() {
	echo 'delegations = false;' >/etc/rnfsd.conf
	start /srv/a --config /etc/rnfsd.conf
	mounts "$(printed)" vers=4.2 addr=127.0.0.1
	says 127.0.0.1 flock /mnt/lock rnfsctl locks
	unmount_all
	stop
}
scenario 'rnfsd DIR prints a command that gets NFSv4.2, with locks' this_machine

other_machines() {
	start /srv/a --allow 192.0.2.0/24 --read-only --port 3049
	mounts "$(printed)" vers=4.2 addr=192.0.2.1
	fails_with 'Read-only' touch /mnt/new
	unmount_all
	stop
}
scenario 'with --allow, it names an address that others can reach' other_machines

explains() {
	echo '/srv 2001:db8::/64(rw,fsid=0)' >/etc/exports
	start --port 3049 --mount-port 30048
	mounts "$(explained 2001:db8::1 4)" vers=4.2
	unmount_all
	mounts "$(explained 2001:db8::1 3)" vers=3
	unmount_all
	stop
}
scenario 'explain prints a command for each version: on IPv6, other ports and under fsid=0' explains

done_testing
