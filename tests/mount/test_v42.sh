#!/bin/bash
# What NFSv4.2 adds. The client can fake most of it, so each check counts the calls it sent too.
#
# Run: mount_cells 1 4.2
VERS=4.2
. tests/harness/mount.sh

xfs=$work/xfs xfs_mnt=$work/xfs-mnt
mkdir "$xfs"
exports "$share" "$xfs"
head -c 9000001 /dev/urandom >"$work/sample"

attach_xfs() {
	local device
	device=$(make_disk "$work/image" mkfs.xfs -m reflink=1)
	mount "$device" "$xfs"
	losetup --detach "$device" # takes effect at the unmount
}

# sent OPERATION [MOUNTPOINT]
sent() {
	(($(calls "$@") > 0)) || { echo "the client sent no $1"; return 1; }
}

allocate() {
	fallocate -l 4MiB "$mnt/allocated"
	sent ALLOCATE
	same "$(stat -c %s "$mnt/allocated")" 4194304
	(($(stat -c %b "$share/allocated") >= 8192))
}

punch() {
	head -c 3M "$work/sample" | tee "$work/sparse" >"$share/sparse"
	fallocate --punch-hole -o 1MiB -l 1MiB "$work/sparse"
	fallocate --punch-hole -o 1MiB -l 1MiB "$mnt/sparse"
	sent DEALLOCATE
	cmp "$work/sparse" "$share/sparse"
	(($(stat -c %b "$share/sparse") < 5000))
}

seek() {
	same "$(xfs_io -r -c 'seek -a -r 0' "$mnt/sparse" | xargs)" \
		'Whence Result DATA 0 HOLE 1048576 DATA 2097152 HOLE 3145728'
	sent SEEK
}

# The client never uses READ_PLUS over RDMA.
read_holes() {
	cmp "$work/sparse" "$mnt/sparse"
	[[ $PROTO == rdma* ]] || sent READ_PLUS
}

# copy OFFSET LENGTH: the client allows an asynchronous copy above twice its rsize.
copy() {
	local before
	before=$(calls COPY)
	cp "$work/sample" "$share/source"
	"$data" copy "$mnt/source" "$mnt/copy$2" "$1" "$2"
	(($(calls COPY) > before))
	same "$(stat -c %s "$share/copy$2") $(calls WRITE)" "$2 0"
	cmp -i "$1:0" -n "$2" "$work/sample" "$share/copy$2"
}

clone() {
	cp "$work/sample" "$xfs/source"
	cp --reflink=always "$xfs_mnt/source" "$xfs_mnt/clone"
	sent CLONE "$xfs_mnt"
	cmp "$work/sample" "$xfs/clone"
	filefrag -v "$xfs/clone" | grep shared
}

attributes() {
	: >"$mnt/tagged"
	setfattr -n user.sent -v one "$mnt/tagged"
	setfattr -n user.found -v two "$share/tagged"
	setfattr -n trusted.hidden -v three "$share/tagged"
	same "$(getfattr --absolute-names --only-values -n user.sent "$share/tagged")" one
	same "$(getfattr --absolute-names -d -m '^(user|trusted)' "$mnt/tagged" | tail -n +2 | xargs)" \
		'user.found=two user.sent=one'
	fails_with 'Permission denied' as 1000 setfattr -n user.sent -v other "$mnt/tagged"
	setfattr -x user.sent "$mnt/tagged"
	fails_with 'No such attribute' getfattr -n user.sent "$share/tagged"
	fails_with 'No such attribute' getfattr -n user.sent "$mnt/tagged"
}

# Too large for ext4, and to go inline over RDMA.
large_attribute() {
	local value
	printf -v value '%060001d' 7
	setfattr -n user.sent -v "$value" "$xfs_mnt/source"
	setfattr -n user.found -v "$value" "$xfs/source"
	[[ $(getfattr --absolute-names --only-values -n user.sent "$xfs/source") == "$value" ]]
	[[ $(getfattr --absolute-names --only-values -n user.found "$xfs_mnt/source") == "$value" ]]
}

check 'an XFS disk is attached' attach_xfs
begin
check 'the XFS disk is mounted' nfs_mount "$xfs" "$xfs_mnt"
check 'ALLOCATE reserves space' allocate
check 'DEALLOCATE punches a hole' punch
check 'SEEK finds it' seek
check 'it reads as zeros' read_holes
check 'a small COPY is done on the server' copy 3 70001
check 'and a large one' copy 0 9000001
check 'CLONE shares blocks on XFS' clone
check 'CLONE is refused on ext4' fails_with 'not supported' cp --reflink=always "$mnt"/{source,clone}
check 'extended attributes are set, listed, guarded and removed' attributes
check 'one of 60,001 bytes goes both ways' large_attribute
finish
