# shellcheck shell=bash
# Two kernel clients in a guest that also runs the server.
#
#   near   the guest itself, as Soft-RoCE requires. It mounts over RDMA. Its NFSv3 locks stay
#          local, since one rpcbind cannot list both the server's NLM and a client's.
#   far    has its own network (198.51.100.2), mounts, host name, rpcbind and statd. It mounts
#          over TCP, and all its locks reach the server.

# near COMMAND..., far COMMAND...
near() {
	"$@"
}

far() {
	nsenter -t "$(</run/far)" --net --mount --uts --wd "$@"
}

# It keeps whatever is mounted now.
make_far() {
	unshare --net --mount --uts sh -c 'hostname far; echo $$ >/run/far; exec sleep inf' &>/dev/null &
	await 60 test -s /run/far
	modprobe veth
	ip link add name far type veth peer name eth0 netns "$(</run/far)"
	printf '%s\n' 'address add 198.51.100.1/24 dev far' 'link set far up' | ip -batch -
	echo 1 >/proc/sys/net/ipv4/ip_forward
	# Or, once a server has moved away from here, its sockets in TIME_WAIT would swallow far's
	# attempts to connect again from the same port, which this guest should only be forwarding.
	echo 0 >/proc/sys/net/ipv4/ip_early_demux
	far sh -ec 'mount -t tmpfs run /run; mount -t sysfs sys /sys; mkdir -p /run/statd/sm /run/statd/sm.bak
		ip link set lo up; ip link set eth0 up
		ip address add 198.51.100.2/24 dev eth0; ip route add default via 198.51.100.1
		rpcbind; rpc.statd --no-notify -P /run/statd'
}

# mount_as CLIENT-VERSION HOST:DIR MOUNTPOINT: mounts, and makes sure of what it got.
mount_as() {
	local client=${1%-*} version=${1#*-} options=proto=tcp
	[[ $client == far ]] || options=proto=rdma,port=20049
	[[ $1 != near-3 ]] || options+=,nolock
	[[ -d $3 ]] || mkdir "$3"
	$client mount.nfs "$2" "$3" -n -o "vers=$version,$options"
	$client grep -q " $3 .*,vers=$version,.*,hard,.*${options%%,*}," /proc/mounts
}

# spawn CLIENT NAME COMMAND...: runs it in the background, where it may outlast a check. NAME.pid has
# its process id and NAME.out its output, with its status if that is not 0. NAME.ended comes last.
spawn() {
	rm -f "$2".{pid,out,ended}
	(
		# shellcheck disable=SC2016 # for the inner shell
		$1 sh -c 'echo $$ >"$0"; exec "$@"' "$2.pid" "${@:3}" || echo "status $?"
		: >"$2.ended"
	) &>"$2.out" &
}
