# shellcheck shell=bash
# Two cabled guests. The test runs in lab1, beside the daemon and rpcbind. lab2 is a stock Linux
# client, which runs the same file's functions when on_client asks it to.
#
# A test defines its functions, and then calls two_hosts.

: "${BUILD:=build}"
client_port=5000

# The client's guest is booted again for as long as it asks to be.
boot_guests() {
	local cable client status=0
	local -a guest=(tests/lab/vm -c 1 -m 1024 -t "${TEST_TIMEOUT:-600}")
	cable=$(mktemp -d /var/tmp/rnfsd-cable.XXXXXX)
	mkdir -p "$cable"/statd/sm{,.bak}
	: >"$cable/boot"
	while [[ -e $cable/boot ]]; do
		rm "$cable/boot"
		"${guest[@]}" -o "$cable" -n 2 busybox nc -l -p $client_port -w 90 \
			-e env BUILD="$BUILD" ROLE=client "$0" >&2 || exit
	done &
	client=$!
	"${guest[@]}" -o "$cable" -n 1 env BUILD="$BUILD" ROLE=server "$0" || status=$?
	wait $client || status=$?
	rm -rf "$cable"
	exit $status
}

if [[ ! ${ROLE-} ]]; then
	boot_guests
fi

. tests/harness/mount.sh

# Both guests must agree on these.
share=/srv/nfs/share
counter=$PWD/build/tests/side/tool_counter

obey() {
	local line
	while read -r line; do
		(
			set -eE -o pipefail
			trap 'echo "lab2: ${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND"' ERR
			eval "$line"
		) </dev/null 2>&1 3>&-
		echo "status $?"
	done
	exit 0
}

# on_client COMMAND...: its output and status are ours. The output must end with a newline.
on_client() {
	local line
	echo "${*@Q}" >&4
	while IFS= read -r line <&4; do
		[[ ! $line =~ ^status\ ([0-9]+)$ ]] || return "${BASH_REMATCH[1]}"
		printf '%s\n' "$line"
	done
	echo 'the client has gone'
	return 1
}

dial_client() {
	{ exec 4<>/dev/tcp/192.0.2.2/$client_port; } 2>/dev/null
}

# The guest goes down with no process told, as in a crash. Not under `check`.
reboot_client() {
	: >/mnt/out/boot
	exec 4>&-
	await 60 test ! -e /mnt/out/boot
	await 90 dial_client || bail 'the client does not come back'
}

# These two run on the client. statd's directory outlasts a reboot.
start_statd() {
	rpcbind
	sm-notify -P /mnt/out/statd
	rpc.statd --no-notify -P /mnt/out/statd
}

# mount_at MOUNTPOINT VERSION PROTO [DIR]
mount_at() {
	local host=192.0.2.1
	[[ $3 != *6 ]] || host='[2001:db8::1]'
	mkdir -p "$1"
	mount.nfs "$host:${4:-$share}" "$1" -o "vers=$2,proto=$3,port=20049,retry=0"
	grep -q " $1 .*,vers=$2,.*,proto=$3,.*,local_lock=none," /proc/mounts
}

mount_clients() {
	start_statd
	mount_at /mnt/v3 3 rdma
	mount_at /mnt/v4 4.2 rdma
}

# contend ROUNDS FILE...: one process for each adds to the counter in it.
contend() {
	local file pid pids=()
	for file in "${@:2}"; do
		"$counter" add "$file" "$1" &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid"
	done
}

# These four run on either machine. One process at a time holds a lock.
hold() {
	"$locks" hold "$1" >"$work/held" 2>&1 3>&- 4>&- &
	echo $! >"$work/holder"
}

await_held() {
	await 20 grep -q locked "$work/held"
}

let_go() {
	kill "$(<"$work/holder")"
	await 20 "$locks" try "$1"
	same "$(<"$work/held")" locked
}

refused() {
	local file
	for file; do
		fails_with 'temporarily unavailable' "$locks" try "$file"
	done
}

is_locked() {
	refused "$1" &>/dev/null
}

reclaims() {
	on_client hold /mnt/v3/file
	on_client await_held
	server_kill
	server_start
	await 30 is_locked $share/file
}

nlm_calls() {
	"$BUILD/rnfsctl" stats --json | jq ".procs.nlm4.$1"
}

start_server() {
	rpcbind
	server_start
}

# two_hosts DIR...: returns, on the server only, with those exported and both guests up.
two_hosts() {
	[[ $ROLE == server ]] || obey
	mkdir -p "$@"
	chmod 1777 "$@"
	printf '%s 192.0.2.2(rw,no_root_squash) 2001:db8::2(rw,no_root_squash)\n' "$@" >"$work/exports"
	check 'the daemon starts' start_server
	await 90 dial_client || bail 'the client does not come up'
	check 'the client mounts with vers=3 and vers=4.2, over RDMA' on_client mount_clients
	((tap_failed == 0)) || bail 'nothing is mounted'
}
