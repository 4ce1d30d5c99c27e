#!/bin/bash
# Gives rnfsd and the kernel's server the same exports, and compares what the Linux client sees and
# may do. A layout is NAME.exports and NAME.steps. Every outcome must be the same, except for those
# in the file "differences", each of which docs/exports.md explains.
#
# Run: cell full guest plain
. tests/harness/mount.sh

here=tests/peer
probe=$PWD/build/tests/peer/tool_probe

# The guest's root is an overlay, which cannot be the kernel's NFSv4 root. So the kernel's server
# has /srv/nfs for its root, and rnfsd finds the same files under the same paths by a bind mount.
make_files() {
	local dir
	umask 0
	mkdir -p /t /srv/nfs/t
	cd /srv/nfs/t
	mkdir -p outer/{site/{wider,equal,narrower/deep},disk,hidden,shown,bound,gap} \
		cross/{disk,bound,strict,private} source/sub links/dir flags/{ro,noexec,nodev,nosuid} \
		special special-ro media twin{1,2} root{1,2}/{sub,disk} late absent-parent stranger
	for dir in outer/{disk,hidden,shown,gap} cross/{disk,strict,private} root1/disk flags/*; do
		mount -t tmpfs -o size=4m tmpfs "$dir"
	done
	mkdir outer/gap/beyond
	mount --bind source outer/bound
	mount --bind source cross/bound
	for dir in outer{,/site{,/wider,/equal,/narrower{,/deep}},/disk,/hidden,/shown,/gap{,/beyond}} \
		cross{,/disk,/strict,/private} source{,/sub} links{,/dir} flags/* special{,-ro} media twin{1,2} \
		root{1,2}{,/sub,/disk}; do
		echo "$dir" >"$dir/file"
	done
	make_links
	for dir in flags/* special special-ro; do
		mknod "$dir/null" c 1 3
		mkfifo "$dir/fifo"
		install -m 4755 /bin/true "$dir/program"
	done
	for dir in flags/*; do
		mount -o "remount,${dir#flags/}" "$dir"
	done
	mount --rbind /srv/nfs/t /t
}

make_links() {
	ln -s dir links/relative
	ln -s /t/links/dir links/absolute
	ln -s /t/source links/out
	ln -s /t/links/dir into
	ln -s source/sub alias
}

start_kernel_server() {
	modprobe nfsd
	mount -t nfsd nfsd /proc/fs/nfsd
	mount -t rpc_pipefs -o X-mount.mkdir pipefs /run/rpc_pipefs
	printf '[exports]\nrootdir=/srv/nfs\n' >/etc/nfs.conf
	: >/etc/exports
	exportfs -r
	mkdir -p /run/rpcbind
	rpcbind
	rpc.mountd --port 3048
	nfsdcld --pipefsdir /run/rpc_pipefs --storagedir /run/nfsdcld
	sleep 2 # nfsd records no clients unless nfsdcld is watching when it starts
	rpc.nfsd --port 3049 --grace-time 10 4
	echo Y 2>/dev/null >/proc/fs/nfsd/v4_end_grace || true # there may be no grace period
}

use_layout() {
	cp "$here/$1.exports" /etc/exports
	cp "$here/$1.exports" "$work/exports"
	exportfs -r 2>/dev/null || true # a missing directory makes it fail
	exportfs -f
	"$BUILD/rnfsctl" reload
}

# outcomes LAYOUT VERSION NFS_PORT MOUNT_PORT
outcomes() {
	local options=vers=$2,proto=tcp,port=$3,soft,timeo=100,retrans=1
	[[ $2 != 3 ]] || options+=,nolock,mountproto=tcp,mountport=$4
	"$probe" "$mnt" "$options" <"$here/$1.steps" >"$work/outcomes.$3" ||
		{ echo "port $3 got as far as: $(tail -n 3 "$work/outcomes.$3")"; return 1; }
}

# Prints a line for each step whose outcomes differ: "LAYOUT VERSION PATH, STEP: KERNEL | RNFSD".
differences() {
	local kernel ours path
	while IFS= read -r kernel <&5 && IFS= read -r ours <&6; do
		[[ $kernel != mount* ]] || path=${kernel%%:*}
		[[ $kernel == "$ours" ]] || echo "$1 $2 ${path##* }, $kernel | ${ours#*: }"
	done 5<"$work/outcomes.3049" 6<"$work/outcomes.2049"
}

compare() {
	outcomes "$@" 3049 3048
	outcomes "$@" 2049 20048
	# Two servers that refuse everything would agree too.
	grep -q '^read file: .* ok$' "$work/outcomes.3049"
	diff <(grep "^$1 $2 " "$here/differences" || true) <(differences "$@")
}

check 'the files are made' make_files
check 'rnfsd starts' server_start
check "the kernel's server starts" start_kernel_server
((tap_failed == 0)) || bail 'there is nothing to compare'
for layout in paths roots; do
	check "both servers take the layout \"$layout\"" use_layout $layout
	for version in 3 4.2; do
		check "\"$layout\" means the same under both on NFSv$version" compare $layout $version
	done
done
check 'the daemon exits cleanly' server_stop
done_testing
