#!/bin/bash
# The first commands on a machine that runs rpcbind, or the kernel's server.
# shellcheck disable=SC2119,SC2317 # the functions are called through `scenario`
#
# Run: cell full guest plain
. tests/manual/lib.sh

mkdir -p /run/rpcbind
rpcbind -f &
await 60 rpcinfo -p >/dev/null 2>&1 || bail 'rpcbind does not start'

with_rpcbind() {
	local command
	echo '/srv/a 192.0.2.0/24(rw)' >/etc/exports
	command=$(rnfsctl explain 192.0.2.1 /srv/a | sed -n 's/^NFSv3: //p')
	same "$command" 'mount -t nfs -o vers=3 192.0.2.1:/srv/a /mnt'
	start
	await 60 says '"registered"' status rpcbind
	says "NFSv3: $command" rnfsctl explain 192.0.2.1 /srv/a
	eval "timeout 60 $command"
	mounted_with /mnt vers=3 local_lock=none
	unmount_all
	stop
}
scenario 'with rpcbind, the command for NFSv3 names no port' with_rpcbind

with_kernel_server() {
	mkdir /var/lib/nfs
	touch /var/lib/nfs/{etab,rmtab}
	cat >/etc/exports <<-EOF
		/srv/a 192.0.2.0/24(rw,async,no_subtree_check,fsid=3) localhost(no_subtree_check,insecure)
		/srv/b *(no_subtree_check,all_squash,anonuid=7,mp=/srv,sec=none,rw,sec=sys,ro)
	EOF
	modprobe nfsd
	mount -t nfsd nfsd /proc/fs/nfsd
	/usr/sbin/exportfs -r
	rpc.nfsd -N 4 1
	says 'the kernel server is running, and exports the same' rnfsd --check
	/usr/sbin/exportfs -o no_subtree_check 192.0.2.9:/srv/b
	says '192.0.2.9:/srv/b is exported by the kernel server, but not by rnfsd' rnfsd --check
	fails_with 'a server holds port 2049' rnfsctl exportfs -ra
	rpc.nfsd 0
	/usr/sbin/exportfs -au
	umount /proc/fs/nfsd
}
scenario "--check compares the exports with the kernel server's" with_kernel_server

kill %1
done_testing
