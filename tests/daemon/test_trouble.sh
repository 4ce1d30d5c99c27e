#!/bin/bash
# An administrator meets a hog, a frozen disk and a full disk, and sets limits by hand.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell check host asan
# Run: cell full host tsan
. tests/harness/machine.sh

callers=()

# keep_calling SOURCE UID EXPORT FILE KIND PAUSE_MS: for a minute or so at most.
keep_calling() {
	tool_caller "${@:1:5}" $((60000 / $6)) "$6" >/dev/null &
	callers+=($!)
}

stop_calling() {
	kill "${callers[@]}"
	wait "${callers[@]}" || true
}

# shows EXTENDED_REGEX COMMAND...
shows() {
	"${@:2}" >"$scratch/shown" && grep -Eq -- "$1" "$scratch/shown"
}

# tops EXTENDED_REGEX COMMAND...: the first row matches.
tops() {
	"${@:2}" | sed -n '/CALLS/{n;p}' | grep -Eq -- "$1"
}

# recipe N: runs the Nth command of the manual's recipe, with a loopback address for its client's.
recipe() {
	local words
	read -ra words < <(sed -n '/^## Finding a hog/,/^## /s/^    [$] //p' docs/monitoring.md |
		sed -n "s/192.0.2.7/127.0.0.7/; $1p")
	"${words[@]}"
}

hog() {
	echo '/srv/a *(rw)' >/etc/exports
	head -c 1M /dev/zero | tee /srv/a/small >/srv/a/big.db
	start
	keep_calling 127.0.0.2 1000 /srv/a small getattr 5
	keep_calling 127.0.0.7 1001 /srv/a small getattr 50
	keep_calling 127.0.0.7 1002 /srv/a big.db read 5
	await 30 tops '^127.0.0.7 .* - +/srv/a$' recipe 1
	await 30 tops '^127.0.0.7 +1002 +nfs3.read .* /srv/a/big.db$' recipe 2
	shows '^user +none +1M +[0-9]+ s +1002$' recipe 3
	await 30 shows '^1002 .* user_bandwidth' recipe 4
	grep -E '^1001 .* - *$' "$scratch/shown"
	recipe 5
	same "$(rnfsctl limit --json | jq -c .limits)" '[]'
	stop_calling
	stop
}
scenario 'the recipe for finding a hog' hog

bad_limits() {
	echo '/srv/a -client_iops=5 *(user_bandwidth=2048KiB,export_iops=7) ::1(client_iops=none)' \
		>/etc/exports
	start
	says '\*\(.*,user_bandwidth=2M,client_iops=5,export_iops=7,' rnfsctl exportfs -s
	says '::1\([a-z_,]+,sec=' rnfsctl exportfs -s
	for rate in iops={0,-1,1k,1.5,,10000001} bandwidth={100,10MB,1.5G,1025G,M,99999999999999999999}; do
		fails_with "bad client_${rate%=*} .*; write " rnfsctl exportfs -o "client_$rate" '*:/srv/b'
		fails_with "bad ${rate%=*} .*; write " rnfsctl limit user 1 "$rate"
	done
	fails_with 'give a rate' rnfsctl limit client
	fails_with 'give a rate' rnfsctl limit client ::1 for=1h
	fails_with 'bad time' rnfsctl limit client ::1 iops=1 for=10
	fails_with 'not an address' rnfsctl limit client alpha iops=1
	fails_with 'no user is called' rnfsctl limit user no-such-user iops=1
	fails_with 'not an export' rnfsctl limit export /srv/b iops=1
	fails_with 'has no temporary limit' rnfsctl limit user 1 off
	fails_with 'cannot count by' rnfsctl top --by host
	same "$(rnfsctl limit export /srv/a/ iops=9 --json | jq -c '.limits[] | del(.seconds_left)')" \
		'{"on":"export","name":"/srv/a","iops":9,"bandwidth":null}'
	stop
}
scenario 'limits as they are typed' bad_limits

# Serves a small disk as /srv/b, with a file that anyone may write.
start_with_disk() {
	printf '%s *(rw)\n' /srv/a /srv/b >/etc/exports
	echo 'slow_call_ms = 100;' >/etc/rnfsd.conf
	install -m 666 /dev/null /srv/b/file
	start
}

# lines EXTENDED_REGEX: how many the log has.
lines() {
	grep -Ec -- "$1" "$log"
}

frozen_disk() {
	local writers=() uid
	start_with_disk
	fsfreeze -f /srv/b
	for uid in 1000 1001; do
		tool_caller 127.0.0.2 $uid /srv/b file write 1 0 >"$scratch/status.$uid" &
		writers+=($!)
	done
	await 30 logged 'warning: export /srv/b is stalled: nfs3.write from 127.0.0.2, uid 100.,'
	shows '^trouble +export /srv/b is stalled' rnfsctl status
	shows '^trouble +export /srv/b is stalled' rnfsctl top 0.1
	await 30 shows ' file_system +127.0.0.2 +1001 nfs3.write +/srv/b/file$' rnfsctl requests
	same "$(rnfsctl requests ::1 --json | jq -c '[.total, .requests]')" '[0,[]]'
	reaches 127.0.0.2 /srv/a rw
	fsfreeze -u /srv/b
	wait "${writers[@]}"
	same "$(cat "$scratch"/status.* | xargs)" '0 0'
	await 30 logged 'export /srv/b answers again'
	same "$(lines 'is stalled') $(lines 'answers again')" '1 1'
	stop
}

full_disk() {
	start_with_disk
	same "$(tool_caller 127.0.0.2 1000 /srv/b file write 100 0)" 28
	await 30 logged 'warning: export /srv/b is out of space: nfs3.write from 127.0.0.2, uid 1000,'
	same "$(tool_caller 127.0.0.2 1000 /srv/b file write 100 0)" 28
	sleep 1 # long enough for a wrong word of recovery
	shows '^trouble +export /srv/b is out of space' rnfsctl status
	same "$(rnfsctl stats --json | jq -c .errors)" '{"NOSPC":2}'
	: >/srv/b/file
	await 30 logged 'export /srv/b has space again; calls that failed: 2'
	same "$(lines 'out of space') $(status 'trouble | map(select(.kind == "full"))')" '1 []'
	stop
}

reset_machine
{ truncate -s 16M "$scratch/disk" && mkfs.ext4 -q "$scratch/disk" &&
	mount -o loop "$scratch/disk" /srv/b; } || bail 'cannot make a disk'
# Nothing can be killed while it waits for a frozen disk, so the thaw does not wait for the test.
(sleep 100 && fsfreeze -u /srv/b) &>/dev/null &
check 'a frozen disk' frozen_disk
fsfreeze -u /srv/b 2>/dev/null
umount /srv/b
mount -t tmpfs -o size=2M small /srv/b || bail 'cannot make a small disk'
check 'a full disk' full_disk
umount /srv/b

slow_calls() {
	echo '/srv/a *(rw)' >/etc/exports
	echo 'slow_call_ms = 40;' >/etc/rnfsd.conf
	touch /srv/a/file
	start --force-defer 60
	tool_caller 127.0.0.2 1000 /srv/a file getattr 3 0
	await 30 logged 'export /srv/a is slow: .* from 127.0.0.2.* took .* waiting for forced'
	await 30 logged 'export /srv/a is no longer slow; calls that took over 40 ms'
	stop
}
scenario 'slow calls' slow_calls

trace() {
	local tracer
	echo '/srv/a *(rw)' >/etc/exports
	install -m 644 /dev/null $'/srv/a/new\nline'
	start
	rnfsctl trace 127.0.0.2 >"$scratch/trace" 2>&1 &
	tracer=$!
	await 30 grep -q 'following 127.0.0.2' "$scratch/trace"
	tool_caller 127.0.0.3 1001 /srv/a $'new\nline' getattr 1 0
	tool_caller 127.0.0.2 1000 /srv/a $'new\nline' write 1 0
	await 30 grep -Eq '127.0.0.2 uid 1000 nfs3.write /srv/a/new\\012line: ACCES, .* running\)$' \
		"$scratch/trace"
	same "$(awk 'NR > 1 { print $5 }' "$scratch/trace" | xargs)" 'mount3.mnt nfs3.lookup nfs3.write'
	fails_with 'not an address' rnfsctl trace alpha
	kill $tracer
	stop
}
scenario 'trace' trace

done_testing
