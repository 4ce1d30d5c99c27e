#!/bin/bash
# What `rnfsctl takeover` checks, runs and moves. Files stand for the kernel's server, a script for
# systemd, and another rnfsd answers for its NFSv4 name. tests/peer/takeover.sh has the real ones.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell check host asan
. tests/harness/machine.sh

nfsd=/proc/fs/nfsd
database=/var/lib/nfs/nfsdcld/main.sqlite
calls=$scratch/calls

mount -t tmpfs proc-fs /proc/fs || bail 'cannot hide /proc/fs'
mkdir "$scratch/bin"
PATH=$scratch/bin:$PATH
cat >"$scratch/bin/systemctl" <<SCRIPT
#!/bin/sh
[ "\$1" != cat ] || exec echo ExecStart=/usr/sbin/rpc.nfsd
echo "\${0##*/} \$*" >>$calls
[ "\$*" != 'stop nfs-server' ] || { echo 0 >$nfsd/threads; rm /var/lib/nfs/sm/*; }
SCRIPT
chmod +x "$scratch/bin/systemctl"
ln -s systemctl "$scratch/bin/sm-notify"

# It was stopped once during grace, so the older table is the one that counts.
kernel_server() {
	reset_machine
	: >"$calls"
	mkdir -p $nfsd/clients/1 /var/lib/nfs/{nfsdcld,sm,sm.bak,rpc_pipefs/nfsd/cld}
	echo 8 >$nfsd/threads
	printf 'tcp 2049\ntcp 2049\n' >$nfsd/portlist
	echo '+3 +4 +4.1 +4.2' >$nfsd/versions
	echo '/srv/a *(rw,kernel_handles)' >/etc/exports
	printf '/srv/a\t*(%s,%s,%s)\n' rw,sync,wdelay,hide,nocrossmnt,secure,root_squash,no_all_squash \
		no_subtree_check,secure_locks,acl,no_pnfs,anonuid=65534,anongid=65534 \
		sec=sys,rw,secure,root_squash,no_all_squash >/var/lib/nfs/etab
	sqlite3 $database "CREATE TABLE grace (current INTEGER, recovery INTEGER);
		INSERT INTO grace VALUES (27, 26);
		CREATE TABLE \"rec-000000000000001a\" (id BLOB PRIMARY KEY, princhash BLOB);
		INSERT INTO \"rec-000000000000001a\" VALUES (CAST('Linux NFSv4.2 one' AS BLOB), NULL),
			(x'00ff27', x'aa');"
	echo "0100007f 000186b5 00000003 00000010 $(printf %032d 0) 192.0.2.7 here" >/var/lib/nfs/sm/seven
	echo "0100007f 000186b5 00000003 00000010 $(printf %032d 0) 2001:db8::8 here" >/var/lib/nfs/sm.bak/eight
	printf '\x29\0\0\0' >/var/lib/nfs/state
	start --state-dir "$scratch/other"
}

# refused EXTENDED_REGEX ARG...
refused() {
	fails_with "$1" rnfsctl takeover "${@:2}"
	same "$(<"$calls")" ''
}

refusals() {
	kernel_server
	rnfsctl takeover --dry-run
	refused 'usage' --bogus
	refused 'running already' --back
	echo '/srv/a *(rw)' >/etc/exports
	refused 'exports:1: \*:/srv/a lacks kernel_handles'
	echo '/srv/a *(ro,kernel_handles)' >/etc/exports
	refused ',ro,.* in rnfsd, but .*,rw,.*add --force'
	rnfsctl takeover --dry-run --force
	echo '192.0.2.7 seven' >>/etc/hosts
	sed -i 's/\*/192.0.2.7/' /var/lib/nfs/etab
	echo '/srv/a seven(rw,kernel_handles)' >/etc/exports
	rnfsctl takeover --dry-run
	echo '/srv/a 192.0.2.0/24(rw,kernel_handles)' >/etc/exports
	refused '192.0.2.7:/srv/a is exported by the kernel server, but not by rnfsd'
	echo 'rdma 20049' >>$nfsd/portlist
	refused 'listens on rdma 20049, and rnfsd would not'
	echo 'not a database' >$database
	refused "cannot use nfsdcld's records" --force
	rm $database
	refused 'main.sqlite is missing' --force
	rmdir /var/lib/nfs/rpc_pipefs/nfsd/cld
	refused 'does not keep its records with nfsdcld' --force
	rmdir $nfsd/clients/1
	stop
	refused 'does not tell its NFSv4 owner' --force
	echo 0 >$nfsd/threads
	refused 'is not running'
	refused 'has kernel_handles, which exportfs refuses' --back
}
check 'a move that would harm clients changes nothing, and says why' refusals

there_and_back() {
	local table='"rec-000000000000001a"'
	kernel_server
	rnfsctl takeover
	stop
	same "$(<"$calls")" "$(printf 'systemctl %s\n' 'disable nfs-server' 'stop nfs-server' 'stop rpc-statd' \
		'enable --now rnfsd')"
	# Each file has a head of 12 bytes, and the server's id follows a key of 16.
	cmp -n 16 -i 12:28 /var/lib/rnfsd/owner "$scratch/other/identity"
	start
	same "$(rnfsctl clients --json | jq -c '[.clients[] | select(.state == "awaited") | .address] | sort')" \
		'["192.0.2.7","2001:db8::8"]'
	stop

	: >"$calls"
	rm /var/lib/nfs/sm.bak/*
	sqlite3 $database "DELETE FROM $table; INSERT INTO $table VALUES (x'01', NULL)"
	sed -i 's/,kernel_handles//g' /etc/exports
	rnfsctl takeover --back
	same "$(<"$calls")" "$(printf '%s\n' 'systemctl '{'disable --now rnfsd','enable --now nfs-server'} \
		'systemctl start rpc-statd' 'sm-notify -f')"
	same "$(sqlite3 $database "SELECT quote(id) FROM $table WHERE id != CAST('Linux NFSv4.2 one' AS BLOB);
		SELECT count(*) FROM $table")" $'X\'00FF27\'\n2'
	same "$(cut -d' ' -f6 /var/lib/nfs/sm/*)" $'192.0.2.7\n2001:db8::8'
	same "$(od -An -td4 /var/lib/nfs/state | tr -d ' ')" 43
}
check "the owner, the records and statd's number go to rnfsd, and the last two come back" there_and_back

done_testing
