# shellcheck shell=bash
# File systems under the kernel client. Each is mounted on $disks/NAME and exported by itself, and
# the client has it on $mnt/NAME.
#
# The daemon has a network and a /run of its own, so that it and the client can each have an rpcbind.

PROTO=tcp
. tests/harness/mount.sh

disks=$work/disks
server=198.51.100.1

# The daemon must hold no copy of the client's mounts, or it would wait for itself as it exits.
# shellcheck disable=SC2016,SC2034 # the inner shell expands these; server_start uses the array
confine=(nsenter --net=/run/netns/server unshare --mount
	sh -c 'mount --bind "$0/run" /run && umount -l "$0/mnt" && exec "$@"' "$work")

make_network() {
	mkdir "$work/run"
	mount -t tmpfs mounts "$mnt"
	ip -batch - <<-IP
		netns add server
		link add client type veth peer name server netns server
		address add 198.51.100.2/24 dev client
		link set client up
	IP
	ip -n server -batch - <<-IP
		address add $server/24 dev server
		link set server up
		link set lo up
	IP
	"${confine[@]}" rpcbind
}

# on_image NAME MKFS...: makes $work/NAME.img, and mounts it.
on_image() {
	truncate -s 320M "$work/$1.img"
	"${@:2}" "$work/$1.img" >/dev/null
	mount -o loop "$work/$1.img" "$disks/$1"
}

# make_disks NAME...: calls make_NAME for each, and exports them.
make_disks() {
	local name
	modprobe -a loop fuse
	for name; do
		mkdir -p "$disks/$name" "$mnt/$name"
		"make_$name"
		echo "$disks/$name *(rw,no_root_squash,async)"
	done >"$work/exports"
}

# client_mount NAME [OPTIONS]
client_mount() {
	mount.nfs "$server:$disks/$1" "$mnt/$1" -n -o "vers=$VERS,proto=tcp,retry=0${2:+,$2}"
}

# renumber NAME [OPTIONS]: mounts the image again, from another loop device.
renumber() {
	local before device
	before=$(stat -c %d "$disks/$1")
	device=$(losetup --find --show "$work/$1.img")
	umount "$disks/$1"
	mount ${2:+-o "$2"} "$device" "$disks/$1"
	[[ $(stat -c %d "$disks/$1") != "$before" ]]
}

drop_caches() {
	sync
	echo 3 >/proc/sys/vm/drop_caches
}

# hold NAME: leaves a process in the client's "dir", with "dir/file" open and unread.
hold() {
	cd "$mnt/$1/dir" || return
	exec 5<file
	sleep 600 >/dev/null 2>&1 3>&- &
	echo $! >"$work/$1.holder"
}

# still_held NAME: Linux marks a directory as deleted when its name leads to another handle.
still_held() {
	local pid
	pid=$(<"$work/$1.holder")
	same "$(cat "/proc/$pid/fd/5" "/proc/$pid/cwd/file" "$mnt/$1/dir/file")" $'held\nheld\nheld'
	same "$(readlink "/proc/$pid/cwd" "/proc/$pid/fd/5")" "$mnt/$1/dir"$'\n'"$mnt/$1/dir/file"
	kill "$pid"
}

# A hard mount that outlived its daemon would hang the end of the test.
unmount_and_stop() {
	local point
	for point in $(findmnt -rno TARGET -t nfs,nfs4 | grep "^$mnt/" | sort -r); do
		await 20 umount -i "$point"
	done
	server_stop
	umount -i "$disks"/*
}
