#!/bin/bash
# Upgrades as an administrator makes them, beginning with the recipe of docs/upgrade.md.
# shellcheck disable=SC2119,SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh
. tests/harness/recipe.sh

# Two releases, and a link that says which is installed.
mkdir /run/{old,new,bin}
cp /run/build/rnfsd /run/old
cp /run/build/rnfsd /run/new
PATH=/run/bin:$PATH

the_recipe() {
	echo '/srv/a 127.0.0.1(rw)' >/etc/exports
	ln -s /run/old/rnfsd /run/bin
	start
	ln -sf /run/new/rnfsd /run/bin
	says 'upgraded: process [0-9]+ is serving' follow docs/upgrade.md Upgrade
	same "$(readlink "/proc/$(status pid)/exe")" /run/new/rnfsd
	reaches 127.0.0.1 /srv/a rw
	stop
}
scenario 'the recipe runs the program that is now installed' the_recipe

listens_on() {
	bash -c ": </dev/tcp/127.0.0.1/$1" 2>/dev/null
}

is_closed() {
	! listens_on "$1"
}

new_settings() {
	echo 'metrics_port = 9101; mount_port = 700; lease = 30;' >/etc/rnfsd.conf
	start
	echo 'metrics_port = 9101; mount_port = 701; lease = 20;' >/etc/rnfsd.conf
	echo '/srv/b 127.0.0.1(ro)' >/etc/exports
	says 'the lease stays at 30 s' rnfsctl upgrade
	says 'lease.*a stop and a start' rnfsctl status
	listens_on 701
	listens_on 9101
	await 30 is_closed 700
	says '/srv/b' rnfsctl exportfs
	echo 'state_dir = "/var/lib/other";' >/etc/rnfsd.conf
	fails_with 'needs a stop and a start' rnfsctl upgrade
	stop
}
scenario 'the settings and exports are those of the files as they now are' new_settings

edits() {
	echo '/srv/a 127.0.0.1(rw) 127.0.0.2(rw)' >/etc/exports
	start
	rnfsctl exportfs -o rw 127.0.0.1:/srv/b
	rnfsctl exportfs -o ro 127.0.0.1:/srv/b
	rnfsctl exportfs -u 127.0.0.2:/srv/a
	rnfsctl upgrade
	rnfsctl upgrade
	reaches 127.0.0.1 /srv/b ro
	reaches 127.0.0.2 /srv/a refused
	rnfsctl reload
	rnfsctl upgrade
	reaches 127.0.0.1 /srv/b refused
	reaches 127.0.0.2 /srv/a rw
	stop
}
scenario 'what exportfs has changed lasts until a reload' edits

holds_nothing() {
	! find "/proc/$daemon/fd" -lname '/var/lib/*' | grep -q .
}

first_process() {
	local status=0
	start
	rnfsctl upgrade
	rnfsctl upgrade
	await 30 holds_nothing
	kill -HUP "$daemon"
	await 30 logged reloaded
	kill -KILL "$(status pid)"
	wait "$daemon" || status=$?
	daemon=''
	same $status 137
}
scenario 'the first process passes signals on, and ends as the server does' first_process

passed_socket() {
	echo '/srv/a 127.0.0.1(rw)' >/etc/exports
	await 30 listens_on 2049 &
	launch systemd-socket-activate --listen=0.0.0.0:2049 rnfsd
	rnfsctl upgrade
	reaches 127.0.0.1 /srv/a rw
	stop
}
scenario 'a socket from systemd is handed on' passed_socket
done_testing
