#!/bin/bash
# The unit under a real systemd, which runs in the guest as process 1 of a namespace, with every
# other unit emptied. The kernel's client mounts over RDMA. PACKAGE=FILE.deb installs that instead of
# the build.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell full guest plain
. tests/harness/tap.sh

[[ $(hostname) == lab1 ]] || bail 'this starts systemd; run it in the guest'

units=/run/units
mkdir -p $units/rnfsd.service.d /srv/nfs/{share,share/covered} /mnt/{share,v4}
if [[ ${PACKAGE-} ]]; then
	dpkg --force-confnew -i "$PACKAGE" >&2 && cp /lib/systemd/system/rnfsd.service $units
else
	MAKEFLAGS='' make -s -o all -o build/config.mk O="${BUILD:-build}" install prefix=/run/usr \
		unitdir=$units
fi || bail 'cannot install'
for target in idle sysinit basic shutdown network-online; do
	printf '[Unit]\nDefaultDependencies=no\n' >$units/$target.target
done
printf '[Service]\nExecStart=/bin/sleep infinity\n' >$units/nfs-server.service
printf '[Service]\nStandardOutput=append:/run/log.txt\n' >$units/rnfsd.service.d/log.conf
echo 'rdma = true; nfs_conf = "";' >/etc/rnfsd.conf
echo '/srv/nfs/share *(rw,no_root_squash)' >/etc/exports

SYSTEMD_UNIT_PATH=$units SYSTEMD_GENERATOR_PATH=/none container=test \
	unshare --pid --fork --kill-child --mount-proc --cgroup \
	/lib/systemd/systemd --unit=idle.target --log-target=null >/dev/null 2>&1 &
outer=$!
trap 'kill -KILL $outer' EXIT
await 120 test -S /run/systemd/private || bail 'systemd does not start'

inside() {
	nsenter --target "$(pgrep -P $outer)" --pid --mount "$@"
}

# property NAME [UNIT]
property() {
	inside systemctl show --value -p "$1" "${2-rnfsd}"
}

starts() {
	# The package removes the kernel's server, and so its unit names no conflict.
	[[ ${PACKAGE-} ]] || inside systemctl start nfs-server
	inside systemctl start rnfsd || { cat /run/log.txt; false; }
	same "$(property ActiveState nfs-server)" inactive
	same "$(property StatusText)" 'serving 1 export'
	inside grep -x $'Seccomp:\t2' "/proc/$(property MainPID)/status"
}
check 'starts, confined, in place of the kernel server' starts

serves() {
	touch /srv/nfs/share/covered/beneath
	inside mount -t tmpfs cover /srv/nfs/share/covered
	mount -t nfs -o vers=3,proto=rdma,port=20049,mountport=20048,nolock 192.0.2.1:/srv/nfs/share /mnt/share
	install -o 1000 -g 1000 -m 6755 /bin/true /mnt/share/setid
	mknod /mnt/share/device c 1 3
	same "$(stat -c '%u %a' /srv/nfs/share/setid) $(stat -c %F /srv/nfs/share/device)" \
		'1000 6755 character special file'
	same "$(ls /mnt/share/covered)" beneath
}
check 'clients can make set-id files and devices, and look under a mount point' serves

serves_v4() {
	mount -t nfs -o vers=4.2,proto=rdma,port=20049 192.0.2.1:/srv/nfs/share /mnt/v4
	flock /mnt/v4/file cp /bin/true /mnt/v4/copy
	cmp /bin/true /srv/nfs/share/copy
	setfacl -m u:1000:r /mnt/share/copy
	getfacl -n /srv/nfs/share/copy | grep -x user:1000:r--
	umount /mnt/v4
}
check 'NFSv4 with a lock, and an ACL by NFSv3' serves_v4

# keeps_state COMMAND...: a client's lock and open file outlast the command, which replaces the daemon.
# Under a write delegation the client keeps the lock to itself, and the server has a lease.
keeps_state() {
	local before
	before=$(inside "$rnfsctl" status --json | jq .pid)
	trap '(($? == 0)) || tail -n 20 /run/log.txt' EXIT
	mount -t nfs -o "vers=4.2,$over" 192.0.2.1:/srv/nfs/share /mnt/v4
	exec 4>/mnt/v4/held
	flock 4
	inside "$@" 4>&-
	[[ $(inside "$rnfsctl" status --json | jq .pid) != "$before" ]]
	grep -Eq "(OFDLCK|LEASE).*:$(stat -c %i /srv/nfs/share/held) " /proc/locks
	echo after >&4
	exec 4>&-
	same "$(</srv/nfs/share/held) $(property ActiveState)" 'after active'
	fails_with '' grep -E 'reclaim|discarding' /run/log.txt
	umount /mnt/v4
}

rnfsctl=$(PATH=/run/usr/sbin:/usr/sbin command -v rnfsctl)
for over in proto=tcp proto=rdma,port=20049; do
	check "an upgrade keeps a client's state, with $over" keeps_state "$rnfsctl" upgrade
	check "so does a restart, with $over" keeps_state systemctl restart rnfsd
done
[[ ! ${PACKAGE-} ]] || check "so does the package's upgrade" keeps_state dpkg -i --force-confold "$PACKAGE"

reloads() {
	echo '/srv/nfs/share * (ro)' >/etc/exports
	fails_with failed inside systemctl reload rnfsd
	[[ $(property StatusText) == *'the last reload failed'* ]]
	touch /mnt/share/still-writable
	echo '/srv/nfs/share *(ro)' >/etc/exports
	inside systemctl reload rnfsd
	fails_with 'Read-only' touch /mnt/share/no-longer
}
check 'a reload reports its result' reloads

stops() {
	umount /mnt/share
	inside systemctl stop rnfsd
	same "$(property Result) $(property ExecMainStatus) $(property NRestarts)" 'success 0 0'
	await 30 fails_with refused bash -c ': </dev/tcp/127.0.0.1/2049'
}
check 'stops cleanly' stops

# As the package installs it. The second unit succeeds only if it runs once the server is ready.
answers_to_other_names() {
	rm $units/nfs-server.service
	if [[ ${PACKAGE-} ]]; then
		cp -P /lib/systemd/system/{rnfsd,nfs-server,nfs-kernel-server}.service $units
	else
		MAKEFLAGS='' make -s -o all -o build/config.mk O="${BUILD:-build}" install-aliases prefix=/run/usr \
			unitdir=$units
	fi
	printf '[Unit]\nWants=nfs-server.service\nAfter=nfs-server.service\n[Service]\nType=oneshot\n%s\n' \
		'ExecStart=/usr/bin/test -S /run/rnfsd/control' >$units/later.service
	inside systemctl daemon-reload
	inside systemctl start later
	same "$(property Id nfs-kernel-server) $(property ActiveState nfs-kernel-server)" 'rnfsd.service active'
	inside systemctl reload nfs-kernel-server
	inside systemctl stop nfs-server
	same "$(property ActiveState)" inactive
}
check "with its aliases, it is the kernel server's units, and others are ordered on it" answers_to_other_names

done_testing
