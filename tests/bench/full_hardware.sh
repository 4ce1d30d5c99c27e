#!/bin/bash
# The comparison for real adapters runs to its end, here with both servers in the guest itself.
#
# Run: cell full guest plain
. tests/harness/tap.sh

share=/srv/nfs/hardware

compares() {
	local table
	# The guest has no ssh, so a stand-in runs each command here.
	printf '%s\n' '#!/bin/bash' 'shift; exec bash -c "$*"' | install -D /dev/stdin "$TMPDIR/bin/ssh"
	table=$(PATH=$TMPDIR/bin:$PATH KERNEL_PORT=3050 ROUNDS=1 RUNTIME=200ms SIZE=4M \
		JOBS='randread:4k:1 write:1M:2' tests/bench/hardware 192.0.2.1:$share)
	same "$(awk '$1 ~ /^[34]/ && $2 > 0 && $4 > 0' <<<"$table" | wc -l)" 4
}

leaves_nothing() {
	same "$(ls -A $share; findmnt -n -t nfs,nfs4)" ''
	await 60 fails_with '' pgrep -x rnfsd
}

mkdir -p $share
tests/bench/kernel-server start $share sync >/dev/null || bail 'the kernel server did not start'
check 'each job is timed on both servers and versions' compares
check 'no file, mount or process is left' leaves_nothing
tests/bench/kernel-server stop
done_testing
