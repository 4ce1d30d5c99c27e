#!/bin/bash
# The server restarts before an export's disk is mounted. A writer waits, and then carries on.
#
# Run: cell full guest plain VERS=3 PROTO=tcp
# Run: cell full guest plain VERS=4.2 PROTO=tcp
. tests/harness/mount.sh

mkdir -m 777 "$work/disk"
mount --bind "$work/disk" "$share"
echo "$share *(rw,no_root_squash,mountpoint)" >"$work/exports"

# The client calls again and again only if it is told to wait.
has_retried() {
	local stats pattern='"(write|getattr|putfh)": *([3-9]|[1-9][0-9]+)'
	stats=$("$BUILD/rnfsctl" stats --json)
	[[ $stats =~ $pattern ]]
}

# Only the writer has the file open, since any process that closed it would wait too.
writer_carries_on() {
	local writer
	mkfifo "$work/lines"
	dd if="$work/lines" of="$mnt/file" bs=100 oflag=sync status=none &
	writer=$!
	exec 4>"$work/lines"
	echo before >&4
	await 60 test -s "$work/disk/file"
	server_stop
	umount "$share"
	server_start
	logged 'is awaited: nothing is mounted'

	echo after >&4
	exec 4>&-
	await 60 has_retried
	kill -0 "$writer"
	mount --bind "$work/disk" "$share"
	wait "$writer"
	same "$(<"$work/disk/file")" $'before\nafter'
}

begin
check 'a writer waits for the disk, and carries on' writer_carries_on
finish
