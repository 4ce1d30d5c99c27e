#!/bin/bash
# Wireshark's opinion of our replies: a kernel client in one guest works on a server in another,
# and the cable between them is captured. Run it outside the guests; it starts both.
#
# Run: cell full host plain
: "${BUILD:=build}"
versions=(3 4.0 4.2)

serve() {
	mkdir -m 1777 /srv/nfs/share
	echo '/srv/nfs/share *(rw,no_root_squash)' >/tmp/exports
	echo 'nfs_conf = "";' >/tmp/rnfsd.conf
	"$BUILD/rnfsd" --config /tmp/rnfsd.conf --exports /tmp/exports --state-dir /tmp/state --rdma
}

# Inline, Read, Write and Reply chunks, odd lengths, and failures.
exercise() {
	local size
	for size in 1 1001 4096 8193 300001; do
		head -c $size /dev/urandom >/tmp/original
		dd if=/tmp/original of=f$size bs=$size oflag=direct status=none
		dd if=f$size bs=$size iflag=direct status=none | cmp - /tmp/original
		cp /tmp/original g$size
	done
	mkdir d
	touch d/a-name-that-is-long-enough-to-fill-a-reply-chunk-{1..80}
	ln -s "$(printf 'x%.0s' {1..1500})" link
	ln f1 hard
	mv hard moved
	chmod 600 moved
	mkfifo fifo
	echo 3 >/proc/sys/vm/drop_caches
	ls -lR . >/dev/null
	stat -f . >/dev/null
	flock f1 true
	! stat missing 2>/dev/null
}

as_server() {
	serve >/mnt/out/server.log 2>&1 &
	await 120 grep -qsw ready /mnt/out/server.log
	: >/mnt/out/serving
	await 240 test -e /mnt/out/finished
	kill -0 $!
}

as_client() {
	local version capture
	trap ': >/mnt/out/finished' EXIT
	tcpdump -Z root -B 65536 --immediate-mode -i eth0 -w /tmp/capture udp port 4791 2>/tmp/tcpdump.log &
	capture=$!
	await 120 grep -qs listening /tmp/tcpdump.log
	await 120 test -e /mnt/out/serving
	mkdir /mnt/nfs
	for version in "${versions[@]}"; do
		mount.nfs lab1:/srv/nfs/share /mnt/nfs -n \
			-o "vers=$version,proto=rdma,port=20049,retry=0$([[ $version != 3 ]] ||
				echo ,nolock,mountproto=tcp,mountport=20048)"
		mkdir "/mnt/nfs/$version"
		(cd "/mnt/nfs/$version" && exercise)
		rm -r "/mnt/nfs/$version"
		umount -i /mnt/nfs
	done
	kill $capture
	wait $capture
	grep -q '^0 packets dropped' /tmp/tcpdump.log
	cp /tmp/capture /mnt/out/capture
}

. tests/harness/tap.sh
if (($#)); then
	set -e
	"$1"
	exit
fi

work=$(mktemp -d "${TMPDIR:-/var/tmp}/capture.XXXXXX")

# guest NUMBER FUNCTION
guest() {
	tests/lab/vm -c 1 -m 1024 -t 280 -o "$work" -n "$1" env BUILD="$BUILD" "$0" "$2"
}

run_guests() {
	guest 1 as_server &
	guest 2 as_client
	wait $!
}

# replies FILTER FIELD: the distinct values in what the server sent.
replies() {
	tshark -r "$work/capture" -2 -Y "ip.src == 192.0.2.1 && ($1)" -T fields -e "$2" 2>/dev/null |
		tr , '\n' | sort -u | xargs
}

# has_kinds COUNT FIELD
has_kinds() {
	local kinds
	kinds=$(replies "$2" "$2")
	(($(wc -w <<<"$kinds") >= $1)) || { echo "only these: $kinds"; return 1; }
}

check 'the client works on the server over the cable' run_guests
check 'tshark decodes replies to many NFSv3 procedures' has_kinds 18 nfs.procedure_v3
check 'tshark decodes the results of many NFSv4 operations' has_kinds 25 nfs.opcode
is 'both RDMA_MSG and RDMA_NOMSG are among them' "$(replies rpcordma rpcordma.msg_type)" '0 1'
is 'no reply is malformed' "$(replies _ws.malformed frame.number)" ''
rm -rf "$work"
done_testing
