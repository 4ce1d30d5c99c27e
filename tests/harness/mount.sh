# shellcheck shell=bash
# What the kernel-client tests share: one daemon, its exports, and mounts of them.
#
#   VERS=3|4.0|4.1|4.2   PROTO=rdma|rdma6|tcp   BUILD=DIR   FORCE_DEFER=MS
#   DAEMON_UID=N         the daemon is that user, with no capabilities, and all are squashed to it
#   EXPORT_FS=overlay    the exported directory is on one
#   XPRTSEC=tls|mtls     exports demand that mode, and mounts use it; it needs PROTO=tcp
#
# Checks run in subshells, so all that must outlast one is kept in files under $work.

: "${BUILD:=build}" "${VERS:=3}" "${PROTO:=rdma}" "${FORCE_DEFER:=}" "${DAEMON_UID:=}" "${EXPORT_FS:=}"
: "${XPRTSEC:=}"

# These tests change /etc and kernel settings, so they run in the throw-away guest only.
if [[ $(</proc/cmdline) != *job=*rnfsd-vm* ]]; then
	[[ ! $XPRTSEC ]] || tests/lab/tlshd --prepare || exit
	exec tests/lab/vm -c 1 tests/lab/isolate -N \
		env BUILD="$BUILD" VERS="$VERS" PROTO="$PROTO" FORCE_DEFER="$FORCE_DEFER" \
		DAEMON_UID="$DAEMON_UID" EXPORT_FS="$EXPORT_FS" XPRTSEC="$XPRTSEC" "$0"
fi

. tests/harness/tap.sh
export LC_ALL=C
umask 022
exec 3>&1 # for the daemon's log; descriptor 4 is a test's own, which the daemon never inherits

work=${TMPDIR:-/var/tmp}/mount.$RANDOM
share=$work/share # the exported directory
mnt=$work/mnt     # where the client has it
pki=$work/pki
mkdir -p "$share" "$mnt"
chmod 1777 "$share"
if [[ $EXPORT_FS == overlay ]]; then
	mkdir "$work"/{lower,upper,scratch,merged}
	mv "$share" "$work/lower"
	mount -t overlay -o "lowerdir=$work/lower,upperdir=$work/upper,workdir=$work/scratch" \
		overlay "$work/merged"
	share=$work/merged/share
fi

squash=no_root_squash confine=()
if [[ $DAEMON_UID ]]; then
	squash=all_squash,anonuid=$DAEMON_UID,anongid=$DAEMON_UID
	confine=(prlimit --memlock=unlimited setpriv --reuid "$DAEMON_UID" --regid "$DAEMON_UID"
		--clear-groups --bounding-set -all --inh-caps -all env -u XDG_RUNTIME_DIR)
	install -d -o "$DAEMON_UID" "$work/state" /run/rnfsd
fi

# The client's side is not what is under test, and a sanitizer would make it slow to start.
# shellcheck disable=SC2034
{
	tools=$PWD/build/tests/mount
	data=$tools/tool_data dirs=$tools/tool_dirs locks=$tools/tool_locks
}

# as UID[:GID[:GROUP,...]] COMMAND...
as() {
	local uid gid groups
	IFS=: read -r uid gid groups <<<"$1"
	setpriv --reuid "$uid" --regid "${gid:-$uid}" --groups "${groups:-${gid:-$uid}}" "${@:2}"
}

# private_file FILE: gives FILE the standard input's content, for this test and its daemon only.
private_file() {
	cat >"$work/${1##*/}"
	mount --bind "$work/${1##*/}" "$1"
}

# exports DIR...: exports each to everyone.
exports() {
	printf "%s *(rw,$squash${XPRTSEC:+,xprtsec=$XPRTSEC})\\n" "$@" >"$work/exports"
}

# configure LINE: sets rnfsd.conf. Two loops, even on one CPU, so that connections spread.
configure() {
	printf '%s\n' 'nfs_conf = "";' 'loops = 2;' \
		${FORCE_DEFER:+'testing = { defer_times = 2; };'} "$1" >"$work/rnfsd.conf"
	[[ ! $XPRTSEC ]] || printf 'tls_%s = "%s";\n' certificate "$pki/server.pem" \
		key "$pki/server.key" client_ca "$pki/ca.pem" crl "$pki/ca.crl" >>"$work/rnfsd.conf"
}

# tlshd_start NAME: from now on the client shows that certificate, under xprtsec=mtls.
tlshd_start() {
	[[ ! -e $work/tlshd.pid ]] || kill "$(<"$work/tlshd.pid")"
	printf '%s\n' '[debug]' loglevel=1 '[authenticate.client]' "x509.truststore=$pki/ca.pem" \
		"x509.certificate=$pki/$1.pem" "x509.private_key=$pki/$1.key" >"$work/tlshd.conf"
	tests/lab/tlshd "$work/tlshd.conf" >"$work/tlshd.log" 2>&1 3>&- 4>&- &
	echo $! >"$work/tlshd.pid"
	await 30 tlshd_listens
}

# It has joined the kernel's multicast group once its netlink socket lists one.
tlshd_listens() {
	awk -v pid="$(<"$work/tlshd.pid")" '$3 % 4194304 == pid && $4 !~ /^0+$/ { found = 1 }
		END { exit !found }' /proc/net/netlink
}

# A hard mount would wait for ever for a daemon that is gone, so any end but the one asked for
# ends the test.
supervise() {
	set +eE
	trap - ERR
	{
		echo $BASHPID >"$work/pid"
		exec "$@"
	} 2>&1 | tee "$work/log"
	local status=${PIPESTATUS[0]}
	if [[ ! -e $work/expect-$status ]] || logged 'Sanitizer|runtime error'; then
		echo "Bail out! the daemon did not end cleanly; its status is $status"
		kill -KILL $$
		return
	fi
	: >"$work/ended"
}

logged() {
	[[ -e $work/log && $(<"$work/log") =~ $1 ]]
}

# The grace period outlasts any test, so a test ends only if grace is skipped or ended early.
# NFSv4.0 clients cannot say that they have reclaimed all, and a restart must wait theirs out.
server_start() {
	local grace=600
	[[ $VERS != 4.0 || ! -e $work/state/identity ]] || grace=15
	rm -f "$work"/{expect-*,ended,log}
	supervise "${confine[@]}" "$BUILD/rnfsd" --config "$work/rnfsd.conf" \
		--exports "$work/exports" --state-dir "$work/state" --rdma \
		--lease 10 --grace "${GRACE:-$grace}" \
		${FORCE_DEFER:+--force-defer "$FORCE_DEFER"} >&3 2>/dev/null 4>&- &
	await 60 logged '\<ready\>'
}

# server_signal SIGNAL STATUS
server_signal() {
	: >"$work/expect-$2"
	kill -"$1" "$(<"$work/pid")"
	await 60 test -e "$work/ended"
}

server_stop() {
	server_signal TERM 0
}

server_kill() {
	server_signal KILL 137
}

# mount_over PROTO DIR MOUNTPOINT [OPTIONS]: mounts, and makes sure of what it got.
mount_over() {
	local proto=$1 host=192.0.2.1 port=2049 family='' options point got
	[[ $proto != *6 ]] || host='[2001:db8::1]' family=6
	[[ $proto != rdma* ]] || port=20049
	options=vers=$VERS,proto=$proto,port=$port,retry=0${XPRTSEC:+,xprtsec=$XPRTSEC}${4:+,$4}
	[[ $VERS != 3 ]] || options+=,nolock,mountproto=tcp$family,mountport=20048
	[[ -d $3 ]] || mkdir "$3"
	mount.nfs "$host:$2" "$3" -n -o "$options" || return
	while read -r _ point _ options _; do
		[[ $point != "$3" ]] || got=,$options,
	done </proc/mounts
	[[ $got == *,vers=$VERS,* && $got == *,proto=$proto,* ]] ||
		{ echo "asked for vers=$VERS,proto=$proto and got $got"; return 1; }
}

# nfs_mount DIR MOUNTPOINT [OPTIONS]
nfs_mount() {
	mount_over "$PROTO" "$@"
}

# other_client DIR MOUNTPOINT: mounts as a second client, with its own caches and NFSv4 identity.
# The kernel takes it for one if it has another host name and reaches another server address.
other_client() {
	local proto=${PROTO}6 status=0
	echo lab-other >/proc/sys/kernel/hostname
	mount_over "${proto%66}" "$@" || status=$?
	echo lab1 >/proc/sys/kernel/hostname
	return $status
}

nfs_umount_all() {
	umount -a -i -t nfs,nfs4
}

# calls OPERATION [MOUNTPOINT]: how many of them the client has sent.
calls() {
	awk -v operation="$1:" -v point="${2:-$mnt}" '
		$1 == "device" { here = $5 == point }
		here && $1 == operation { print $2 }' /proc/self/mountstats
}

start_and_mount() {
	server_start
	nfs_mount "$share" "$mnt"
}

begin() {
	check "the client mounts with vers=$VERS,proto=$PROTO" start_and_mount
	((tap_failed == 0)) || bail 'nothing is mounted'
}

was_deferred() {
	local stats pattern="\"deferred\": *\\{[^}]*\"${PROTO%6}\": *[1-9]"
	stats=$("$BUILD/rnfsctl" stats --json)
	[[ $stats =~ $pattern ]] || { echo "$stats"; return 1; }
}

umount_and_stop() {
	nfs_umount_all
	server_stop
}

finish() {
	[[ ! $FORCE_DEFER ]] || check "requests over $PROTO were parked" was_deferred
	check 'the client unmounts, and the daemon exits cleanly' umount_and_stop
	done_testing
}

# make_disk IMAGE MKFS...: makes a file system in a sparse file and prints its loop device.
make_disk() {
	modprobe loop
	truncate -s 320M "$1"
	"${@:2}" -q "$1"
	losetup --find --show "$1"
}

if [[ $XPRTSEC ]]; then
	{ cp -r build/tlshd/pki "$pki" && tlshd_start alder; } || bail 'tlshd does not start'
fi
exports "$share"
configure ''
