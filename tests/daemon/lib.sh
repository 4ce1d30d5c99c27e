# shellcheck shell=bash
# For tests that run the real binaries against files in /etc and /srv. Sourcing this gives the test
# its own /etc (an overlay), /srv and /var/lib, whatever it was started under.

[[ ${RNFSD_TEST_ISOLATED-} ]] || RNFSD_TEST_ISOLATED=1 exec tests/lab/isolate "$0" "$@"

. tests/lab/tap.sh

PATH=$(realpath "${BUILD:-build}"):$PATH:/usr/sbin:/sbin
scratch=$(mktemp -d -p "${TMPDIR:-/var/tmp}") || bail 'no scratch directory'
trap 'umount -l /etc /srv /var/lib; rm -rf "$scratch"' EXIT
unset JOURNAL_STREAM NOTIFY_SOCKET RNFSD_SOCKET

make_machine() {
	mkdir "$scratch"/{srv,lib} /run/{upper,work} &&
		mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work etc /etc &&
		mount --bind "$scratch/srv" /srv && mount --bind "$scratch/lib" /var/lib &&
		rm -rf /etc/{exports,exports.d,nfs.conf,nfs.conf.d,rnfsd.conf,netgroup,hosts,nsswitch.conf} &&
		printf '%s: files\n' passwd group hosts netgroup services rpc protocols >/etc/nsswitch.conf &&
		cat >/etc/hosts <<-EOF
			127.0.0.1 localhost
			192.0.2.11 alder.example.com alder
			192.0.2.12 birch.example.com birch
			198.51.100.21 cedar.lab.example.com cedar
			2001:db8::31 damson.example.com damson
		EOF
}
[[ $scratch != /srv/* && $scratch != /var/lib/* && $PWD != /srv/* && $PWD != /var/lib/* ]] ||
	bail 'this test hides /srv and /var/lib; keep the checkout and TMPDIR elsewhere'
make_machine || bail 'cannot make a private /etc'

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

# scenario NAME FUNCTION [ARG...]: as `check`, from a machine with no files but an empty exports.
scenario() {
	rm -rf /etc/{exports.d,nfs.conf,nfs.conf.d,rnfsd.conf,netgroup} /srv/* /var/lib/*
	mkdir /srv/{a,b}
	: >/etc/exports
	check "$@"
}
