# shellcheck shell=bash
# For tests that run the real binaries against files in /etc and /srv. Sourcing this gives the test
# its own /etc (an overlay), /srv and /var/lib, whatever it was started under.

[[ ${RNFSD_TEST_ISOLATED-} ]] || RNFSD_TEST_ISOLATED=1 exec tests/lab/isolate "$0" "$@"

. tests/harness/tap.sh

scratch=$(mktemp -d -p "${TMPDIR:-/var/tmp}") || bail 'no scratch directory'
trap 'umount -l /etc /srv /var/lib; rm -rf "$scratch"' EXIT
# The checkout may lie in a directory that is about to be hidden.
{ mkdir /run/build && mount --bind "${BUILD:-build}" /run/build; } || bail 'no build directory'
PATH=/run/build:/run/build/tests/daemon:$PATH:/usr/sbin:/sbin
unset JOURNAL_STREAM NOTIFY_SOCKET RNFSD_SOCKET

make_machine() {
	mkdir "$scratch"/{srv,lib} /run/{upper,work} &&
		mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work etc /etc &&
		mount --bind "$scratch/srv" /srv && mount --bind "$scratch/lib" /var/lib
}

# No settings, no exports, no name service but files, and the directories /srv/a and /srv/b.
reset_machine() {
	rm -rf /etc/{exports,nfs.conf}{,.d} /etc/{rnfsd,nsswitch,resolv}.conf /etc/{hosts,netgroup} \
		/srv/* /var/lib/*
	mkdir -m 777 /srv/{a,b}
	: >/etc/exports
	printf '%s: files\n' passwd group hosts netgroup services rpc protocols >/etc/nsswitch.conf
	echo 'nameserver 127.0.0.1' >/etc/resolv.conf
	echo '127.0.0.1 localhost' >/etc/hosts
}

[[ $scratch != /srv/* && $scratch != /var/lib/* ]] ||
	bail 'this test hides /srv and /var/lib; keep TMPDIR elsewhere'
make_machine || bail 'cannot make a private /etc'
reset_machine

log=$scratch/log

# logged EXTENDED_REGEX
logged() {
	grep -Eq -- "$1" "$log"
}

ready_or_gone() {
	logged '\bready\b' || ! kill -0 "$daemon"
}

# launch COMMAND...: starts a daemon, and waits until it is ready. For a function under `check`,
# whose end also ends a daemon that a failure left running.
launch() {
	: >"$log"
	"$@" >>"$log" 2>&1 &
	daemon=$!
	trap '(($? == 0)) || cat "$log"; [[ ! $daemon ]] || { kill -KILL "$daemon"; wait; }' EXIT
	await 30 ready_or_gone
	logged '\bready\b'
}

# start [ARG...]
start() {
	launch rnfsd "$@"
}

# stop: the daemon must exit cleanly, which under ASan also means without leaks.
stop() {
	local pid=$daemon
	daemon=''
	kill -TERM "$pid"
	wait "$pid"
}

# status FIELD: one field of `rnfsctl status`.
status() {
	rnfsctl status --json | jq -c ".$1"
}

# says EXTENDED_REGEX COMMAND...: a step that must succeed, and say something.
says() {
	local output
	output=$("${@:2}" 2>&1)
	[[ $output =~ $1 ]] || { printf 'got:    %s\nwanted: /%s/\n' "$output" "$1" >&2; return 1; }
}

# scenario NAME FUNCTION [ARG...]: as `check`, on a machine that has been reset.
scenario() {
	reset_machine
	check "$@"
}

# reaches SOURCE PATH WANTED: a client at that loopback address gets rw, ro, refused or retry.
reaches() {
	same "$(tool_reach "$1" "$2")" "$3"
}
