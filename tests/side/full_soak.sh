#!/bin/bash
# Contended, blocking lock-and-write rounds on one file. A client makes its own processes wait for
# each other, so each process here has a mount of its own, and all the waiting is the server's.
#
# Run: cell full host plain
. tests/side/lib.sh

rounds=500 # for each of two processes on each version

mount_more() {
	mount_at /mnt/v3b 3 rdma6
	mount_at /mnt/v4b 4.1 rdma6
}

soak() {
	: >$share/counter
	on_client contend $rounds /mnt/v{3,3b,4,4b}/counter >"$work/turns"
	same "$("$counter" show $share/counter)" $((4 * rounds))
}

two_hosts $share
check 'the client mounts twice more, over IPv6' on_client mount_more
check "$((2 * rounds)) rounds on NFSv3 and as many on NFSv4 lose no update" soak
diag "$(<"$work/turns")"
# A client whose grant is lost asks again after 30 s, which would hide the loss.
is 'no NFSv3 lock was asked for twice' "$(nlm_calls lock)" $((2 * rounds))
check 'the daemon exits cleanly' server_stop
done_testing
