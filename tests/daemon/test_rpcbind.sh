#!/bin/bash
# Registration with a real rpcbind, in this test's own network and /run.
# shellcheck disable=SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh

start_rpcbind() {
	rm -rf /run/rpcbind*
	rpcbind -f >/dev/null 2>&1 &
	echo $! >"$scratch/rpcbind.pid"
	await 20 rpcinfo -p 127.0.0.1
}

rpcbind_is_gone() {
	[[ ! $(ss -Hltn 'sport = 111') ]]
}

stop_rpcbind() {
	kill -KILL "$(<"$scratch/rpcbind.pid")"
	await 20 rpcbind_is_gone
}

# registered WANTED: the IPv4 entries of NFSv3 and MOUNT, as PROGRAM/TRANSPORT/PORT.
registered() {
	same "$(rpcinfo -p 127.0.0.1 |
		awk '$2 == 3 && $1 ~ /^10000[35]$/ { print $1 "/" $3 "/" $4 }' | sort | xargs)" "$1"
}

usual='100003/tcp/2049 100005/tcp/20048 100005/udp/20048'

registers() {
	echo '/srv/a 192.0.2.0/24(ro)' >/etc/exports
	start
	await 20 registered "$usual"
	rpcinfo -T tcp6 ::1 nfs 3
	says '/srv/a +192.0.2.0/24' showmount -e 127.0.0.1
	stop
	same "$(rpcinfo | awk 'NR > 1 && $1 != 100000')" ''
}

after_a_crash() {
	start --udp --mount-port 4001
	await 20 says 100003.*udp rpcinfo -p 127.0.0.1
	kill -KILL "$daemon"
	wait "$daemon" || true
	start
	await 20 registered "$usual"
	stop
}

beside_a_live_server() {
	local first
	start
	first=$daemon
	await 20 registered "$usual"
	RNFSD_SOCKET=/run/second start --state-dir /srv/state --port 3001 --mount-port 4001 --udp
	await 20 logged 'another server is registered for mounting \(mountd\) on (TCP|UDP) port [0-9]+,'
	registered "$usual"
	stop
	daemon=$first
	registered "$usual"
	stop
}

comes_and_goes() {
	stop_rpcbind
	start
	same "$(status rpcbind)" '"not running"'
	start_rpcbind
	await 20 registered "$usual"
	stop_rpcbind
	start_rpcbind
	await 20 registered "$usual"
	await 20 says registered status rpcbind
	stop
}

hangs() {
	echo '/srv/a *(rw)' >/etc/exports
	kill -STOP "$(<"$scratch/rpcbind.pid")"
	start
	reaches 127.0.0.1 /srv/a rw
	stop
}

start_rpcbind >/dev/null 2>&1 || bail 'rpcbind does not start'
disown
scenario 'registers, and withdraws on a stop' registers
scenario 'replaces what a crash left behind' after_a_crash
scenario "leaves a live server's entries alone" beside_a_live_server
scenario 'registers when rpcbind starts, and restarts' comes_and_goes
scenario 'a hung rpcbind prevents neither a start nor a stop' hangs
stop_rpcbind
done_testing
