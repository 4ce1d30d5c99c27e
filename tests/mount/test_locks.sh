#!/bin/bash
# NFSv4 byte-range locks between two clients and local processes, and across a crash.
#
# Run: mount_cells 1 4.0 4.1 4.2
. tests/harness/mount.sh

other=$work/other
tracing=/sys/kernel/tracing

# locker NAME COMMAND FILE: starts tool_locks, which runs until it is released.
locker() {
	{
		"$locks" "$2" "$3" >"$work/$1.out" 2>&1 &
		echo $! >"$work/$1.pid"
		wait $! && echo 0 >"$work/$1.status" || echo $? >"$work/$1.status"
	} >/dev/null 2>&1 &
}

has_lock() {
	[[ -s $work/$1.out && $(<"$work/$1.out") == locked* ]]
}

# release NAME [SIGNAL STATUS]
release() {
	kill -"${2:-TERM}" "$(<"$work/$1.pid")"
	await 60 test -s "$work/$1.status"
	cat "$work/$1.out"
	same "$(<"$work/$1.status")" "${3:-0}"
}

refused() {
	fails_with 'temporarily unavailable' "$locks" try "$1"
}

conflicts() {
	locker remote hold "$mnt/conflict"
	await 30 has_lock remote
	refused "$other/conflict"
	refused "$share/conflict"
	release remote
	locker local hold "$share/conflict"
	await 30 has_lock local
	refused "$mnt/conflict"
	release local
	"$locks" try "$other/conflict"
}

killed_holder() {
	locker victim hold "$mnt/killed"
	await 30 has_lock victim
	release victim KILL 137
	await 30 "$locks" try "$other/killed"
}

traced() {
	grep -qE "$1" $tracing/trace
}

# The client also polls for the lock, so only its trace can tell that a callback woke the waiter:
# nfs4_wake_lock_waiter() returns 1 when a CB_NOTIFY_LOCK names the waiter's file and owner.
waiter_is_called_back() {
	mount -t tracefs tracefs $tracing
	echo 0 >$tracing/events/enable
	# shellcheck disable=SC2016
	echo 'r:woken nfs4_wake_lock_waiter result=$retval:u32' >$tracing/kprobe_events
	printf '%s\n' woken nfs4_set_lock xprtrdma_cb_call >$tracing/set_event
	: >$tracing/trace
	locker holder hold "$other/wanted"
	await 30 has_lock holder
	locker waiter hold "$mnt/wanted"
	await 30 traced 'nfs4_set_lock: error=-.*cmd=SETLKW?:WRLCK'
	release holder
	await 60 has_lock waiter
	release waiter
	echo 0 >$tracing/events/enable
	cat $tracing/trace
	traced 'woken: .*result=1'
	[[ $PROTO != rdma* ]] || traced xprtrdma_cb_call
}

larger_than() {
	(($(stat -c %s "$share/journal") > $1))
}

# The writer has both synced and unsynced records on their way when the daemon dies.
crash() {
	local size
	locker idle hold "$mnt/idle"
	locker writer write "$mnt/journal"
	await 30 has_lock idle
	await 30 has_lock writer
	await 30 larger_than 300000
	server_kill
	size=$(stat -c %s "$share/journal")
	server_start
	await 120 larger_than $((size + 300000))
}

locks_were_kept() {
	refused "$other/journal"
	refused "$other/idle"
}

nothing_was_lost() {
	local records
	release writer
	records=$(tail -n 1 "$work/writer.out")
	"$locks" verify "$share/journal" "$records"
}

either_can_lock() {
	release idle
	"$locks" try "$other/idle"
	"$locks" try "$mnt/idle"
}

begin
check 'a second client mounts' other_client "$share" "$other"
check 'a lock excludes other clients and local processes, and theirs excludes it' conflicts
check 'a lock ends with its process' killed_holder
[[ $VERS == 4.0 ]] || check "a waiter is woken by CB_NOTIFY_LOCK over $PROTO" waiter_is_called_back
check 'a writer under a lock carries on after kill -9 and a restart' crash
check 'the other client is refused the reclaimed locks' locks_were_kept
check 'the writer saw no error, and the disk has every record' nothing_was_lost
check 'once the reclaimed lock is released, either client can lock' either_can_lock
finish
