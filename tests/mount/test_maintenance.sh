#!/bin/bash
# The recipes of docs/maintenance.md, under a writer that has a lock and a working directory.
#
# Run: cell check guest plain VERS=4.2 PROTO=rdma
# Run: cell full guest plain VERS=3 PROTO=tcp
. tests/harness/mount.sh
. tests/harness/recipe.sh

share=/srv/data

set_up() {
	modprobe loop
	truncate -s 32M "$work"/{old,new}
	mkfs.ext4 -q "$work/old"
	losetup --find --show "$work/old" >"$work/sdb1"
	losetup --find --show "$work/new" >"$work/sdc1"
	echo "$(<"$work/sdb1") $share ext4 noauto,X-mount.mkdir 0 2" >/etc/fstab
	mount $share
	mkdir $share/dir
	exports $share
	start_and_mount
	env -C "$mnt/dir" "$locks" trickle file >"$work/writer" 2>&1 3>&- &
	echo $! >"$work/writer.pid"
	await 30 grep -q locked "$work/writer"
}

has_grown() {
	(($(stat -c %s $share/dir/file) > $1))
}

carries_on_after() {
	PATH=$PWD/$BUILD:$PATH
	follow docs/maintenance.md "$1" 1 "s|/dev/sdb1|$(<"$work/sdb1")|; s|/dev/sdc1|$(<"$work/sdc1")|"
	await 60 has_grown "$(stat -c %s $share/dir/file)"
	same "$(readlink "/proc/$(<"$work/writer.pid")/cwd")" "$mnt/dir"
	# The guest's NFSv3 mounts keep their locks to themselves.
	[[ $VERS == 3 ]] || fails_with 'temporarily unavailable' "$locks" try $share/dir/file
}

nothing_is_lost() {
	kill "$(<"$work/writer.pid")"
	await 60 grep -qx '[0-9]*' "$work/writer"
	same "$(findmnt -no SOURCE $share)" "$(<"$work/sdc1")"
	"$locks" verify $share/dir/file "$(tail -n 1 "$work/writer")"
	await 30 umount "$mnt"
}

check 'a client writes under a lock' set_up
((tap_failed == 0)) || bail 'nothing is mounted'
check 'it carries on after its disk has been checked' carries_on_after 'Check a disk'
check 'it carries on after its disk has been replaced' carries_on_after 'Replace a disk'
check 'all that it wrote is on the new disk' nothing_is_lost
finish
