#!/bin/bash
# File data: what the client writes is what the server's disk has, and the other way round.
#
# Run: cell full guest plain VERS=4.2 PROTO=rdma DAEMON_UID=0 EXPORT_FS=overlay
# Run: cell full guest plain VERS=4.2 PROTO=tcp XPRTSEC=mtls
# Run: mount_cells 1 3 4.0 4.1 4.2
. tests/harness/mount.sh

# Small transfers go inline over RDMA, and larger ones in chunks.
small_transfers() {
	nfs_mount "$share" "$work/small" nosharecache,rsize=1024,wsize=1024
	"$data" scribble "$work/small/small" "$share/small" 9001 20
}

many_connections() {
	nfs_umount_all
	nfs_mount "$share" "$mnt" nconnect=4
	"$data" parallel "$mnt" "$share"
	# The ninth field of a transport's line counts replies.
	same "$(awk '$1 == "xprt:" && $9 > 0' /proc/self/mountstats | wc -l)" 4
}

begin
for mode in buffered direct; do
	check "$mode writes of awkward sizes reach the disk" "$data" write $mode "$mnt" "$share"
	check "$mode reads of awkward sizes match the disk" "$data" read $mode "$mnt" "$share"
done
check 'random writes, truncations and reads agree with a model' \
	"$data" scribble "$mnt/scribble" "$share/scribble" 300001 100
check 'so they do with rsize and wsize of 1 KiB' small_transfers
check 'data beyond 4 GiB lands where it was sent' "$data" far "$mnt/far" "$share/far"
check 'parallel writers use all four connections of nconnect=4' many_connections
finish
