#!/bin/bash
# The recipes of docs/migrating.md: from the kernel's server to rnfsd and back, under a real systemd
# with the stock units, while a second guest writes under locks. `make takeover` runs it.
# shellcheck disable=SC2317 # the functions are called through `check` and `on_client`
. tests/side/lib.sh
. tests/harness/recipe.sh

# The guest's own root is an overlay, which the kernel cannot export. So both servers have this one.
root=/srv/nfs
units=/run/units
grace=40

# Each of these has another kind of fsid. The last is reached by crossmnt.
disks=(ext4 xfs number uuid btrfs device xfs/below)

# "VERSION PROTO DISK"
writers=({3,4.2}' '{tcp,rdma}' '{ext4,xfs})

loop_mount() {
	mount -o X-mount.mkdir "$(make_disk "$work/$1" "${@:2}" | tail -n 1)" "$root/srv/$1"
}

make_disks() {
	local disk
	mkdir -p $root/srv/{ext4,number,uuid}
	loop_mount xfs mkfs.xfs
	loop_mount btrfs mkfs.btrfs
	loop_mount device mkfs.ext4 -U clear -O ^metadata_csum
	mount -t tmpfs -o X-mount.mkdir tmpfs $root/srv/xfs/below
	for disk in "${disks[@]}"; do
		mkdir "$root/srv/$disk/dir"
		echo "$disk" >"$root/srv/$disk/dir/name"
	done
	cat >/etc/exports <<-EXPORTS
		/srv/ext4   192.0.2.2(rw,no_root_squash,no_subtree_check)
		/srv/xfs    192.0.2.0/24(rw,no_root_squash,no_subtree_check,crossmnt)
		/srv/number lab2(rw,no_subtree_check,fsid=7)
		/srv/uuid   *(rw,no_subtree_check,fsid=0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9)
		/srv/btrfs  *(ro,no_subtree_check)
		/srv/device *(rw,no_subtree_check)
	EXPORTS
	printf '%s\n' '[general]' pipefs-directory=/run/rpc_pipefs '[nfsd]' threads=4 rdma=y \
		rdma-port=20049 lease-time=15 grace-time=$grace >/etc/nfs.conf
}

make_root() {
	local path target
	mkdir -p $units/rnfsd.service.d /run/rpcbind $root/proc
	install -D -t /run/usr/sbin "$BUILD"/{rnfsd,rnfsctl}
	sed s,/usr/local,/run/usr, systemd/rnfsd.service >$units/rnfsd.service
	cp /lib/systemd/system/{nfs-server,nfs-mountd,nfsdcld,rpc-statd,rpcbind}.service \
		/lib/systemd/system/{rpcbind.socket,proc-fs-nfsd.mount} $units
	for target in idle sysinit basic shutdown network network-online nss-lookup rpc_pipefs; do
		printf '[Unit]\nDefaultDependencies=no\n' >$units/$target.target
	done
	printf '[Service]\nStandardOutput=append:/run/log.txt\n' >$units/rnfsd.service.d/log.conf
	ln -sf /proc/self/mounts /etc/mtab
	modprobe -a nfsd rpcrdma
	mount -t rpc_pipefs -o X-mount.mkdir pipefs /run/rpc_pipefs
	for path in /bin /sbin /lib /lib64 /usr /etc /var /run /dev /sys /tmp; do
		if [[ -L $path ]]; then
			cp -P $path $root
		else
			mount --rbind -o X-mount.mkdir $path $root$path
		fi
	done
}

inside() {
	PATH=/run/usr/sbin:$PATH SYSTEMD_UNIT_PATH=$units \
		nsenter --target "$(pgrep -P "$outer")" --pid --mount --root --wd "$@"
}

end_kernel_grace() {
	inside sh -c 'echo Y >/proc/fs/lockd/nlm_end_grace; echo Y >/proc/fs/nfsd/v4_end_grace' || true
}

start_kernel_server() {
	inside systemctl start nfsdcld
	sleep 2 # nfsd records no clients unless nfsdcld is watching when it starts
	inside systemctl enable --now nfs-server
	[[ -e /run/rpc_pipefs/nfsd/cld ]]
	end_kernel_grace
}

# These run on the client. The kernel would take two NFSv4 mounts of one server for one.
mount_as() {
	local port=2049
	[[ $3 == tcp ]] || port=20049
	[[ $2 == 3 || $3 == tcp ]] || echo lab2-rdma >/proc/sys/kernel/hostname
	mount.nfs "192.0.2.1:$4" "$1" -o "vers=$2,proto=$3,port=$port,actimeo=1,retry=0"
	echo lab2 >/proc/sys/kernel/hostname
	grep -q " $1 .*,vers=$2,.*,proto=$3,.*,local_lock=none," /proc/mounts
}

# work_in DIR NAME COMMAND...
work_in() {
	env -C "$1" "${@:3}" >"$work/$2.out" 2>&1 &
	echo "$! $1" >>"$work/workers"
}

start_clients() {
	local writer version proto disk dir
	start_statd
	for writer in "${writers[@]}"; do
		read -r version proto disk <<<"$writer"
		dir=/mnt/$version-$proto-$disk
		mkdir "$dir"
		mount_as "$dir" "$version" "$proto" "/srv/$disk"
		work_in "$dir/dir" "$version-$proto-$disk" "$locks" trickle "$version-$proto"
	done
	mkdir /mnt/top
	mount_as /mnt/top 4.0 tcp /
	for disk in "${disks[@]}"; do
		work_in "/mnt/top/srv/$disk/dir" idle sleep infinity
	done
	for disk in number uuid btrfs device; do
		mkdir "/mnt/$disk"
		mount_as "/mnt/$disk" 3 tcp "/srv/$disk"
		work_in "/mnt/$disk/dir" idle sleep infinity
	done
	work_in /mnt/3-tcp-xfs/below/dir idle sleep infinity
}

# A client that is given another handle for a directory detaches the one that it had.
directories_are_the_same() {
	local pid dir
	while read -r pid dir; do
		[[ $dir -ef /proc/$pid/cwd && -s /proc/$pid/cwd/name ]] || { ls -l "/proc/$pid/cwd" "$dir"; false; }
		same "$(readlink "/proc/$pid/cwd")" "$dir"
	done <"$work/workers"
	same "$(dmesg | grep -iE '(NFS|lockd).*(lost|reclaim|changed|stale)' || true)" ''
}

# Prints "FILE RECORDS" for each.
stop_writers() {
	local pid dir writer version proto disk
	while read -r pid dir; do
		kill "$pid"
	done <"$work/workers"
	for writer in "${writers[@]}"; do
		read -r version proto disk <<<"$writer"
		await 90 grep -qx '[0-9]*' "$work/$version-$proto-$disk.out"
		echo "$disk/dir/$version-$proto $(tail -n 1 "$work/$version-$proto-$disk.out")"
	done
}

writers_said() {
	(cd "$work" && grep -v locked -- *-*.out) || true
}

# These run on the server. Trying a lock could take it from a client that has yet to reclaim it.
all_are_locked() {
	local major minor inode key count=0 held
	held=$(</proc/locks)
	while read -r major minor inode; do
		printf -v key 'WRITE [-0-9]+ %02x:%02x:%d ' "$major" "$minor" "$inode"
		[[ $held =~ $key ]] && ((++count))
	done < <(stat -c '%Hd %Ld %i' $root/srv/{ext4,xfs}/dir/*-* 2>/dev/null)
	((count == ${#writers[@]}))
}

sizes() {
	stat -c '%s %n' $root/srv/{ext4,xfs}/dir/*-*
}

all_have_grown() {
	! sizes | grep -qxFf "$work/sizes"
}

clients_carry_on() {
	await $((grace + 20)) all_are_locked
	"$@"
	sizes >"$work/sizes"
	await 90 all_have_grown
	on_client directories_are_the_same
}

follow_inside() {
	inside bash -exc "$(recipe docs/migrating.md "$1")"
}

refuses_other_exports() {
	fails_with 'lacks kernel_handles' inside rnfsctl takeover
	sed 's/)/,kernel_handles)/; s/(ro/(rw/' /etc/exports >/run/exports
	echo 'exports = "/run/exports"; rdma = false;' >/run/rnfsd.conf
	fails_with 'btrfs has .* in rnfsd, but .*listens on rdma 20049' \
		inside rnfsctl takeover --config /run/rnfsd.conf
	inside systemctl is-active nfs-server rpc-statd
}

grace_is_over() {
	[[ $(inside rnfsctl status --json | jq .grace_seconds) == 0 ]]
}

names_the_client() {
	same "$(inside rnfsctl clients --json | jq -r '[.kernel_handles[].address] | unique[]')" 192.0.2.2
	same "$(inside rnfsctl clients --json | jq '.kernel_handles | length')" 6
}

# A host that the kernel's server has no record of must be able to reclaim there too.
forget_clients() {
	rm -f /var/lib/nfs/sm/*
	sqlite3 /var/lib/nfs/nfsdcld/main.sqlite "DELETE FROM \"$(sqlite3 /var/lib/nfs/nfsdcld/main.sqlite \
		"SELECT printf('rec-%016x', current) FROM grace")\""
}

nothing_is_lost() {
	local file records
	on_client stop_writers >"$work/written"
	same "$(wc -l <"$work/written")" ${#writers[@]}
	while read -r file records; do
		"$locks" verify "$root/srv/$file" "$records"
	done <"$work/written"
}

refuses_forgeries() {
	tests/lab/isolate env BUILD="$BUILD" TRANSPORT=tcp TMPDIR="$root/srv/$1" \
		build/tests/wire/test_kernel_handles forged
}

[[ $ROLE == server ]] || obey
await 90 dial_client || bail 'the client does not come up'
check 'the disks are made' make_disks
check 'both servers are installed' make_root
SYSTEMD_UNIT_PATH=$units SYSTEMD_GENERATOR_PATH=/none container=test \
	unshare --pid --fork --kill-child --cgroup --root=$root --mount-proc \
	/lib/systemd/systemd --unit=idle.target --log-target=null >/dev/null 2>&1 3>&- 4>&- &
outer=$!
trap 'kill -KILL $outer' EXIT
await 120 test -S /run/systemd/private || bail 'systemd does not start'
check "the kernel's server starts" start_kernel_server
((tap_failed == 0)) || bail 'there is no server'
check 'clients mount, lock and write' on_client start_clients
check "the kernel's server serves them" clients_carry_on
((tap_failed == 0)) || bail 'there is nothing to take over'

check 'a move to other exports or ports is refused' refuses_other_exports
check 'rnfsd takes over' follow_inside Move
check 'the clients reclaim their locks, and carry on' clients_carry_on await $((grace + 20)) grace_is_over
check 'rnfsctl names the client on each export' names_the_client
diag "$(</run/log.txt)"
((tap_failed == 0)) || bail "the writers said: $(on_client writers_said)"

check "the kernel's old records are erased" forget_clients
check "the kernel's server takes over" follow_inside 'Go back'
check 'the clients reclaim their locks again, and carry on' clients_carry_on end_kernel_grace
check 'no writer saw an error, and all that they wrote is there' nothing_is_lost
diag "$(on_client writers_said)"
check 'forged handles are refused on ext4' refuses_forgeries ext4
check 'forged handles are refused on XFS' refuses_forgeries xfs
done_testing
