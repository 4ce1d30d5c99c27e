#!/bin/bash
# The kernel client and rpc.gssd under each Kerberos flavor. Setting up the realm is slow in the
# guest, so one run covers several versions and transports:  MOUNTS=VERS/PROTO,...
#
# Run: cell check guest asan MOUNTS=3/rdma,4.2/tcp FORCE_DEFER=1
# Run: cell full guest asan MOUNTS=3/tcp,4.0/rdma,4.0/tcp,4.2/rdma FORCE_DEFER=1
# Run: cell full guest plain
. tests/harness/mount.sh

: "${MOUNTS:=3/rdma,3/tcp,4.0/rdma,4.0/tcp,4.2/rdma,4.2/tcp}"
flavors=(krb5 krb5i krb5p) alice=63011 bob=63012 ticketless=63013
realm=$work/realm secret='nobody on the wire may read this'
export KRB5_CONFIG=$realm/krb5.conf

# The kernel starts the client's mapper outside this test's namespace, on the guest's own files.
printf '[General]\nDomain = example.org\n' >/etc/idmapd.conf
if [[ $(</etc/passwd) != *:$alice:* ]]; then
	printf '%s:x:%d:%d::/:\n' alice $alice $alice bob $bob $bob eve $ticketless $ticketless >>/etc/passwd
	printf '%s:x:%d:\n' alice $alice bob $bob >>/etc/group
fi

log_in() {
	kinit "${@:3}" -k -t "$realm/clients.keytab" -c "$work/tickets/krb5cc_$2" "$1"
	chown "$2" "$work/tickets/krb5cc_$2"
}

start_all() {
	tests/lab/kdc "$realm" nfs/lab1 host/lab1 alice bob
	mkdir "$work/tickets" /run/pipefs "${flavors[@]/#/$share/}"
	chmod 1777 "$work/tickets" "$share"/*
	log_in alice $alice
	log_in bob $bob
	modprobe -a rpcsec_gss_krb5 cts cbc
	mount -t rpc_pipefs pipefs /run/pipefs
	rpc.gssd -p /run/pipefs -k "$realm/clients.keytab" -d "$work/tickets"
	for flavor in "${flavors[@]}"; do
		echo "$share/$flavor *(rw,sec=$flavor)"
	done >"$work/exports"
	configure "keytab = \"$realm/server.keytab\";"
	server_start
}

# Large enough for long calls and replies over RDMA. Reads bypass the client's cache.
reads_and_writes() {
	local flavor=$1 name=$VERS-$PROTO
	nfs_mount "$share/$flavor" "$work/$flavor" "sec=$flavor"
	# shellcheck disable=SC2016
	as $alice sh -ec 'umask 077; cat "$1" >"$2"; dd if="$2" bs=1M iflag=direct status=none' \
		- "$work/data" "$work/$flavor/$name" >"$work/back"
	cmp "$work/data" "$work/back"
	cmp "$work/data" "$share/$flavor/$name"
	same "$(stat -c %u:%g {"$share","$work"}/"$flavor/$name")" $alice:$alice$'\n'$alice:$alice
}

others_are_kept_out() {
	local file=$work/krb5i/$VERS-$PROTO
	same "$(as $bob ls "$file")" "$file"
	fails_with 'Permission denied' as $bob cat "$file"
	fails_with 'Permission denied' cat "$file" # root has the machine's ticket
	fails_with 'Permission denied|Stale|Key has expired' as $ticketless ls "$work/krb5i"
}

# Without sec=, the client learns the flavor from MOUNT or SECINFO.
flavor_is_negotiated() {
	umount -i "$work/krb5p"
	nfs_mount "$share/krb5p" "$work/krb5p"
	[[ $(</proc/mounts) =~ "$work/krb5p "[^$'\n']*sec=krb5p ]]
	fails_with 'denied|not permitted' nfs_mount "$share/krb5i" "$mnt" sec=sys
}

# The flavor without encryption shows that the capture would have found the text.
capture_holds_no_file_data() {
	local pid
	tcpdump -i lo -nU --immediate-mode -Z root -w "$work/capture" port 2049 2>"$work/tcpdump" &
	pid=$!
	await 60 grep -q listening "$work/tcpdump"
	for flavor in krb5p krb5i; do
		# shellcheck disable=SC2016
		as $alice sh -ec 'echo "$1" >"$2"; dd if="$2" iflag=direct status=none' \
			- "$flavor: $secret" "$work/$flavor/secret" | grep "$secret"
	done
	await 60 grep -q "krb5i: $secret" "$work/capture"
	kill $pid
	same "$(grep -c "krb5p: $secret" "$work/capture" || :)" 0
}

# A restart ends every context. And under SP4_MACH_CRED, the client must bind each new connection.
open_file_outlives_restart() {
	nfs_umount_all
	nfs_mount "$share/krb5p" "$mnt" sec=krb5p,nconnect=2
	exec 4>"$mnt/held"
	echo before >&4
	server_kill
	server_start
	echo after >&4
	exec 4>&-
	same "$(<"$share/krb5p/held")" $'before\nafter'
}

# Under SP4_MACH_CRED the client unlocks and closes with the machine's ticket.
lock_ends_after_its_ticket() {
	local file=$mnt/expiring inode pid
	nfs_umount_all
	nfs_mount "$share/krb5p" "$mnt" sec=krb5p
	log_in bob $bob -l 12s
	setpriv --reuid $bob --regid $bob --clear-groups flock -F "$file" sleep 600 &
	pid=$!
	await 60 test -e "$share/krb5p/expiring"
	inode=$(stat -c %i "$share/krb5p/expiring")
	await 60 grep -q "OFDLCK.*:$inode " /proc/locks
	await 60 sh -c "! klist -s -c $work/tickets/krb5cc_$bob"
	sleep 2
	kill -KILL $pid
	await 60 sh -c "! grep -q 'OFDLCK.*:$inode ' /proc/locks"
	log_in bob $bob
}

head -c 1100001 /dev/urandom >"$work/data"
check 'the KDC, rpc.gssd and the daemon start' start_all
((tap_failed == 0)) || bail 'there is no realm'
for pair in ${MOUNTS//,/ }; do
	VERS=${pair%/*} PROTO=${pair#*/}
	for flavor in "${flavors[@]}"; do
		check "$pair: a user reads and writes under $flavor" reads_and_writes "$flavor"
	done
	check "$pair: another user, root and a user with no ticket are kept out" others_are_kept_out
	check "$pair: the flavor is negotiated, and a wrong one refused" flavor_is_negotiated
	if [[ $pair == 4.2/tcp ]]; then
		check 'a capture of krb5p holds no file data' capture_holds_no_file_data
		check 'an open file outlives a restart of the daemon' open_file_outlives_restart
		check 'a killed process loses its lock after its ticket has expired' lock_ends_after_its_ticket
	fi
	nfs_umount_all
done
finish
