#!/bin/bash
# A source of hosts or netgroups that is down is not taken for one that says "no".
# shellcheck disable=SC2317,SC2119 # `scenario` calls the functions, and `start` needs no arguments
#
# Run: cell check host asan
. tests/harness/machine.sh

export LD_LIBRARY_PATH=/run/build/tests/exports

use_sources() {
	rm -f /run/outage
	sed -i "s/^hosts: files/hosts: $1/" /etc/nsswitch.conf
}

known_host() {
	use_sources "$1"
	printf '%s\n' '/srv/a remote(ro) *(rw)' '/srv/b rem*(rw)' >/etc/exports
	start
	reaches 127.0.0.2 /srv/a ro
	reaches 127.0.0.2 /srv/b rw
	: >/run/outage
	rnfsctl reload
	await 20 logged '"outage", a source of hosts in nsswitch.conf, is unavailable'
	sleep 1.1 # for as long as a thread remembers a match
	reaches 127.0.0.2 /srv/a ro
	reaches 127.0.0.2 /srv/b rw
	stop
}
scenario 'a host keeps its entry while the last source is down' known_host 'files outage'
scenario 'a host keeps its entry while an earlier source is down' known_host 'outage files'

start_in_outage() {
	use_sources "$1"
	: >/run/outage
	echo '/srv/a remote(ro) *(rw)' >/etc/exports
	start
	reaches 127.0.0.2 /srv/a retry
	stop
}
scenario 'after a start, nobody falls through while the last source is down' start_in_outage 'files outage'
scenario 'nor while DNS is down and a later source says no' start_in_outage 'dns files'

removed_host() {
	use_sources 'outage files'
	echo '127.0.0.3 local' >>/etc/hosts
	echo '/srv/a local(rw) *(ro)' >/etc/exports
	start
	reaches 127.0.0.3 /srv/a rw
	echo '127.0.0.1 localhost' >/etc/hosts
	rnfsctl reload
	await 20 reaches 127.0.0.3 /srv/a ro
	stop
}
scenario 'a host that every source denies loses its entry' removed_host

netgroup_after_restart() {
	echo 'staff (127.0.0.2,,)' >/etc/netgroup
	printf '%s\n' '/srv/a @staff(rw)' '/srv/b @staff(rw) *(ro)' >/etc/exports
	start
	reaches 127.0.0.2 /srv/a rw
	stop
	mv /etc/netgroup /etc/netgroup.away
	start
	reaches 127.0.0.2 /srv/a retry
	reaches 127.0.0.2 /srv/b retry
	mv /etc/netgroup.away /etc/netgroup
	rnfsctl reload
	await 20 reaches 127.0.0.2 /srv/b rw
	stop
}
scenario 'members of a netgroup wait for it after a restart' netgroup_after_restart

done_testing
