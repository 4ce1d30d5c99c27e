#!/bin/bash
# The resource agent as `make install` leaves it, with this script in the place of Pacemaker.
# shellcheck disable=SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh

agent=/run/prefix/lib/ocf/resource.d/rnfsd/rnfsd
storage=/srv/a address=192.0.2.100 address6=2001:db8::100
pid_file=/run/resource-agents/rnfsd-nfs.pid
export OCF_ROOT=/usr/lib/ocf OCF_RESOURCE_INSTANCE=nfs OCF_RESKEY_CRM_meta_timeout=60000

# The statuses of the OCF standard.
generic=1 installed=5 configured=6 not_running=7

MAKEFLAGS='' make -s -o all -o build/config.mk O=/run/build install prefix=/run/prefix ||
	bail 'cannot install'

# gives STATUS EXTENDED_REGEX ACTION [PARAMETER=VALUE...]
gives() {
	local output status=0 settings=("directory=$storage" "address=$address $address6" "${@:4}")
	output=$(env "${settings[@]/#/OCF_RESKEY_}" $agent "$3" 2>&1) || status=$?
	[[ $status == "$1" && $output =~ $2 ]] ||
		{ echo "$3 gave $status, and not $1 with /$2/: $output"; return 1; }
}

server_pid() {
	cut -d' ' -f1 $pid_file
}

mount_storage() {
	mount -t tmpfs storage $storage
	mkdir -m 777 $storage/share
	echo "$storage/share *(rw,insecure)" >$storage/exports
}

take_addresses() {
	ip address replace $address/32 dev lo
	ip address replace $address6/128 dev lo nodad
}

# What the rest of the group, and the administrator, have done before the first start.
prepare() {
	mount_storage
	take_addresses
	rnfsd --init --state-dir $storage/rnfsd
}

# node_scenario NAME FUNCTION: as `scenario`, on a node that has no part of the service.
node_scenario() {
	scenario "$@"
	gives 0 '' stop || bail 'the server does not stop'
	! mountpoint -q $storage || umount $storage || bail 'the storage is still in use'
	ip address flush dev lo scope global
}

conforms() {
	prepare
	says 'passed all tests' ocf-tester -n nfs -o directory=$storage -o address=$address $agent
}
node_scenario 'ocf-tester finds nothing' conforms

validates() {
	gives 0 '^$' validate-all
	gives $not_running '^$' monitor
	gives $configured 'directory must be' validate-all directory=
	gives $configured 'directory must be' validate-all directory=/
	gives $configured 'address is not set' validate-all address=
	gives $configured 'not a numeric address' start address=nfs.example
	gives $configured 'not an absolute path' validate-all state_dir=state
	gives $configured 'port must be' validate-all port=65536
	gives 0 '^$' stop directory= address=
}
node_scenario 'a node without the storage validates, probes and stops; bad parameters are named' validates

needs_storage() {
	take_addresses
	gives $generic 'nothing is mounted' start
	same "$(ls -A $storage)" ''
	rnfsd --init --state-dir $storage/rnfsd
	gives $generic 'nothing is mounted' start
	mount_storage
	gives $installed 'has no identity.*rnfsd --init' start
	[[ ! -e $storage/rnfsd ]]
	rnfsd --init --state-dir /srv/b/state
	ln -s /srv/b/state $storage/rnfsd
	gives $configured 'is not on the storage' start
	gives $not_running '' monitor
}
node_scenario 'it never starts with an identity that the other node would not have' needs_storage

keeps_identity() {
	prepare
	cp $storage/rnfsd/identity /srv/b
	rnfsd --init --state-dir $storage/rnfsd
	gives 0 '' start
	fails_with 'another rnfsd is using' rnfsd --init --state-dir $storage/rnfsd
	cmp $storage/rnfsd/identity /srv/b/identity
	fails_with 'name one with --state-dir' rnfsd --init $storage/rnfsd
}
node_scenario 'neither a start nor a second --init changes the identity' keeps_identity

cannot_start() {
	prepare
	ip address del $address6/128 dev lo
	gives $generic "does not have $address6" start
	take_addresses
	gives $generic 'rnfsd has exited' start config=/srv/b/missing
	gives 0 '' stop
	launch rnfsd
	gives $generic 'another NFS server answers' start
	stop
}
node_scenario 'start fails without the address, with bad settings, or beside another server' cannot_start

serves() {
	local allowed
	prepare
	echo 'mount_port = 3048;' >$storage/conf
	gives 0 '' start port=3049 config=$storage/conf
	gives 0 '' monitor port=3049
	same "$(status 'listeners | map("\(.address) \(.port)") | unique | join(",")')" \
		"\"$address 3048,$address 3049,$address6 3048,$address6 3049\""
	says "$storage/share" rnfsctl exportfs -s
	allowed=$(sed -n 's/^CapabilityBoundingSet=//p' systemd/rnfsd.service | xargs | tr 'A-Z ' 'a-z,')
	same "$(grep CapBnd "/proc/$(server_pid)/status")" \
		"$(setpriv --bounding-set "-all,${allowed//cap_/+}" grep CapBnd /proc/self/status)"
}
node_scenario 'it serves the exports on the service addresses alone, with the capabilities of the unit' serves

hangs() {
	prepare
	gives 0 '' start
	kill -STOP "$(server_pid)"
	gives $generic "does not answer on $address" monitor CRM_meta_timeout=2000
	fails_with busy umount $storage
	gives 0 '' stop CRM_meta_timeout=20000
	umount $storage
}
node_scenario 'a hung server fails the monitor, and stop frees the storage of it' hangs

loses_storage() {
	prepare
	gives 0 '' start
	gives 0 '' monitor
	mount -t tmpfs tmpfs $storage
	gives $generic "the storage at $storage fails" monitor
	umount $storage
	gives 0 '' stop
}
node_scenario 'storage that cannot be read fails the monitor' loses_storage

dies() {
	local bystander
	prepare
	gives 0 '' start
	kill -KILL "$(server_pid)"
	gives $generic 'rnfsd has exited' monitor
	sleep 60 &>/dev/null &
	bystander=$!
	sed -i "s/^[0-9]*/$bystander/" $pid_file
	gives $generic 'rnfsd has exited' monitor
	gives 0 '' stop
	gives $not_running '' monitor
	kill $bystander
	gives 0 '' start
}
node_scenario 'a dead server fails the monitor, and stop spares the heir to its process id' dies

connected() {
	[[ $(ss -Htn state established dst $address) ]]
}

disconnected() {
	! connected
}

# The server's ends vanish with no word to the client, as they do when a node loses its power.
# IPv4 only: tickle_tcp of resource-agents 4.12 gives IPv6 packets a wrong checksum.
wakes_clients() {
	prepare
	gives 0 '' start
	exec 5<>/dev/tcp/$address/2049
	gives 0 '' monitor
	tool_vanish "$(server_pid)"
	gives 0 '' stop
	connected
	gives 0 '' start 5>&-
	await 20 disconnected
}
PATH+=:/run/build/tests/cluster
node_scenario 'start resets the half-open connections of idle clients' wakes_clients

done_testing
