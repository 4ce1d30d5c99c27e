#!/bin/bash
# The Linux client under limits so low that its backlog outlasts its time-outs and its lease.
#
# Four mounts, NFSv3 and 4.1 over TCP and RDMA, each have an export of their own. Each writes
# 200 seconds' worth at once, and the NFSv4 ones hold a lock meanwhile. It takes four minutes.
# shellcheck disable=SC2317 # the functions are called through `check`
. tests/harness/mount.sh

mounts=(3-tcp 3-rdma 4.1-tcp 4.1-rdma)

start_all() {
	local each
	for each in "${mounts[@]}"; do
		mkdir "$share/$each"
		echo "$share/$each *(rw,no_root_squash,client_bandwidth=32K,client_iops=5)"
	done >"$work/exports"
	head -c 7M /dev/urandom >"$work/data"
	configure 'delegations = false;' # or the client would keep its locks to itself
	server_start
	for each in "${mounts[@]}"; do
		if [[ $each == 4.1-rdma ]]; then
			# It would otherwise join the session that is there, and so use TCP.
			VERS=4.1 PROTO=rdma other_client "$share/$each" "$mnt/$each"
		else
			VERS=${each%-*} mount_over "${each#*-}" "$share/$each" "$mnt/$each"
		fi
	done
}

# write_under_lock MOUNT
write_under_lock() {
	exec 4>"$mnt/$1/lock"
	flock 4
	dd if="$work/data" of="$mnt/$1/file" bs=1M conv=fsync status=none
	cmp "$work/data" "$share/$1/file"
	[[ $1 == 3-* ]] || "$BUILD/rnfsctl" locks "$share/$1/lock" | grep held
}

write_all() {
	local each writers=()
	for each in "${mounts[@]}"; do
		write_under_lock "$each" &
		writers+=($!)
	done
	for each in "${writers[@]}"; do
		wait "$each"
	done
}

check 'the client mounts' start_all
began=$SECONDS
check 'every write succeeds, and the locks are kept' write_all
diag "that took $((SECONDS - began)) s" "$("$BUILD/rnfsctl" stats | grep -E 'client_|bytes_in')"
is 'the client logs no complaint' "$(dmesg | grep -E 'not responding|lost [0-9]+ locks|NFS:.*error')" ''
finish
