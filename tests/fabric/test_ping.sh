#!/bin/bash
# rnfsctl ping over TCP and UDP, and the RDMA settings, none of which needs a device.
#
# Run: cell check host asan
. tests/harness/tap.sh
: "${BUILD:=build}"
work=$(mktemp -d "${TMPDIR:-/var/tmp}/ping.XXXXXX")
mkdir "$work/share"
echo "$work/share *(rw)" >"$work/exports"

# daemon SETTINGS
daemon() {
	echo "nfs_conf = \"\"; $1" >"$work/rnfsd.conf"
	exec "$BUILD/rnfsd" --config "$work/rnfsd.conf" --exports "$work/exports" --state-dir "$work/state"
}

ping() {
	"$BUILD/rnfsctl" ping "$@"
}

answers() {
	same "$(ping "$@" --json | jq -c '[.ok, .version, .round_trip_ms > 0, [.steps[].step]]')" \
		'[true,3,true,["address","route","connect","NULL"]]'
}

failures_name_their_step() {
	fails_with 'connect +FAILED.*refused' ping 127.0.0.1 --proto tcp --port 2050
	fails_with 'NULL +FAILED.*refused' ping 127.0.0.1 --proto udp --port 2050
	fails_with 'address +FAILED.*look up' ping '' --proto tcp
	same "$(ping 127.0.0.1 --proto tcp --port 2050 --json | jq -c '[.ok, .steps[-1].step]')" \
		'[false,"connect"]'
}

bad_usage_is_explained() {
	fails_with 'usage: rnfsctl ping HOST' ping
	fails_with 'usage: rnfsctl ping HOST' ping ::1 --proto sctp
	fails_with 'usage: rnfsctl ping HOST' ping ::1 --port 65536
	fails_with 'usage: rnfsctl ping HOST' ping ::1 ::1
}

lack_of_receives_is_shown() {
	local counters=/sys/class/infiniband/mlx5_0/ports/1/hw_counters shown
	mount -t tmpfs class /sys/class
	mkdir -p $counters
	echo 42 >$counters/out_of_buffer
	shown=$("$BUILD/rnfsctl" rdma --json | jq -c .ports)
	umount /sys/class
	same "$shown" '[{"device":"mlx5_0","port":1,"out_of_buffer":42}]'
}

# A later list of calls that are allowed takes them out of an earlier one that are denied.
unit_allows_the_doorbell_of_s390() {
	sed -n '/^SystemCallFilter=~.*@raw-io/,$p' systemd/rnfsd.service |
		grep '^SystemCallFilter=[^~]*s390_pci_mmio_write'
}

bad_settings_are_explained() {
	fails_with 'rnfsd.conf:1: rdma_fabrics cannot be "iwarp,roce".*"roce-v2"' \
		daemon 'rdma_fabrics = [ "iwarp", "roce" ];'
	fails_with 'rdma_fabrics cannot be ""' daemon 'rdma_fabrics = [ ];'
	fails_with 'rdma_remote_invalidation.*true' daemon 'rdma_remote_invalidation = 7;'
	fails_with 'rdma_legacy cannot be "solaris".*"always"' daemon 'rdma_legacy = "solaris";'
}

daemon 'udp = true;' 2>"$work/log" &
pid=$!
await 60 grep -qw ready "$work/log" || bail "the daemon does not start: $(<"$work/log")"
check 'ping over TCP' answers 127.0.0.1 --proto tcp
check 'ping over UDP and IPv6' answers --proto udp ::1
check 'a failure names its step' failures_name_their_step
check 'bad usage is explained' bad_usage_is_explained
check "rnfsctl rdma shows an adapter's count of missing Receives" lack_of_receives_is_shown
kill $pid
wait $pid
check 'bad RDMA settings are explained' bad_settings_are_explained
check 'the systemd unit allows the doorbell of s390' unit_allows_the_doorbell_of_s390
rm -rf "$work"
done_testing
