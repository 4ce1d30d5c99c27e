#!/bin/bash
# Starting, reloading and stopping the daemon, and what it tells rnfsctl, systemd and Prometheus.
# shellcheck disable=SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh

# ping_rpc TRANSPORT PORT PROGRAM: calls NULL of version 3.
ping_rpc() {
	rpcinfo -a "127.0.0.1.$(($2 / 256)).$(($2 % 256))" -T "$1" "$3" 3
}

defaults() {
	echo '/srv/a *(rw)' >/etc/exports
	start
	same "$(grep -c 'listening on' "$log")" 6
	reaches 127.0.0.1 /srv/a rw
	reaches ::1 /srv/a rw
	ping_rpc udp 20048 mountd
	fails_with 'not available' ping_rpc udp 20048 nfs
	same "$(stat -c %a /run/rnfsd/control)" 600
	stop
	fails_with 'is it running' rnfsctl status

	start --udp --rdma
	logged 'no RDMA device.*serving TCP'
	ping_rpc udp 2049 nfs
	stop
}
scenario 'the default listeners; NFS over UDP only when asked for' defaults

one_directory() {
	mkdir -m 777 "/srv/it's here"
	echo 'nonsense' | tee /etc/{exports,rnfsd.conf,nfs.conf}
	start "/srv/it's here"
	same "$(status 'listeners | map(.address) | unique')" '["127.0.0.1","::1"]'
	grep -Fx "    mount -t nfs '127.0.0.1:/srv/it'\\''s here' /mnt" "$log"
	logged 'only this machine is admitted; to serve others, add --allow'
	reaches 127.0.0.2 "/srv/it's here" rw
	says 'rw,secure,root_squash' rnfsctl exportfs -v
	rnfsctl reload
	stop

	ip addr add 192.0.2.77/32 dev lo
	start /srv/a --listen 192.0.2.77
	logged 'mount -t nfs 192.0.2.77:/srv/a /mnt'
	says '^admitted' rnfsctl explain 192.0.2.77 /srv/a
	fails_with 'unmatched host' rnfsctl explain 192.0.2.78 /srv/a
	stop
}
scenario 'rnfsd DIR reads no file and serves only this machine' one_directory

other_machines() {
	ip addr add 198.51.100.1/24 dev lo
	ip addr add 203.0.113.1/24 dev lo
	start /srv/a --allow 198.51.100.0/25 --allow 203.0.113.7 --port 3049
	logged '^    mount -t nfs -o port=3049 198.51.100.[01]:/srv/a /mnt$'
	stop

	start /srv/a --allow 198.51.100.0/25 --allow 203.0.113.7
	reaches 198.51.100.7 /srv/a rw
	reaches 203.0.113.7 /srv/a rw
	reaches 198.51.100.200 /srv/a refused
	stop

	start /srv/a --allow 203.0.113.7 --read-only
	rnfsctl reload
	reaches 203.0.113.7 /srv/a ro
	reaches 127.0.0.1 /srv/a ro
	stop

	fails_with 'is not a subnet.*--allow takes' timeout 20 rnfsd /srv/a --allow 198.51.100.0/33
	fails_with '--allow takes' timeout 20 rnfsd /srv/a --allow 'alder(rw)'
	fails_with 'need a directory' rnfsd --allow 203.0.113.7
}
scenario 'with --allow it serves those clients too, and with --read-only none may write' other_machines

without_ipv6() {
	launch unshare --net bash -c 'ip link set lo up &&
		echo 1 >/proc/sys/net/ipv6/conf/lo/disable_ipv6 && exec rnfsd /srv/a'
	same "$(status 'listeners | map(.address) | unique')" '["127.0.0.1"]'
	stop
}
scenario 'a machine without IPv6 is served over IPv4' without_ipv6

second_daemon() {
	local first
	start
	first=$daemon
	fails_with 'tcp 0.0.0.0:2049: .*stop the other NFS server' rnfsd --state-dir /srv/state
	fails_with 'name an address that this machine has' rnfsd --state-dir /srv/state --listen 192.0.2.1
	start --state-dir /srv/state --port 3001 --mount-port 3001
	logged 'rnfsctl will not reach this server'
	stop
	daemon=$first
	same "$(status pid)" "$first"

	kill -KILL "$first"
	wait "$first" || true
	start
	same "$(status pid)" "$daemon"
	stop
}
scenario 'a second daemon takes nothing from the first, but replaces a dead one' second_daemon

refused_at_start() {
	printf '/srv/a *(rw)\n/srv/b *(rw)\n/srv/a 127.0.0.1(r0)\n' >/etc/exports
	start
	logged '/etc/exports:3: unknown option'
	reaches 127.0.0.1 /srv/a refused
	reaches 127.0.0.1 /srv/b rw
	rnfsctl exportfs -u '*:/srv/b'
	same "$(status refused_lines)" 1
	stop
}
scenario 'at start, a refused line takes out its path and no other' refused_at_start

reloads() {
	echo '/srv/a 127.0.0.1(rw)' >/etc/exports
	start
	reaches 127.0.0.1 /srv/a rw
	echo '/srv/a 127.0.0.1(ro)' >/etc/exports
	rnfsctl reload
	reaches 127.0.0.1 /srv/a ro

	printf '/srv/a 127.0.0.1(rw)\n/srv/b 127.0.0.1 (rw)\n' >/etc/exports
	fails_with 'exports:2: .*nothing changed' rnfsctl reload
	echo '/srv/a 127.0.0.1(rw)' >/etc/exports
	echo 'port = x;' >/etc/rnfsd.conf
	fails_with 'rnfsd.conf:1: .*nothing changed' rnfsctl reload
	reaches 127.0.0.1 /srv/a ro
	same "$(status last_reload_failed)" true

	echo 'port = 3001; log_level = "debug";' >/etc/rnfsd.conf
	kill -HUP "$daemon"
	await 20 logged 'port needs .rnfsctl upgrade'
	reaches 127.0.0.1 /srv/a rw
	same "$(rnfsctl log-level)" debug
	await 20 says false status last_reload_failed
	stop
}
scenario 'a reload is all or nothing' reloads

stuck_reload() {
	echo '/srv/a *(rw)' >/etc/exports
	start
	rm /etc/exports
	mkfifo /etc/exports
	kill -HUP "$daemon"
	exec 3>/etc/exports # returns once the daemon is reading
	reaches 127.0.0.1 /srv/a rw
	same "$(status reloads)" 0
	stop
}
scenario 'a reload that hangs delays neither clients, rnfsctl nor a stop' stuck_reload

late_directory() {
	echo '/srv/late *(rw)' >/etc/exports
	start
	logged 'it will be served once it exists'
	mkdir -m 777 /srv/late
	await 20 reaches 127.0.0.1 /srv/late rw
	stop
}
scenario 'a missing directory is served once it exists' late_directory

commands() {
	echo '/srv/a *(rw)' >/etc/exports
	RNFSD_SOCKET=/run/other start --log-level warning
	export RNFSD_SOCKET=/run/other
	reaches 127.0.0.1 /srv/a rw
	same "$(rnfsctl stats --json | jq -c '[.calls.tcp, .deferred.rdma, .procs.nfs3.access]')" '[2,0,1]'
	says 'calls.tcp +2' rnfsctl stats
	same "$(grep -c 'authenticated mount' "$log")" 0
	same "$(RNFSD_SOCKET='' rnfsctl --socket /run/other log-level info --json | jq -r .log_level)" info
	reaches 127.0.0.1 /srv/a rw
	logged 'authenticated mount'
	fails_with 'unknown level' rnfsctl log-level loud
	fails_with 'unknown command' rnfsctl bogus
	fails_with 'usage: rnfsctl stats' rnfsctl stats now
	stop
}
scenario 'stats and log-level' commands

notifies() {
	local said=$scratch/said
	timeout 60 tool_notify /run/notify >"$said" &
	await 20 test -S /run/notify
	NOTIFY_SOCKET=/run/notify WATCHDOG_USEC=100000 start
	await 20 grep -q WATCHDOG=1 "$said"
	echo '/srv/a' >/etc/exports
	fails_with 'nothing changed' rnfsctl reload
	stop
	wait
	diff - <(grep -v 'WATCHDOG\|MONOTONIC' "$said") <<-EOF
		STATUS=serving 0 exports
		READY=1
		RELOADING=1
		STATUS=serving 0 exports; the last reload failed and changed nothing
		READY=1
		STOPPING=1
	EOF
}
scenario 'systemd hears of readiness, reloads, their failure and the stop' notifies

done_testing
