#!/bin/bash
# Listening sockets that systemd passes in.
#
# Run: cell check host asan
. tests/harness/machine.sh

wake_up() {
	await 30 bash -c ': </dev/tcp/127.0.0.1/2049' 2>/dev/null
}

# The port is taken, so the daemon could not have bound it by itself.
passed_socket() {
	echo '/srv/a 127.0.0.1(rw)' >/etc/exports
	wake_up &
	launch systemd-socket-activate --listen=0.0.0.0:2049 rnfsd
	logged 'listening on tcp 0.0.0.0:2049'
	reaches 127.0.0.1 /srv/a rw
	stop
}

scenario 'a socket from systemd is adopted' passed_socket
done_testing
