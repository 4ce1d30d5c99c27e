#!/bin/bash
# What an administrator sees and does: rnfsctl ping and rdma, rdma_fabrics, and a device that is
# deleted and added again under a kernel client that is writing.
#
# Run: cell check guest asan
# Run: cell full guest plain FORCE_DEFER=1
VERS=3 PROTO=rdma
. tests/harness/mount.sh

ctl=$BUILD/rnfsctl
link=$(rdma link show rxe0/1 | sed 's/.*netdev //; s/ *$//')

ping_shows_each_step() {
	local pattern='^address +ok .*rxe0.*route +ok .*connect +ok .*roce-v2; inline calls 4096, '
	pattern+='replies 4096 bytes.*remote invalidation.*NULL +ok .*version 3; 7 credits$'
	"$ctl" ping 192.0.2.1 | tee "$work/ping"
	[[ $(<"$work/ping") =~ $pattern ]]
}

ping_speaks_json() {
	same "$("$ctl" ping 2001:db8::1 --json |
		jq -c '[.ok, .fabric, .inline_reply, .round_trip_ms > 0, [.steps[].step]]')" \
		'[true,"roce-v2",4096,true,["address","route","connect","NULL"]]'
}

ping_names_the_step_that_failed() {
	fails_with 'connect +FAILED.*refused; is RDMA turned on' "$ctl" ping 192.0.2.1 --port 20050
	fails_with 'address +FAILED.*does the route' "$ctl" ping 198.51.100.1
}

connection_is_listed() {
	same "$("$ctl" rdma --json | jq -c '.connections[] | del(.client)')" \
		'{"device":"rxe0","fabric":"roce-v2","inline_reply":4096,"remote_invalidation":true,"legacy":false}'
}

# The fields of the "xprt: rdma" line in mountstats, after that word.
xprt_field() {
	awk -v field="$1" '$1 == "xprt:" && $2 == "rdma" { print $(field + 2) }' /proc/self/mountstats
}

# Linux ends each of these Write chunks with one pad segment, which must stay valid.
odd_reads_are_invalidated_remotely() {
	local connects=3 local_invalidations=25 before
	head -c 81930 /dev/urandom >"$share/odd"
	before=$(xprt_field $connects)/$(xprt_field $local_invalidations)
	dd if="$mnt/odd" iflag=direct bs=8193 status=none | cmp - "$share/odd"
	same "$(xprt_field $connects)" "${before%/*}"
	dd if="$mnt/odd" iflag=direct bs=8192 status=none | cmp - "$share/odd"
	same "$(xprt_field $local_invalidations)" "${before#*/}"
}

copied() {
	stat -c %s "$share/copy"
}

has_reached() {
	(($(copied) >= $1))
}

await_progress() {
	await 60 has_reached $(($(copied) + (1 << 20)))
}

# The writer goes on until it is told to stop, so it is at work at each removal.
device_comes_and_goes() {
	local writer rounds
	head -c 1M /dev/urandom >"$work/original"
	: >"$share/copy"
	until [[ -e $work/enough ]]; do
		cat "$work/original"
		echo >>"$work/rounds"
	done | dd of="$mnt/copy" bs=256K iflag=fullblock oflag=direct status=none &
	writer=$!
	for _ in 1 2; do
		await_progress
		timeout 60 rdma link delete rxe0
		rdma link add rxe0 type rxe netdev "$link"
	done
	await_progress
	: >"$work/enough"
	wait $writer
	for ((rounds = $(wc -l <"$work/rounds"); rounds > 0; rounds--)); do
		cat "$work/original"
	done | cmp - "$share/copy"
	(($(xprt_field 3) >= 3))
}

unused_device_can_be_deleted() {
	nfs_umount_all
	# The plain rnfsctl is quick enough for a device to be used and gone within a second.
	for _ in 1 2 3; do
		timeout 60 rdma link delete rxe0
		build/rnfsctl ping 192.0.2.1 --proto tcp
		rdma link add rxe0 type rxe netdev "$link"
		await 20 build/rnfsctl ping 192.0.2.1
	done
}

daemon_waits_for_a_device() {
	server_stop
	timeout 60 rdma link delete rxe0
	configure 'rdma_fabrics = [ "infiniband", "roce-v1" ];'
	server_start
	logged 'there is no RDMA device'
	rdma link add rxe0 type rxe netdev "$link"
	await 20 logged 'now listening on 0.0.0.0:20049'
}

other_fabrics_are_refused() {
	fails_with 'connect +FAILED.*refused' "$ctl" ping 192.0.2.1
	logged 'roce-v2 is not among rdma_fabrics'
	server_stop
	configure 'rdma_fabrics = "roce-v2";'
	server_start
	"$ctl" ping 192.0.2.1
}

suggested_mount_works() {
	local command pid
	"$BUILD/rnfsd" "$share" --rdma --port 3049 --mount-port 30048 --rdma-port 30049 \
		--state-dir "$work/quick" &>"$work/quick.log" &
	pid=$!
	await 60 grep -qw ready "$work/quick.log"
	read -ra command < <(grep proto=rdma "$work/quick.log")
	echo hello >"$share/greeting"
	timeout 60 "${command[@]::${#command[@]}-1}" "$mnt"
	same "$(<"$mnt/greeting")" hello
	nfs_umount_all
	kill $pid
	wait $pid
}

check 'the command that "rnfsd DIR --rdma" prints mounts it' suggested_mount_works
begin
check 'rnfsctl rdma lists the connection' connection_is_listed
check 'ping shows each step, the fabric and the sizes' ping_shows_each_step
check 'ping speaks JSON, and IPv6' ping_speaks_json
check 'ping names the step that failed' ping_names_the_step_that_failed
check "replies invalidate the client's handles, but never its pad" odd_reads_are_invalidated_remotely
check 'a writer loses nothing when the device is deleted and added' device_comes_and_goes
check 'a device with no connection can be deleted too' unused_device_can_be_deleted
check 'started with no device, the daemon listens when one comes' daemon_waits_for_a_device
check 'rdma_fabrics admits those that it names, and no other' other_fabrics_are_refused
finish
