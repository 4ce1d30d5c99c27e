#!/bin/bash
# Everyday work on each file system that people export. docs/filesystems.md has the results.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell full guest plain VERS=3 FS=ext4,xfs,btrfs,f2fs
# Run: cell full guest plain VERS=3 FS=overlay,nfs,bindfs,mergerfs
# Run: cell full guest plain VERS=4.2 FS=ext4,xfs,btrfs,f2fs
# Run: cell full guest plain VERS=4.2 FS=overlay,nfs,bindfs,mergerfs
. tests/filesystems/lib.sh

IFS=, read -ra names <<<"${FS:-ext4,xfs,btrfs,f2fs,overlay,nfs,bindfs,mergerfs}"
entries=600

# seed DIR: what is there before the export begins. On an overlay, it is the lower layer.
seed() {
	mkdir -p "$1/dir"
	echo held >"$1/dir/file"
	"$dirs" populate "$1/large" $entries
}

make_ext4() {
	on_image ext4 mkfs.ext4 -q
	seed "$disks/ext4"
}

make_xfs() {
	on_image xfs mkfs.xfs -q
	seed "$disks/xfs"
}

make_f2fs() {
	on_image f2fs mkfs.f2fs -q
	seed "$disks/f2fs"
}

# "dir" is a subvolume, with another inside it, and "snap" is its snapshot.
make_btrfs() {
	on_image btrfs mkfs.btrfs -q
	btrfs -q subvolume create "$disks/btrfs/dir"
	btrfs -q subvolume create "$disks/btrfs/dir/nested"
	echo older >"$disks/btrfs/dir/file"
	btrfs -q subvolume snapshot "$disks/btrfs"/{dir,snap}
	seed "$disks/btrfs"
}

make_overlay() {
	mkdir "$work"/{lower,upper,scratch}
	seed "$work/lower"
	mount -t overlay -o "lowerdir=$work/lower,upperdir=$work/upper,workdir=$work/scratch" \
		overlay "$disks/overlay"
}

# Another daemon serves this one, over NFSv4.2 alone.
make_nfs() {
	seed "$work/origin"
	echo "$work/origin 127.0.0.1(rw,no_root_squash,async)" >"$work/origin.exports"
	echo 'nfs_conf = ""; v3 = false;' >"$work/origin.conf"
	RNFSD_SOCKET=/run/origin "$BUILD/rnfsd" --config "$work/origin.conf" --port 3049 \
		--exports "$work/origin.exports" --state-dir "$work/origin.state" \
		>"$work/origin.log" 2>&1 3>&- &
	await 60 grep -qw ready "$work/origin.log"
	mount.nfs "127.0.0.1:$work/origin" "$disks/nfs" -n -o vers=4.2,port=3049,retry=0
}

make_bindfs() {
	seed "$work/bound"
	bindfs -o noforget "$work/bound" "$disks/bindfs" 3>&-
}

make_mergerfs() {
	mkdir "$work/branch2"
	seed "$work/branch1"
	mergerfs -o allow_other,noforget,use_ino,inodecalc=devino-hash,minfreespace=1M \
		"$work/branch1:$work/branch2" "$disks/mergerfs" 3>&-
}

prepare() {
	local name
	make_network
	rpcbind
	mkdir -p "$work"/statd/sm{,.bak}
	[[ $VERS != 3 ]] || rpc.statd --no-notify -P "$work/statd"
	make_disks "${names[@]}"
	server_start
	for name in "${names[@]}"; do
		client_mount "$name"
	done
}

has_data() {
	"$data" scribble "$mnt/$1/data" "$disks/$1/data" 100001 20
}

has_names() {
	"$dirs" tree "$mnt/$1/tree" 25
	: >"$mnt/$1/tree/odd näme"
	diff -r --no-dereference "$mnt/$1/tree" "$disks/$1/tree"
	[[ $mnt/$1/tree/link -ef $mnt/$1/tree/file0 ]]
}

# stat --cached=never makes the client ask again, by the handle that it has.
renames() {
	mkdir "$mnt/$1/before"
	cd "$mnt/$1/before"
	exec 5>old
	mv "$mnt/$1"/{before,after}
	mv old new
	stat --cached=never -L . /proc/self/fd/5
	echo written >&5
	exec 5>&-
	same "$(cat new "$disks/$1/after/new")" $'written\nwritten'
}

unlinks_while_open() {
	local line
	mkdir "$mnt/$1/unlinked"
	exec 5>"$mnt/$1/unlinked/file"
	exec 6<"$mnt/$1/unlinked/file"
	rm "$mnt/$1/unlinked/file"
	echo written >&5
	exec 5>&-
	read -r line <&6
	same "$line" written
	exec 6<&-
	await 20 rmdir "$mnt/$1/unlinked"
}

lists() {
	"$dirs" drain "$mnt/$1/large" $entries
	rmdir "$mnt/$1/large"
}

removes() {
	rm -rf "$mnt/$1"/{tree,after}
	[[ ! -e $disks/$1/tree && ! -e $disks/$1/after ]]
}

has_locks() {
	"$locks" hold "$mnt/$1/lock" >"$work/$1.lock" 2>&1 3>&- &
	await 30 grep -q locked "$work/$1.lock"
	fails_with 'temporarily unavailable' "$locks" try "$disks/$1/lock"
	kill $!
	wait $!
	await 30 "$locks" try "$disks/$1/lock"
}

tells_subvolumes_apart() {
	cd "$mnt/btrfs"
	same "$(find . -name file 2>&1 | sort | xargs)" './dir/file ./snap/file'
	fails_with differ diff -q {dir,snap}/file
	cp snap/file dir/nested/file
	cp snap/file dir/file
	same "$(<"$disks/btrfs/dir/file")" older
}

restart() {
	server_stop
	drop_caches
	GRACE=10 server_start
}

# for_each WHAT FUNCTION
for_each() {
	local name
	for name in "${names[@]}"; do
		check "$name: $1" "$2" "$name"
	done
}

check "the client mounts with vers=$VERS" prepare
((tap_failed == 0)) || bail 'nothing is mounted'
for_each 'writes, truncations and reads agree with a model' has_data
for_each 'files, directories and links are made' has_names
for_each 'a working directory and an open file are renamed' renames
for_each 'an open file is unlinked, and stays usable' unlinks_while_open
for_each 'a large directory is listed while it is emptied' lists
for_each 'rm -rf leaves nothing' removes
for_each 'a process holds a directory and a file' hold
check 'the daemon restarts, with the caches dropped' restart
for_each 'the handles have lasted' still_held
for_each 'a lock excludes local processes' has_locks
[[ ! -d $disks/btrfs ]] || check 'btrfs: find, diff and cp tell snapshots apart' tells_subvolumes_apart
check 'the daemon exits cleanly' unmount_and_stop
done_testing
