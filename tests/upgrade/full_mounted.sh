#!/bin/bash
# Upgrades in a row under the kernel's client, with every version and transport, and Kerberos, all
# busy at once. One machine cannot both serve and take NFSv3 locks, so test_load has those.
#
#   UPGRADES=N   FSX=PROGRAM, to run that on each mount too
#
# Run: cell full guest plain
# shellcheck disable=SC2317 # the functions are called through `check`
. tests/harness/mount.sh

: "${UPGRADES:=3}" "${FSX:=}"
busy=$PWD/build/tests/upgrade/tool_busy realm=$work/realm jobs=$work/jobs
mounts=({3,4.0,4.2}-{rdma,tcp6}-sys 3-tcp-krb5p 4.1-tcp-krb5i 4.2-rdma-krb5p)
export KRB5_CONFIG=$realm/krb5.conf

start_all() {
	tests/lab/kdc "$realm" nfs/lab1 host/lab1
	mkdir /run/pipefs "$jobs"
	modprobe -a rpcsec_gss_krb5 cts cbc
	mount -t rpc_pipefs pipefs /run/pipefs
	rpc.gssd -p /run/pipefs -k "$realm/clients.keytab"
	echo "$share *(rw,no_root_squash,sec=sys:krb5i:krb5p)" >"$work/exports"
	configure "keytab = \"$realm/server.keytab\";"
	install -m 666 /dev/null "$share/counter"
	server_start
}

# Those over IPv6 have another host name, and so are NFSv4 clients of their own.
mount_one() {
	local proto flavor
	IFS=- read -r VERS proto flavor <<<"$1"
	mkdir -m 1777 "$share/$1"
	[[ $proto != *6 ]] || echo lab-other >/proc/sys/kernel/hostname
	mount_over "$proto" "$share" "$work/$1" "sec=$flavor,nosharecache"
	echo lab1 >/proc/sys/kernel/hostname
}

# job NAME COMMAND...: leaves NAME.out, and in the end NAME.status. The server gets the CPU first.
job() {
	{
		set +eE
		trap - ERR
		nice "${@:2}" >"$jobs/$1.out" 2>&1 &
		echo $! >"$jobs/$1.pid"
		wait $!
		echo $? >"$jobs/$1.status"
	} >/dev/null 2>&1 3>&- &
	await 30 test -s "$jobs/$1.pid"
}

# end_jobs PATTERN: fsx exits with the number of the signal that ends it.
end_jobs() {
	local file wanted
	for file in "$jobs"/$1.pid; do
		kill "$(<"$file")" || :
	done
	for file in "$jobs"/$1.pid; do
		wanted=0
		[[ $file != */fsx-* ]] || wanted=15
		await 120 test -s "${file%pid}status"
		[[ $(<"${file%pid}status") == "$wanted" ]] || { tail -v "${file%pid}out"; return 1; }
		rm "$file"
	done
}

client_ids() {
	"$BUILD/rnfsctl" clients --json | jq -c '[.. | .id? // empty] | sort'
}

# Each mount makes a call between one upgrade and the next.
upgrade() {
	local round
	for ((round = 0; round < $1; round++)); do
		"$BUILD/rnfsctl" upgrade
		stat -f "${mounts[@]/#/$work/}" >/dev/null
	done
}

time_pauses() {
	local name
	for name in {3,4.2}-{rdma,tcp6}-sys; do
		job "time-$name" "$busy" time "$work/$name"
	done
	upgrade 3
	end_jobs 'time-*'
}

start_load() {
	local name
	job count-local "$busy" count "$share/counter"
	for name in "${mounts[@]}"; do
		job "names-$name" "$busy" names "$work/$name/$name"
		[[ ! $FSX ]] || job "fsx-$name" "$FSX" -q -l 131072 -P "$work" "$work/$name/$name/fsx-$name"
		[[ $name == 4* ]] || continue
		job "count-$name" "$busy" count "$work/$name/counter"
		job "hold-$name" "$locks" hold "$work/$name/$name/held"
		await 60 grep -q locked "$jobs/hold-$name.out"
		job "covet-$name" "$busy" covet "$share/$name/held"
	done
}

nothing_failed() {
	local kind file total=0
	for kind in covet hold count names ${FSX:+fsx}; do
		end_jobs "$kind-*"
	done
	for file in "$jobs"/count-*.out; do
		total=$((total + $(<"$file")))
	done
	same "$(od -An -tu8 "$share/counter" | tr -d ' ')" $total
}

nothing_was_reclaimed() {
	same "$(client_ids)" "$(<"$work/ids")"
	fails_with '' logged 'reclaim|grace'
}

check 'the KDC, rpc.gssd and the daemon start' start_all
for name in "${mounts[@]}"; do
	check "$name is mounted" mount_one "$name"
done
((tap_failed == 0)) || bail 'something is not mounted'
check 'three upgrades of a server with little to do' time_pauses
diag "the longest waits, in ms: $(cd "$jobs" && grep -H . time-*.out | xargs)"
check 'the load starts' start_load
client_ids >"$work/ids"
check "$UPGRADES upgrades under load" upgrade "$UPGRADES"
check 'no call failed, no lock was let go, and no update was lost' nothing_failed
diag "rounds: $(cd "$jobs" && grep -H '[0-9]' {names,count}-*.out ${FSX:+fsx-*.out} | xargs)"
check 'there was no grace period, and every client kept its id' nothing_was_reclaimed
finish
