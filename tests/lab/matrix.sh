# shellcheck shell=bash
# The sets of cells that many test programs share. A program's "Run:" lines call these functions,
# or this one of tests/run:
#
#   cell check|full PLACE plain|asan|tsan [NAME=VALUE...]
#
# PLACE is host, guest (Linux 6.12 with Soft-RoCE), guest-iwarp (the same with Soft-iWARP) or
# guest-newest (the newest kernel, with Soft-RoCE). The last two are for `full` cells only.
# The cells of `make check` are part of `make check-full` too.
#
# A first line "Run: needs real-root" keeps a program out of the user namespace of `make quick`.
# "Run: needs sanitizer" and "Run: needs guests" keep it out of that and of `tests/run -p`.

# wire_cells TRANSPORT...: those on the host, with and without deferral, and RDMA in the guest.
wire_cells() {
	local transport
	for transport; do
		cell check host asan TRANSPORT="$transport"
		cell check host asan TRANSPORT="$transport" FORCE_DEFER=1
	done
	cell check guest asan TRANSPORT=rdma FORCE_DEFER=1
	cell full guest plain TRANSPORT=rdma
}

# mount_cells MS VERSION...
# Every version over every transport: as it ships, and under ASan with every request parked twice
# for MS milliseconds. The guest's clock ticks in 4 ms, so programs with thousands of calls give 0.
mount_cells() {
	local version proto
	for version in "${@:2}"; do
		for proto in rdma rdma6 tcp; do
			[[ $proto != rdma6 || $version == 3 ]] || continue
			cell "$(mount_tier "$version/$proto")" guest plain VERS="$version" PROTO=$proto
			cell "$(mount_tier "$version/$proto/defer")" guest asan VERS="$version" PROTO=$proto \
				FORCE_DEFER="$1"
		done
	done
}

# `make check` has each version, and each transport with and without deferral.
mount_tier() {
	case $1 in
	3/tcp/defer | 4.0/rdma | 4.1/tcp | 4.2/rdma/defer) echo check ;;
	*) echo full ;;
	esac
}
