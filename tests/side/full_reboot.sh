#!/bin/bash
# An NFSv3 lock through a crash of the server, and then one of its client.
#
# Run: cell full host plain
. tests/side/lib.sh

GRACE=15

outlasts_grace() {
	await 60 logged 'grace period has ended'
	refused $share/file
}

is_freed() {
	on_client start_statd
	await 30 logged 'freed the locks of lab2'
	"$locks" try $share/file
	on_client mount_at /mnt/v3 3 rdma
	on_client "$locks" try /mnt/v3/file
}

two_hosts $share
check 'after kill -9 and a restart, the client reclaims its lock' reclaims
reboot_client
check 'the lock outlasts the grace period, and its client' outlasts_grace
check 'it is freed when the rebooted client says so' is_freed
check 'the daemon exits cleanly' server_stop
done_testing
