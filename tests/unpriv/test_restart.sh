#!/bin/bash
# The kernel client keeps its files while a daemon with no capabilities restarts and they move.
#
# Run: cell check guest plain VERS=3 PROTO=rdma
# Run: cell check guest plain VERS=4.2 PROTO=tcp EXPORT_FS=overlay
: "${DAEMON_UID:=1000}"
. tests/harness/mount.sh

has_no_capabilities() {
	grep -Eq '^CapPrm:\s+0+$' "/proc/$(<"$work/pid")/status"
}

# In a subshell, which lets go of the mount so that the new daemon inherits nothing of it. It does
# so before the crash, since the shell examines the directory that it leaves.
crash_and_move() {
	cd "$checkout"
	exec 5>&- 6>&-
	server_kill
	mv "$share/old/dir" "$share/new/dir"
	mv "$share/old/file" "$share/new/renamed"
	rm "$share/old/doomed"
	server_start
}

in_use_across_a_restart() {
	mkdir -p "$mnt"/{old/dir,new}
	echo doomed >"$mnt/old/doomed"
	umask 222
	exec 5>"$mnt/old/file" 6<"$mnt/old/doomed"
	umask 022
	echo before | dd conv=fsync status=none >&5
	cd "$mnt/old/dir"
	(crash_and_move)

	echo after | dd conv=fsync status=none >&5
	same "$(stat -c '%a %u' "$share/new/renamed") $(<"$share/new/renamed")" \
		"444 $DAEMON_UID before"$'\n'after
	mkdir inner
	[[ -d $share/new/dir/inner ]]
	# The second is how an NFSv4 client reports an open that it could not reclaim.
	fails_with 'Stale file handle|Bad file descriptor' dd iflag=direct status=none <&6
}

lists_around_a_mount() {
	mkdir -p "$share"/holder/{mounted,plain}
	mount -t tmpfs tmpfs "$share/holder/mounted"
	touch "$share/holder/mounted/secret"
	same "$(cd "$mnt/holder" && echo *)" 'mounted plain'
	fails_with 'Permission denied' ls "$mnt/holder/mounted"
}

checkout=$PWD
begin
check 'the daemon has no capabilities' has_no_capabilities
check 'an open file and a working directory survive a crash and a move' in_use_across_a_restart
check 'a mount inside the export is listed, but not entered' lists_around_a_mount
finish
