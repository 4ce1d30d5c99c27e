#!/bin/bash
# The first steps of README.md and docs/install.md, and docs/recipes.md, with the kernel's client.
# shellcheck disable=SC2119,SC2317 # the functions are called through `scenario`
#
# Run: cell full guest plain
. tests/manual/lib.sh

page=docs/recipes.md

# The unit itself is tested in tests/daemon/full_systemd.sh.
systemctl() {
	case $* in
	'enable rnfsd') ;;
	'enable --now rnfsd' | 'restart rnfsd') start ;;
	*) return 1 ;;
	esac
}

readme() {
	follow README.md rnfsd 2
	follow README.md rnfsd 3
	mounted_with /mnt vers=4.2
	touch /mnt/new
	[[ -e /srv/data/new ]]
	unmount_all
	stop
}
scenario "the README's first screen" readme

first_export() {
	follow docs/install.md 'The first export' >"$scratch/said"
	eval "$(sed -n 's/^NFSv4: //p' "$scratch/said")"
	mounted_with /mnt vers=4.2
	unmount_all
	stop
}
scenario 'the first export' first_export

as_alice() {
	setpriv --reuid alice --regid alice --clear-groups "$@"
}

homes() {
	echo 'alice:x:4001:4001::/home/alice:/bin/sh' >>/etc/passwd
	echo 'alice:x:4001:' >>/etc/group
	follow $page 'Home directories' 1
	follow $page 'Home directories' 2
	mounted_with /home vers=4.2 local_lock=none
	as_alice flock /home/alice/lock sh -c 'echo hello >/home/alice/note'
	same "$(stat -c %U /srv/home/alice/note) $(</srv/home/alice/note)" 'alice hello'
	fails_with 'Permission denied' cat /home/alice/note
	says '^admitted' rnfsctl explain 192.0.2.7 /srv/home
	unmount_all
	stop
}
scenario 'home directories' homes

scratch_space() {
	follow $page 'Scratch space over RDMA' 1
	follow $page 'Scratch space over RDMA' 2
	mounted_with /scratch vers=4.2 proto=rdma nconnect=4
	cp /bin/bash /scratch/copy
	cmp /bin/bash /srv/scratch/copy
	says rxe0 rnfsctl rdma
	rnfsctl ping 192.0.2.1
	unmount_all
	stop
}
scenario 'scratch space over RDMA' scratch_space

# fills VERSION ERROR: the export has 8 MiB, on a disk of 320.
fills() {
	local apollo=/srv/projects/apollo options=vers=$1,proto=tcp,retry=0
	[[ $1 != 3 ]] || options+=,nolock,mountport=20048,port=2049
	mount -t nfs -o "$options" 192.0.2.1:$apollo /mnt
	same "$(df --output=size,used -BM /mnt | awk 'END { print $1 }')" 8M
	mkdir "/mnt/$1"
	dd if=/dev/zero "of=/mnt/$1/first" bs=1M count=5 conv=fsync status=none
	(($(df --output=avail -BK /mnt | tr -cd 0-9) <= 3 * 1024))
	fails_with "$2" dd if=/dev/zero "of=/mnt/$1/second" bs=1M count=5 conv=fsync
	[[ $1 == 3 ]] || fails_with "$2" fallocate -l 20M "/mnt/$1/third"
	(($(du -sk $apollo | cut -f1) <= 8 * 1024))
	rm -r "/mnt/${1:?}"
	umount /mnt
	await 60 is_empty
}

# XFS gives back the space of a removed file in the background.
is_empty() {
	(($(df --output=used -BK /srv/projects/apollo | tr -cd 0-9) < 1024))
}

# size HEADING ERROR
size() {
	local disk
	truncate -s 320M /srv/a/disk
	disk=$(losetup --find --show /srv/a/disk)
	start
	follow $page "$1" 1 "s,/dev/sdX,$disk,; s/100G/8M/"
	follow $page 'Export it'
	fills 4.2 "$2"

	rnfsctl exportfs -o no_root_squash 192.0.2.0/24:/srv/projects/apollo
	fills 3 "$2"
	fills 4.2 "$2"
	stop
	umount /srv/projects
	losetup -d "$disk"
}
modprobe loop
scenario 'a project quota on XFS binds users and root, and df shows it' size 'On XFS' 'No space left'
scenario 'so does one on ext4' size 'On ext4' 'Disk quota exceeded'

done_testing
