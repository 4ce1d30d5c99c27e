#!/bin/bash
# The Linux client on each provider and kernel. On Soft-iWARP the link has 30 ms of delay, in which
# completions run ahead of the data.
#
# Run: cell full guest plain VERS=3 PROTO=rdma
# Run: cell full guest plain VERS=4.0 PROTO=rdma
# Run: cell full guest plain VERS=4.2 PROTO=rdma
# Run: cell full guest-iwarp plain VERS=3 PROTO=rdma
# Run: cell full guest-iwarp plain VERS=4.0 PROTO=rdma
# Run: cell full guest-iwarp plain VERS=4.2 PROTO=rdma
# Run: cell full guest-newest plain VERS=3 PROTO=rdma
# Run: cell full guest-newest plain VERS=4.0 PROTO=rdma
# Run: cell full guest-newest plain VERS=4.2 PROTO=rdma
. tests/harness/mount.sh

fabric=roce-v2
if [[ -e /sys/class/infiniband/siw0 ]]; then
	fabric=iwarp
	tc qdisc add dev lo root netem delay 30ms
	trap 'tc qdisc del dev lo root' EXIT
fi

# Many calls are outstanding at once, in both directions.
copies_are_exact() {
	head -c 2M /dev/urandom >"$share/original"
	dd if="$share/original" of="$mnt/copy" bs=1M conv=fsync status=none
	cmp "$share/copy" "$share/original"
	dd if="$mnt/original" bs=2M iflag=direct status=none | cmp - "$share/original"
}

with_small_transfers() {
	nfs_umount_all
	nfs_mount "$share" "$mnt" rsize=65536,wsize=65536
	rm "$share"/{original,copy}
	"$@"
	no_connection_was_lost
}

# The third field of the transport's line counts connections and disconnections.
no_connection_was_lost() {
	same "$(awk '$1 == "xprt:" && $2 == "rdma" { print $5 }' /proc/self/mountstats)" 1
	if logged 'closing the connection'; then return 1; fi
}

ping_reports_the_fabric() {
	same "$("$BUILD/rnfsctl" ping 192.0.2.1 --json | jq -c '[.fabric, .read_depth > 0]')" \
		"[\"$fabric\",true]"
}

begin
check 'random writes, truncations and reads agree with a model' \
	"$data" scribble "$mnt/scribble" "$share/scribble" 1300001 60
check 'parallel writers and readers get their own data' "$data" parallel "$mnt" "$share"
check 'copies are exact' copies_are_exact
check 'no connection was lost' no_connection_was_lost
check 'so it is with rsize and wsize of 64 KiB' with_small_transfers copies_are_exact
check "ping reports $fabric, and its Reads" ping_reports_the_fabric
finish
