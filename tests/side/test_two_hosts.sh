#!/bin/bash
# Locks, their reclaim, and the stock tools of the side protocols, between two machines.
#
# Run: needs guests
# Run: cell check host plain
. tests/side/lib.sh

limited=/srv/nfs/limited

# excludes MOUNTPOINT OTHER_MOUNTPOINT
excludes() {
	on_client hold "$1/file"
	on_client await_held
	on_client refused "$2/file"
	refused $share/file
	on_client let_go "$2/file"
}

has_waiter() {
	(($(nlm_calls lock) > $1))
}

local_excludes() {
	local before
	hold $share/file
	await_held
	on_client refused /mnt/v{3,4}/file
	before=$(nlm_calls lock)
	on_client hold /mnt/v3/file
	await 20 has_waiter "$before"
	kill "$(<"$work/holder")"
	on_client await_held
	same "$(nlm_calls lock)" $((before + 1))
	on_client let_go /mnt/v4/file
}

counts_right() {
	: >$share/counter
	on_client contend 20 /mnt/v{3,4}/counter
	same "$("$counter" show $share/counter)" 40
}

finds_programs() {
	same "$(rpcinfo -p lab1 | awk 'NR > 1 && $1 != 100000 { print $5 "/" $2 "/" $3 }' | sort | xargs)" \
		"$(echo mountd/{1,2,3}/{tcp,udp} nfs/{3,4}/tcp nfs_acl/3/tcp nlockmgr/4/{tcp,udp} \
			rquotad/{1,2}/{tcp,udp} status/1/{tcp,udp})"
	rpcinfo -T tcp lab1 nlockmgr 4
	rpcinfo -T udp lab1 status 1
}

shows_mounts() {
	same "$(showmount -e --no-headers lab1 | xargs)" \
		"$limited 192.0.2.2,2001:db8::2 $share 192.0.2.2,2001:db8::2"
	same "$(showmount -a --no-headers lab1)" "192.0.2.2:$share"
	same "$(showmount -d --no-headers lab1)" $share
}

acls_agree() {
	local wanted
	mkdir $share/acl
	setfacl -m u:1500:rwx $share/acl
	on_client setfacl -m g:1600:r,d:u:1700:rw /mnt/v3/acl
	wanted=$(getfacl -cnp $share/acl)
	[[ $wanted == *user:1500:rwx*group:1600:r--*default:user:1700:rw-* ]]
	same "$(on_client getfacl -cnp /mnt/v3/acl)" "$wanted"
	on_client as 1500 touch /mnt/v3/acl/new
	[[ $(getfacl -cnp $share/acl/new) == *user:1700:rw-* ]]
	[[ $(on_client nfs4_getfacl /mnt/v4/acl) == *A::1500:rwaDx*A:g:1600:r*A:fdi:1700:rw* ]]
	on_client setfacl -b /mnt/v3/acl
	same "$(getfacl -sp $share/acl)" ''
}

make_limited_disk() {
	mkdir -p $limited
	mount -t xfs -o uquota,gquota "$(make_disk "$work/xfs" mkfs.xfs)" $limited
	xfs_quota -x -c 'limit bsoft=1m bhard=2m isoft=10 ihard=20 1500' \
		-c 'limit -g bhard=6t 1600' $limited
}

# figures ID OPTION...: blocks used, soft and hard limits, then the same for files.
figures() {
	as "$1" quota -w -p "${@:2}" | awk '/^ *192/ { print $2, $3, $4, $6, $7, $8 }'
}

quota_agrees() {
	mount_at /mnt/limited 3 rdma $limited
	as 1500:1600 dd if=/dev/zero of=/mnt/limited/data bs=64k count=1 conv=fsync status=none
	same "$(figures 1500)" '64 1024 2048 1 10 20'
	same "$(figures 0 -u 1500)" '64 1024 2048 1 10 20'
	same "$(figures 1500:1600 -g)" "64 0 $((6 << 30)) 1 0 0"
}

[[ $ROLE != server ]] || check 'the server has a disk with quotas' make_limited_disk
[[ $ROLE != server ]] || configure 'insecure_quota = true;'
two_hosts $share $limited
check 'an NFSv3 lock excludes NFSv4 and local ones' excludes /mnt/v3 /mnt/v4
check 'an NFSv4 lock excludes NFSv3 and local ones' excludes /mnt/v4 /mnt/v3
check 'a local lock excludes both, and an NFSv3 waiter is granted it without asking again' local_excludes
check 'a counter under contended locks comes out right' counts_right
check 'rpcinfo finds every program' on_client finds_programs
check 'showmount lists the exports and the mounts' on_client shows_mounts
check 'getfacl, setfacl and nfs4_getfacl agree with the server' acls_agree
check 'quota reports users and groups' on_client quota_agrees
check 'after kill -9 and a restart, the client reclaims its lock' reclaims
check 'the daemon exits cleanly' server_stop
done_testing
