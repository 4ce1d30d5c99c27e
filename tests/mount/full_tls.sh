#!/bin/bash
# The kernel client under TLS, on each version and in each mode, and the ways in that must fail.
# The other programs here run under TLS too, when XPRTSEC is set.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell full guest asan PROTO=tcp XPRTSEC=mtls FORCE_DEFER=0
# Run: cell full guest-newest plain PROTO=tcp XPRTSEC=mtls
. tests/harness/mount.sh

secret='nobody on the wire may read this'

transfers() {
	nfs_mount "$share" "$mnt" nconnect=2
	grep -q "xprtsec=$XPRTSEC" /proc/mounts
	"$data" scribble "$mnt/$VERS$XPRTSEC" "$share/$VERS$XPRTSEC" 300001 30
	echo "$secret" >"$mnt/secret"
	same "$(<"$share/secret")" "$secret"
	nfs_umount_all
}

logged_after() {
	grep -Eq "$2" <(tail -n +$(($1 + 1)) "$work/log")
}

refused() {
	local before
	before=$(wc -l <"$work/log")
	fails_with mount.nfs nfs_mount "$share" "$mnt"
	await 10 logged_after "$before" "$1"
}

certificate_is_refused() {
	tlshd_start "$1"
	refused "$2"
}

# The clear mount shows that the capture would have caught the secret.
captured() {
	local capture=$work/capture pid
	tcpdump -Z root -i lo -U --immediate-mode -w "$capture" port 2049 2>"$capture.log" &
	pid=$!
	await 30 grep -q listening "$capture.log"
	nfs_mount "$2" "$mnt"
	echo "$secret" >"$mnt/$secret"
	nfs_umount_all
	nfs_mount "$2" "$mnt"
	same "$(<"$mnt/$secret")" "$secret"
	nfs_umount_all
	kill $pid
	wait $pid || :
	same "$(grep -qF "$secret" "$capture" && echo seen || echo hidden)" "$1"
}

# One machine with a clear mount and a protected one is two clients.
side_by_side() {
	XPRTSEC='' nfs_mount "$work/open" "$work/clear"
	nfs_mount "$share" "$mnt"
	echo clear >"$work/clear/both"
	echo sealed >"$mnt/both"
	same "$(cat "$work/open/both" "$share/both")" $'clear\nsealed'
	nfs_umount_all
}

demand() {
	printf '%s\n' "$share *(rw,no_root_squash,xprtsec=$1)" "$work/open *(rw,no_root_squash)" \
		>"$work/exports"
	"$BUILD/rnfsctl" reload
}

mkdir "$work/open"
check 'the daemon starts' server_start
for XPRTSEC in tls mtls; do
	check "an export can demand $XPRTSEC" demand $XPRTSEC
	for VERS in 3 4.2; do
		check "data crosses whole with vers=$VERS,xprtsec=$XPRTSEC,nconnect=2" transfers
	done
done
check 'a capture holds neither content nor names' captured hidden "$share"
XPRTSEC='' check 'as it does in clear text' captured seen "$work/open"
check 'a clear mount and a protected one work side by side' side_by_side
for VERS in 3 4.2; do
	XPRTSEC='' check "vers=$VERS in clear text is refused" refused "nfs${VERS%.*} request .* clear text"
	XPRTSEC='' PROTO=rdma check 'so it is over RDMA' refused 'clear text'
	XPRTSEC=tls check 'so it is without a certificate' \
		refused "nfs${VERS%.*} request [^ ]* [^ ]* for [^ ]* \\([^)]*\\): it uses TLS without"
done
check 'an expired certificate is refused' certificate_is_refused expired 'certificate has expired'
check 'so is a revoked one' certificate_is_refused revoked 'certificate revoked'
check 'and a foreign one' certificate_is_refused foreign 'unable to get local issuer'
finish
