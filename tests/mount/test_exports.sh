#!/bin/bash
# Who may mount what, and handles that outlive the daemon.
#
# Run: mount_cells 1 3 4.0 4.1 4.2
. tests/harness/mount.sh

disk=$work/disk
mkdir "$disk" "$work"/{unlisted,twin1,twin2,read-only,outer,outer/away}
echo here >"$work/outer/away/which"
echo 1 >"$work/twin1/which"
echo 2 >"$work/twin2/which"

write_exports() {
	cat >"$work/exports" <<-EXPORTS
		$share 0.0.0.0/0(rw,no_root_squash) ::/0(rw,no_root_squash)
		$disk *(rw,no_root_squash,subtree_check)
		$work/read-only *(ro,no_root_squash)
		$work/unlisted 198.51.100.7(rw)
		$work/twin1 *(rw,fsid=7)
		$work/twin2 *(rw,fsid=7)
		$work/outer *(ro)
		$work/outer/away *(refer=$work/twin1@192.0.2.1)
	EXPORTS
}

attach_disk() {
	make_disk "$work/image" mkfs.ext4 -E assume_storage_prezeroed=1 >"$work/device"
	mount "$(<"$work/device")" "$disk"
	touch "$disk"/{root,named,unknown}
	chown 1:1 "$disk/named"
	chown 4242:4243 "$disk/unknown"
}

# NFSv4 does not show a client the paths that it may not mount.
unlisted_client() {
	if [[ $VERS == 3 ]]; then
		fails_with 'access denied' nfs_mount "$work/unlisted" "$work/m"
	else
		fails_with 'No such file|access denied' nfs_mount "$work/unlisted" "$work/m"
	fi
	await 10 logged 'unmatched host'
}

one_fsid_twice() {
	local twin
	logged 'exports:[56]: .*fsid'
	for twin in 1 2; do
		! nfs_mount "$work/twin$twin" "$work/m$twin" || same "$(<"$work/m$twin/which")" $twin
	done
}

read_only_export() {
	nfs_mount "$work/read-only" "$work/ro" nosharecache
	fails_with 'Read-only file system' mkdir "$work/ro/new"
	same "$(ls -A "$work/read-only")" ''
}

referral() {
	if [[ $VERS == 3 ]]; then
		fails_with 'access denied' nfs_mount "$work/outer/away" "$work/m"
	else
		nfs_mount "$work/outer" "$work/referring"
		same "$(ls "$work/referring") $(<"$work/referring/away/which")" 'away 1'
		umount "$work/referring/away" "$work/referring"
	fi
}

owners_are_numbers() {
	same "$(stat --cached=never -c %u:%g "$work"/held/{root,named,unknown} | paste -sd,)" \
		0:0,1:1,4242:4243
}

move_disk() {
	local before device
	before=$(stat -c %d "$disk")
	umount "$disk"
	device=$(losetup --find --show "$work/image")
	losetup --detach "$(<"$work/device")"
	mount "$device" "$disk"
	losetup --detach "$device" # takes effect at the unmount
	[[ $(stat -c %d "$disk") != "$before" ]]
}

restart_elsewhere() {
	exec 4>"$work/held/file"
	echo before >&4
	sync "$work/held/file"
	server_stop
	move_disk
	write_exports
	tac "$work/exports" >"$work/reversed"
	mv "$work/reversed" "$work/exports"
	server_start
	echo after >&4
	sync "$work/held/file"
	same "$(<"$disk/file")" $'before\nafter'
}

write_exports
check 'a second disk is attached' attach_disk
begin
check 'a first start serves at once, and a prefix of length zero admits everyone' touch "$mnt/first"
check 'an unlisted client is refused, and the log says why' unlisted_client
check 'a clash of fsids is reported, and no mount gets the other directory' one_fsid_twice
check 'a read-only export is not written' read_only_export
check 'NFSv4 follows a referral, and NFSv3 is refused' referral
check 'the second disk is mounted' nfs_mount "$disk" "$work/held"
check 'owners are true numbers with no id mapping set up' owners_are_numbers
check 'an open file outlives a restart with a new device number and export order' restart_elsewhere
check 'owners are still true numbers' owners_are_numbers
finish
