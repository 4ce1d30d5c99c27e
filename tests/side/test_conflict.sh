#!/bin/bash
# Beside the stock rpc.statd, as on a machine that is also an NFS client.
#
# Run: cell check host plain
. tests/harness/machine.sh

status_port() {
	same "$(rpcinfo -p 127.0.0.1 | awk '$1 == 100024 { print $4 }' | sort -u)" "$1"
}

beside_statd() {
	local statd
	mkdir -p /var/lib/nfs/sm{,.bak}
	rpc.statd --foreground --no-notify --port 4001 &>/dev/null &
	statd=$!
	await 20 status_port 4001
	start --mount-port 4002
	await 20 logged 'another server is registered for restart notices \(status\) on (TCP|UDP) port.*systemctl stop rpc-statd'
	await 20 says conflict status rpcbind
	status_port 4001
	stop
	status_port 4001

	kill $statd
	wait $statd || true
	start --mount-port 4002
	await 20 status_port 4002
	stop
}

rpcbind
await 20 rpcinfo -p 127.0.0.1 &>/dev/null || bail 'rpcbind does not start'
scenario 'the conflict and its remedy are named, and statd keeps its registration' beside_statd
done_testing
