#!/bin/bash
# Disks that come back with another device number, and those of FAT, whose inode numbers do not last.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell full guest plain VERS=3
# Run: cell full guest plain VERS=4.2
. tests/filesystems/lib.sh

served=(f2fs udf iso nostale)
refused=(exfat vfat)
declare -A options=([nostale]='ro,nfs=nostale_ro' [iso]=ro)

seed() {
	mkdir -p "$1/dir"
	echo held >"$1/dir/file"
}

make_f2fs() {
	on_image f2fs mkfs.f2fs -q
	seed "$disks/f2fs"
}

make_udf() {
	on_image udf mkudffs
	seed "$disks/udf"
}

make_iso() {
	seed "$work/iso"
	genisoimage -quiet -R -o "$work/iso.img" "$work/iso"
	mount -o loop,ro "$work/iso.img" "$disks/iso"
}

make_nostale() {
	on_image nostale mkfs.vfat
	seed "$disks/nostale"
	renumber nostale "${options[nostale]}"
}

make_exfat() {
	on_image exfat mkfs.exfat
}

make_vfat() {
	on_image vfat mkfs.vfat
}

prepare() {
	make_network
	make_disks "${served[@]}" "${refused[@]}"
	server_start
}

mount_and_hold() {
	client_mount "$1" nolock
	hold "$1"
}

is_refused() {
	fails_with 'access denied' client_mount "$1" nolock
	logged "refusing to serve $disks/$1: .* file handles would not last"
}

replug() {
	local name
	server_stop
	for name in "${served[@]}"; do
		renumber "$name" "${options[$name]-}"
	done
	drop_caches
	server_start
}

# A new F2FS has the same inode numbers as the old one, and gets its device number.
another_disk_is_stale() {
	local device
	server_stop
	device=$(findmnt -no SOURCE "$disks/f2fs")
	umount "$disks/f2fs"
	mkfs.f2fs -qf "$device"
	mount "$device" "$disks/f2fs"
	server_start
	fails_with 'Stale file handle' stat --cached=never "$mnt/f2fs"
}

check 'the disks are exported' prepare
((tap_failed == 0)) || bail 'nothing is exported'
for name in "${refused[@]}"; do
	check "$name is refused, with the reason" is_refused "$name"
done
for name in "${served[@]}"; do
	check "$name: a process holds a directory and a file" mount_and_hold "$name"
done
check 'the disks come back with other device numbers' replug
for name in "${served[@]}"; do
	check "$name: the handles have lasted" still_held "$name"
done
check 'another disk in the same place does not answer to old handles' another_disk_is_stale
check 'the daemon exits cleanly' unmount_and_stop
done_testing
