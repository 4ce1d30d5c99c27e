#!/bin/bash
# Power cuts: the emulator is killed under a workload, and the next guest audits the same disks.
#
#   CUTS      how many (2)
#   DISK_FS   ext4 or xfs
#   SEED      picks the steps, and after which of them each cut comes
#   CHEAT     if set, a last round runs without syncs, and the audit must find it out
#
# Run: needs guests
# Run: cell check host plain
set -u
. tests/harness/tap.sh

build=${BUILD:-build} cuts=${CUTS:-2} fs=${DISK_FS:-ext4} seed=${SEED:-2049}
dir=$(mktemp -d "${TMPDIR:-/var/tmp}/rnfsd-power.XXXXXX")
trap 'rm -rf "$dir"' EXIT

# A commit by the clock would hide a missing sync.
options=defaults
[[ $fs != ext4 ]] || options=commit=300

# shellcheck disable=SC2016 # the guest expands these
guest='mkdir /mnt/export /mnt/state && mount -t "$1" -o "$2" /dev/vdc /mnt/export &&
	mount -t "$1" -o "$2" /dev/vdd /mnt/state && exec env "${@:3}"'

# live [SEED [NAME=VALUE]]: boots, and sets $audit, and $ending to "cut" if the emulator was killed.
live() {
	local line transports=(tcp rdma) output=''
	audit='' ending=''
	while IFS= read -r line; do
		case $line in
		audit*) audit=$line ;;
		cut) kill -KILL "$(<"$dir/pid")" && ending='cut' ;;
		*) [[ $ending ]] || output+=$line$'\n' ;;
		esac
	done < <(tests/lab/vm -c 1 -m 512 -t 280 -o "$dir/out" -p "$dir/pid" -s "$dir/export" \
		-s "$dir/state" bash -c "$guest" guest "$fs" $options BUILD="$build" \
		TRANSPORT="${transports[${1:-0} / 2 % 2]}" "${@:2}" "$build/tests/crash/tool_round" \
		${1:+"$1"} 2>&1)
	[[ ! $output ]] || diag "$output"
}

for image in export state; do
	truncate -s 300M "$dir/$image"
	"mkfs.$fs" -q "$dir/$image" || bail "cannot make a file system"
done

diag "SEED=$seed"
live "$seed"
for ((cut = 1; cut <= cuts; cut++)); do
	[[ $ending == cut ]] || bail "round $cut did not reach its cut"
	if ((cut < cuts)); then
		live $((seed + cut))
	elif [[ ${CHEAT-} ]]; then
		live $((2 * seed)) SKIP_SYNCS=1
	else
		live
	fi
	like "cut $cut on $fs: $audit" "$audit" 'nothing is lost$'
done

if [[ ${CHEAT-} ]]; then
	[[ $ending == cut ]] || bail "the round without syncs did not reach its cut"
	live
	like "without syncs: $audit" "$audit" ': (the handle|name|object|holder)'
fi
done_testing
