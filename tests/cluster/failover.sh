#!/bin/bash
# Two guests under Pacemaker and Corosync, with one disk between them. While kernel clients write
# under locks, the service is moved from lab2 to lab1, and then lab1 loses its power.
#
# The checks run on lab2, and so do the two clients of tests/lab/clients.sh. Each is the other's
# rival. The nodes' logs are left in build/failover.
# shellcheck disable=SC2317 # the functions are called through `check`

limit=1800 # seconds for it all

# The host is the power switch: the file NODE.cut asks, and NODE.is-off answers.
cut_power() {
	[[ ! -e $out/$1.pid ]] || kill -KILL "$(<"$out/$1.pid")"
	wait "${guests[$1]}"
	rm -f "$out/$1".{pid,cut}
	: >"$out/$1.is-off"
}

run_guests() {
	local node status
	local -a vm
	declare -gA guests
	out=$(mktemp -d /var/tmp/rnfsd-cluster.XXXXXX) || exit
	trap 'rm -rf "$out"' EXIT
	truncate -s 2G "$out/disk"
	vm=(tests/lab/vm -c 1 -m 1536 -t "$limit" -o "$out" -s "$out/disk")
	(trap - INT && exec "${vm[@]}" -n 1 -p "$out/lab1.pid" "$0" lab1 &>"$out/lab1-console.log") &
	guests[lab1]=$!
	(trap - INT && exec "${vm[@]}" -n 2 -p "$out/lab2.pid" "$0" lab2) &
	guests[lab2]=$!
	while kill -0 "${guests[lab2]}" 2>/dev/null; do
		for node in lab1 lab2; do
			[[ ! -e $out/$node.cut ]] || cut_power $node
		done
		sleep 0.2
	done
	wait "${guests[lab2]}"
	status=$?
	cut_power lab1
	mkdir -p build/failover
	cp "$out"/*.log build/failover
	exit $status
}

(($#)) || run_guests
[[ $(</proc/cmdline) == *job=*rnfsd-vm* ]] || { echo "usage: $0" >&2; exit 2; }

. tests/harness/tap.sh
. tests/lab/clients.sh
export LC_ALL=C

address=192.0.2.100 storage=/srv/shared share=/srv/shared/share
locks=$PWD/build/tests/mount/tool_locks
syslog=/mnt/out/$1.log

# Each is CLIENT-VERSION: the name of a mount in /mnt, and of the file that is written through it.
lockers=(far-3 far-4.0 far-4.2 near-4.2)
writers=("${lockers[@]}" near-3)

start_node() {
	busybox syslogd -O "$syslog"
	busybox klogd
	make -s -o all -o build/config.mk install
	install tests/cluster/fence_lab /usr/sbin
	cp tests/cluster/corosync.conf /etc/corosync
	mkdir -p $storage
	rpcbind
	corosync
	PCMK_logfile=none pacemakerd &>/dev/null &
}

if [[ $1 == lab1 ]]; then
	ip route add 198.51.100.0/24 via 192.0.2.2
	start_node
	exec sleep $limit
fi

# patiently COMMAND...: as `await`, for a command that would take much of an emulated processor.
patiently() {
	await 400 pause_unless "$@"
}

pause_unless() {
	"$@" || { sleep 2; return 1; }
}

# The lease and the grace period are the default ones.
make_storage() {
	mkfs.ext4 -q -E assume_storage_prezeroed=1 /dev/vdc
	mount /dev/vdc $storage
	mkdir -m 777 $share
	echo "$share 192.0.2.0/24(rw) 198.51.100.2(rw)" >$storage/exports
	printf '%s\n' 'rdma = true;' 'nfs_conf = "";' >$storage/rnfsd.conf
	rnfsd --init --state-dir $storage/rnfsd
	umount $storage
}

logged() {
	grep -Eq "$1" "$syslog"
}

runs_on() {
	[[ $(crm_mon -1 --output-as xml) =~ id=\"server\"[^\>]*role=\"Started\"[^\>]*\>[^\<]*\<node\ name=\"$1\" ]] &&
		rnfsctl ping --proto tcp $address
}

form_cluster() {
	start_node
	make_far
	make_storage
	patiently logged 'Node lab1 state is now member'
	patiently logged 'State transition .* -> S_(IDLE|NOT_DC)'
	cibadmin --modify --allow-create --scope configuration --xml-file tests/cluster/cib.xml
	patiently logged 'rnfsd.*ready: '
	patiently runs_on lab2
}

start_writers() {
	local each
	for each in "${writers[@]}"; do
		mount_as "$each" $address:$share "/mnt/$each"
		spawn "${each%-*}" "/tmp/$each" "$locks" trickle "/mnt/$each/$each"
		await 60 grep -qs locked "/tmp/$each.out"
	done
}

# as_rival WRITER COMMAND...: on the other client, with the writer's file as the last argument.
as_rival() {
	local client=far
	[[ $1 == near-* ]] || client=near
	$client "${@:2}" "/mnt/$client-4.2/$1"
}

# An NFSv4 client waits in open() until the grace period is over.
rivals_refused() {
	local each
	for each in "${lockers[@]}"; do
		fails_with 'temporarily unavailable' as_rival "$each" timeout 400 "$locks" try
	done
}

has_grown() {
	(($(as_rival "$1" wc -c | cut -d' ' -f1) > $2))
}

still_writing() {
	local each
	for each in "${writers[@]}"; do
		patiently has_grown "$each" "$(as_rival "$each" wc -c | cut -d' ' -f1)"
		[[ ! -e /tmp/$each.ended ]] || { cat "/tmp/$each.out"; return 1; }
	done
}

move() {
	logger -t test 'asking for the move'
	crm_resource --resource nfs --move --node lab1
	patiently logged 'Result of stop operation for storage on lab2: ok'
	! mountpoint -q $storage || { echo 'lab2 still has the storage'; return 1; }
	patiently runs_on lab1
	! logged "Couldn't unmount" || { echo 'the storage was still in use after the stop'; return 1; }
	spawn far /tmp/idle bash -c "cat </dev/tcp/$address/2049"
}

fail_over() {
	[[ ! -e /tmp/idle.ended ]]
	logger -t test 'cutting the power of lab1'
	printf '%s\n' action=off port=lab1 | fence_lab
	patiently logged "Operation 'off' targeting lab1 .*: OK"
	patiently runs_on lab2
}

finish_writers() {
	local each records
	for each in "${writers[@]}"; do
		kill "$(<"/tmp/$each.pid")"
		await 120 test -e "/tmp/$each.ended"
		records=$(grep -Ev '^(locked|stalled .*)$' "/tmp/$each.out")
		[[ $records =~ ^[1-9][0-9]*$ ]] || { echo "$each: $records"; return 1; }
		"$locks" verify "$share/$each" "$records"
		as_rival "$each" "$locks" try
	done
}

no_failures() {
	local state
	state=$(crm_mon -1 --output-as xml)
	[[ $state == *'<resources>'* && $state != *'<failure '* ]] || { echo "$state"; return 1; }
}

show_stalls() {
	local each
	for each in "${writers[@]}"; do
		diag "$each: $(grep stalled "/tmp/$each.out" | paste -sd,)"
	done
}

check 'the cluster forms, and starts the service on lab2' form_cluster
((tap_failed == 0)) || bail 'there is no service'
check "clients lock and write: ${writers[*]}" start_writers
check 'their rivals are refused' rivals_refused
((tap_failed == 0)) || bail 'there are no clients'

check 'on request, lab2 lets go of the storage and lab1 takes over' move
check 'the rivals are still refused' rivals_refused
check 'the clients write on' still_writing
show_stalls

check 'lab1 loses its power and is fenced, and lab2 takes over' fail_over
check "an idle client's half-open connection is reset" await 60 grep -q 'reset by peer' /tmp/idle.out
check 'the rivals are still refused' rivals_refused
check 'the clients write on' still_writing
check 'they have seen no error, all their data is on the disk, and the rivals can now lock' finish_writers
check 'Pacemaker has seen no action fail' no_failures
show_stalls
diag "$(grep -E ' test:|A new membership|targeting lab1 .*: OK|Result of st(art|op) op| rnfsd' "$syslog" |
	sed -E '/listening on/d; s/^.{7}(.{9})[^ ]+ [^ ]+ +/\1/' | cut -c-150)"
done_testing
