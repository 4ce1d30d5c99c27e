#!/bin/bash
# The kernel's client on a cable that loses the server's packets: in bursts, and then for so long
# that the server gives its connections up. A change that ran twice would fail its second time.
#
# Run: cell full host plain
. tests/side/lib.sh

mounts=(3/rdma 4.0/rdma 4.1/rdma 3/tcp)
workers=(a b c)
declare -A ports=([rdma]=20049 [tcp]=2049)

mount_all() {
	local mount
	for mount in "${mounts[@]}"; do
		mkdir -p "/mnt/$mount"
		mount.nfs "192.0.2.1:$share/$mount" "/mnt/$mount" \
			-o "vers=${mount%/*},proto=${mount#*/},port=${ports[${mount#*/}]},nosharecache,retry=0"
		grep -q " /mnt/$mount .*,vers=${mount%/*},.*,proto=${mount#*/}," /proc/mounts
	done
}

churn() {
	mkdir "$1" "$1/from" "$1/to"
	until [[ -e /run/enough ]]; do
		mkdir "$1"/from/{1..20}
		mv "$1"/from/{1..20} "$1/to"
		rmdir "$1"/to/{1..20}
	done
	rmdir "$1/from" "$1/to"
	: >"$1/finished"
}

start_churning() {
	local mount worker
	for mount in "${mounts[@]}"; do
		for worker in "${workers[@]}"; do
			churn "/mnt/$mount/$worker" >>/run/churn-log 2>&1 &
			echo $! >>/run/churners
		done
	done
}

have_stopped() {
	local pid
	for pid in $(</run/churners); do
		[[ ! -e /proc/$pid/cwd ]] || return
	done
}

stop_churning() {
	: >/run/enough
	await 120 have_stopped
	same "$(</run/churn-log)" ''
}

# The client's packets arrive, and the server's go to an address that nobody has.
lose_replies() {
	ip neighbour replace 192.0.2.2 lladdr 52:54:00:00:00:ff dev eth0
}

repair() {
	ip neighbour replace 192.0.2.2 lladdr 52:54:00:00:00:02 dev eth0
}

counter_is() {
	"$BUILD/rnfsctl" stats --json | jq -e "$1" >/dev/null
}

bursts() {
	for _ in {1..10}; do
		lose_replies
		sleep 0.2
		repair
		sleep 0.5
	done
}

# Calls in flight run and get no reply. Then nothing passes either way, or the client would reconnect.
outage() {
	local status=0
	lose_replies
	sleep 1
	echo 1 >/proc/sys/net/ipv4/conf/eth0/rp_filter
	ip route add blackhole 192.0.2.2
	await 60 counter_is '.connections.rdma == 0' || status=$?
	ip route delete blackhole 192.0.2.2
	repair
	return $status
}

# An outage may catch only calls that change nothing, and then proves nothing.
outages() {
	local mount
	for _ in {1..5}; do
		outage
		for mount in "${mounts[@]}"; do
			on_client touch "/mnt/$mount"
		done
		! counter_is '.reply_cache_hits > 0' || return 0
	done
	return 1
}

all_ran_once() {
	local mount worker
	on_client stop_churning
	for mount in "${mounts[@]}"; do
		for worker in "${workers[@]}"; do
			same "$(ls "$share/$mount/$worker")" finished
		done
	done
}

[[ $ROLE != server ]] || configure 'stall_timeout = 3;'
two_hosts $share "${mounts[@]/#/$share/}"
check "the client mounts ${mounts[*]}" on_client mount_all
check 'it starts making, moving and removing directories' on_client start_churning
check 'an outage ends the RDMA connections, busy or idle, and changes are sent again' outages
check 'the cable loses packets in bursts' bursts
check 'the client carries on, and no change has run twice' all_ran_once
diag "$("$BUILD/rnfsctl" stats --json | jq .reply_cache_hits) calls were answered from the reply cache"
check 'the daemon exits cleanly' server_stop
done_testing
