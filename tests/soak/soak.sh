#!/bin/bash
# soak.sh MINUTES
#
# Kernel clients work on every version, over RDMA and TCP, while the exports change, connections
# break and mounts come and go. The daemon's memory, descriptors and threads must end flat: both at
# rest, against a rest after the first quarter, and at work, in the last quarter against the second.
# The guest reads this checkout as it goes, so build elsewhere meanwhile.
# shellcheck disable=SC2317 # the functions are called through `check`

[[ ${1-} =~ ^[1-9][0-9]*$ ]] || { echo "usage: $0 MINUTES" >&2; exit 2; }
[[ $(</proc/cmdline) == *job=*rnfsd-vm* ]] ||
	exec tests/lab/vm -c 1 -m 1024 -t $(($1 * 60 + 1200)) tests/lab/isolate -N \
		setarch -R env BUILD="${BUILD:-build}" "$0" "$1"

. tests/harness/mount.sh
. tests/lab/clients.sh

quarter=$(($1 * 15)) # seconds
pause=8              # between the upsets of a round
settling=30          # longer than any idle descriptor, thread or buffer is kept

# What is sampled, and how far each may rise. At rest that is what the allocator and the timers'
# threads may keep; at work it also covers the requests that happen to be under way.
measures=('KiB of memory' descriptors threads)
slack_at_rest=(1024 0 2)
slack_at_work=(4096 32 6)

# Each is CLIENT-VERSION. The first worker is never remounted, so what its client leaks adds up.
workers=(near-4.2 near-3 near-4.0 far-3 far-4.1)
visitors=(far-3 near-4.1 far-4.2 near-3 far-4.0)
churn=$PWD/build/tests/soak/tool_churn

# export_round [OPTIONS]: reloads with this round's exports, or without them if it has no options.
# The workers' export stays, but its clients and options change too.
export_round() {
	local dir subtree=(no_subtree_check subtree_check)
	{
		echo "$share -rw,no_root_squash,${subtree[round % 2]} 192.0.2.0/24 198.51.100.2 203.0.113.$((RANDOM % 256))"
		for dir in ${1:+"$work/round$round"/*}; do
			echo "$dir *($1,no_root_squash)"
		done
	} >"$work/exports"
	"$BUILD/rnfsctl" reload >/dev/null
}

start() {
	local each
	round=0
	for each in "${workers[@]}"; do
		mkdir "$share/$each"
	done
	touch "$share"/counter{,-near-3} "$work/done"
	make_far
	rpcbind
	supervise "$BUILD/rnfsd" --config "$work/rnfsd.conf" --exports "$work/exports" \
		--state-dir "$work/state" --rdma >/dev/null 2>&3 &
	await 120 logged '\<ready\>'
}

# attach WORKER..., detach WORKER...
attach() {
	local each
	for each; do
		mount_as "$each" "192.0.2.1:$share" "$mnt/$each"
	done
}

detach() {
	local each
	for each; do
		${each%-*} umount -i "$mnt/$each"
	done
}

# The locks of near-3 exclude nobody else, so it has a counter of its own.
counter_of() {
	[[ $1 == near-3 ]] && counter='counter-near-3' || counter=counter
}

start_workers() {
	local each counter
	for each in "${workers[@]}"; do
		counter_of "$each"
		spawn "${each%-*}" "$work/$each" "$churn" run "$mnt/$each/$each" "$share/$each" \
			"$mnt/$each/$counter" $SRANDOM
	done
}

stop_workers() {
	local each counter
	for each in "${workers[@]}"; do
		[[ -e $work/$each.ended ]] || kill "$(<"$work/$each.pid")"
	done
	for each in "${workers[@]}"; do
		await 300 test -e "$work/$each.ended"
		[[ $(<"$work/$each.out") =~ ^[1-9][0-9]*\ [0-9]+$ ]] ||
			{ echo "$each: $(<"$work/$each.out")"; return 1; }
		counter_of "$each"
		echo "$counter $(<"$work/$each.out")" >>"$work/done"
	done
}

# A new export is mounted and locked, becomes read-only, and is withdrawn under its client.
visit() {
	local visitor=${visitors[round % ${#visitors[@]}]} point=$mnt/visitor
	local client=${visitor%-*}
	mkdir -p "$work/round$round"/{0..19}
	export_round rw
	mount_as "$visitor" "192.0.2.1:$work/round$round/0" "$point"
	spawn "$client" "$work/visitor" "$locks" hold "$point/file"
	await 120 grep -qs locked "$work/visitor.out"
	sleep $pause
	export_round ro
	fails_with 'Read-only' "$client" mkdir "$point/refused"
	sleep $pause
	export_round
	fails_with 'Stale|denied' "$client" mkdir "$point/gone"
	kill -KILL "$(<"$work/visitor.pid")"
	await 120 test -e "$work/visitor.ended"
	$client umount -ic "$point"
	rm -r "$work/round$round"
}

# Giving a transport its address again makes the kernel drop its connection, with calls in flight.
# A writer that finds the transport locked may never be woken, hence the time limit.
break_connections() {
	# shellcheck disable=SC2016 # for the inner shell
	$1 sh -c 'for file in /sys/kernel/sunrpc/xprt-switches/*/xprt-*/dstaddr; do
			read -r address <"$file" && [ "$address" = 192.0.2.1 ] || continue
			timeout -s KILL 10 sh -c "echo $address >$file" && broke=1 || echo "# $file was busy" >&3
		done 2>/dev/null; [ "$broke" ]'
}

# Memory that is shared with files comes and goes at the kernel's will, and is left out.
sample() {
	local pid fds status
	pid=$(<"$work/pid")
	fds=("/proc/$pid/fd"/*) status=$(<"/proc/$pid/status")
	[[ $status =~ RssAnon:[[:space:]]*([0-9]+).*Threads:[[:space:]]*([0-9]+) ]]
	echo "${BASH_REMATCH[1]} ${#fds[@]} ${BASH_REMATCH[2]}"
}

# play_round FILE: adds a sample to it.
play_round() {
	local remounted=${workers[1 + round % (${#workers[@]} - 1)]} now
	start_workers
	sleep $pause
	visit
	sleep $pause
	now=$(sample)
	echo "$now" >>"$1"
	diag "round $round at $SECONDS s: $now" >&3
	break_connections near
	break_connections far
	sleep $((2 * pause))
	stop_workers
	detach "$remounted"
	attach "$remounted"
}

# work_quarter NUMBER
work_quarter() {
	local end=$((SECONDS + quarter))
	round=$(($(wc -l <"$work/done") / ${#workers[@]}))
	while ((SECONDS < end)); do
		play_round "$work/quarter$1"
		round=$((round + 1))
	done
}

# rest FILE
rest() {
	detach "${workers[@]}"
	sleep $settling
	for _ in {1..5}; do
		sample
		sleep 1
	done >"$1"
	diag "at rest: $(tail -n 1 "$1")" >&3
}

# median FILE COLUMN
median() {
	cut -d' ' -f"$2" "$1" | sort -n | awk '{ values[NR] = $1 } END { print values[int((NR + 1) / 2)] }'
}

# is_flat WHEN FILE_BEFORE FILE_AFTER SLACK...
is_flat() {
	local i before after slack=("${@:4}")
	for i in "${!measures[@]}"; do
		before=$(median "$2" $((i + 1))) after=$(median "$3" $((i + 1)))
		check "$1: $before ${measures[i]}, and then $after" test "$after" -le $((before + slack[i]))
	done
}

counters_add_up() {
	local counter
	for counter in counter counter-near-3; do
		same "$(build/tests/side/tool_counter show "$share/$counter")" \
			"$(awk -v name=$counter '$1 == name { sum += $3 } END { if (sum) print sum }' "$work/done")"
	done
}

# must NAME COMMAND...: a check without which the rest means nothing.
must() {
	check "$@"
	((tap_failed == 0)) || bail "the daemon's log ends:"$'\n'"$(tail -n 30 "$work/log")"
}

must 'the daemon starts' start
must "the clients mount: ${workers[*]}" attach "${workers[@]}"
diag "each sample is: ${measures[0]}, ${measures[1]}, ${measures[2]}"
must 'quarter 1 has no error and no wrong byte' work_quarter 1
must 'the clients unmount, and the daemon rests' rest "$work/rest1"
must 'the clients mount again' attach "${workers[@]}"
for each in 2 3 4; do
	must "quarter $each has no error and no wrong byte" work_quarter $each
done
must 'the clients unmount, and the daemon rests' rest "$work/rest4"
check 'no update under a lock was lost' counters_add_up
is_flat 'at rest' "$work"/rest{1,4} "${slack_at_rest[@]}"
is_flat 'at work' "$work"/quarter{2,4} "${slack_at_work[@]}"
diag "$(awk '{ steps += $2; locks += $3 } END { print steps " steps, " locks " of them under a lock" }' "$work/done")"
diag "$("$BUILD/rnfsctl" stats --json | jq -c '{calls, bytes_in, bytes_out, reply_cache_hits}')"
diag "$("$BUILD/rnfsctl" status --json | jq -c '{reloads, failed_reloads}')"
check 'the daemon exits cleanly' server_stop
done_testing
