# shellcheck shell=bash
# Which test program runs where, against which build and with which settings. tests/run sources
# this and defines:  cell TIER PLACE BUILD [NAME=VALUE...]
# TIER is check or full; the cells of `make check` are part of `make check-full` too.

plain=build asan=build/asan tsan=build/tsan
[[ ! ${COVERAGE-} ]] || asan=build/coverage
defer=FORCE_DEFER=1

wire_cells() {
	cell check host $asan TRANSPORT=tcp
	cell check host $asan TRANSPORT=tcp $defer
	if [[ $1 != *4 ]]; then # NFSv4 does not run over UDP
		cell check host $asan TRANSPORT=udp
		cell check host $asan TRANSPORT=udp $defer
	fi
	cell check guest $asan TRANSPORT=rdma $defer
	cell full guest $plain TRANSPORT=rdma
}

# Every version over every transport: as it ships, and under ASan with every request parked twice.
# The guest's clock ticks in 4 ms, so programs that send thousands of requests park them for none.
# mount_cells PROGRAM VERSION...
mount_cells() {
	local version proto parked=$defer
	[[ $1 != mount/test_@(tree|names).sh ]] || parked=FORCE_DEFER=0
	for version in "${@:2}"; do
		for proto in rdma rdma6 tcp; do
			[[ $proto != rdma6 || $version == 3 ]] || continue
			cell "$(mount_tier "$version/$proto")" guest $plain VERS="$version" PROTO=$proto
			cell "$(mount_tier "$version/$proto/defer")" guest $asan VERS="$version" PROTO=$proto $parked
		done
	done
}

# `make check` has each version, and each transport with and without deferral.
mount_tier() {
	case $1 in
	3/rdma/defer | 3/rdma6 | 3/tcp/defer | 4.0/rdma | 4.1/tcp | 4.2/rdma/defer) echo check ;;
	*) echo full ;;
	esac
}

# With no capabilities and one identity, or as root in a container; on ext4 and on an overlay.
unprivileged_cells() {
	local overlay=EXPORT_FS=overlay
	case $1 in
	wire/test_files | wire/test_directories | wire/test_handles | wire/test_namespace4)
		cell check host $asan DAEMON=user
		cell check host $asan DAEMON=user $overlay
		cell full host $plain DAEMON=container $overlay
		;;
	wire/test_exports | wire/test_rpc | wire/test_waiting)
		cell full host $plain DAEMON=user
		;;
	wire/test_state4) cell full host $plain DAEMON=user $overlay ;;
	wire/test_permissions) cell check host $asan DAEMON=container $overlay ;;
	mount/test_io.sh) cell full guest $plain VERS=4.2 PROTO=rdma DAEMON_UID=0 $overlay ;;
	mount/test_names.sh) cell full guest $plain VERS=3 PROTO=tcp DAEMON_UID=0 ;;
	mount/test_tree.sh)
		cell full guest $plain VERS=3 PROTO=tcp DAEMON_UID=1000 $overlay TREE_FILES=60
		;;
	esac
}

# cells PROGRAM SOURCE
cells() {
	unprivileged_cells "$1"
	case $1 in
	wire/test_stress4)
		cell check host $tsan TRANSPORT=tcp
		cell check host $asan TRANSPORT=tcp $defer
		;;
	bench/full_bench.sh) cell full host $plain ;;
	daemon/full_systemd.sh) cell full guest $plain ;;
	overload/test_crowds | overload/full_directory) cell check host $plain ;; # they measure memory
	overload/test_opens) cell check host $plain OPEN_FILES=4000 ;;
	gss/test_clock) cell check host $asan ;;
	gss/test_tokens)
		cell check host $asan
		cell full host $tsan
		;;
	gss/test_calls | gss/test_state4)
		cell check host $asan TRANSPORT=tcp $defer
		cell full host $asan TRANSPORT=tcp
		[[ $1 == *4 ]] || cell check host $asan TRANSPORT=udp
		;;
	crash/test_cuts)
		cell check host $asan
		cell full host $plain DISK_FS=xfs
		cell full host $plain DAEMON=container
		;;
	crash/test_power.sh) cell check host $plain ;; # it boots guests of its own
	faults/test_quota) cell check guest $plain TRANSPORT=rdma ;;
	faults/test_network)
		cell check host $asan TRANSPORT=tcp
		cell check host $asan TRANSPORT=udp
		cell check guest $plain TRANSPORT=rdma
		cell full host $asan TRANSPORT=tcp $defer
		;;
	faults/test_syncs)
		cell check host $asan
		cell full host $tsan
		;;
	faults/*.sh) cell full host $plain ;; # two guests of its own
	wire/*) wire_cells "$1" ;;
	rdma/full_capture.sh) cell full host $plain ;; # it starts two guests of its own
	rdma/full_*) cell full guest $plain ;; # they measure memory, which ASan would distort
	rdma/*.sh)
		cell check guest $asan
		cell full guest $plain $defer
		;;
	side/*.sh | cluster/full_referral.sh) cell check host $plain ;; # they boot two guests of their own
	side/test_nsm)
		cell check host $asan TRANSPORT=tcp $defer
		cell full host $asan TRANSPORT=udp
		cell full host $tsan TRANSPORT=tcp
		;;
	side/test_nlm | side/test_acl)
		cell check host $asan TRANSPORT=tcp $defer
		cell check host $asan TRANSPORT=udp
		cell full host $tsan TRANSPORT=tcp
		;;
	rdma/*)
		cell check guest $plain
		cell check guest $asan $defer
		;;
	unpriv/test_finding)
		cell check host $asan DAEMON=user
		cell full host $tsan DAEMON=user EXPORT_FS=overlay
		;;
	unpriv/test_overlay) cell check host $asan DAEMON=user ;;
	unpriv/test_restart.sh)
		cell check guest $plain VERS=3 PROTO=rdma
		cell check guest $plain VERS=4.2 PROTO=tcp EXPORT_FS=overlay
		;;
	mount/test_kerberos.sh)
		cell check guest $asan MOUNTS=3/rdma,4.2/tcp $defer
		cell full guest $asan MOUNTS=3/tcp,4.0/rdma,4.0/tcp,4.2/rdma $defer
		cell full guest $plain
		;;
	mount/test_v42.sh) mount_cells "$1" 4.2 ;;
	mount/test_locks.sh | mount/test_idmap.sh) mount_cells "$1" 4.0 4.1 4.2 ;;
	mount/test_tree.sh)
		cell check guest $plain VERS=3 PROTO=rdma TREE_FILES=2000
		cell full guest $plain VERS=4.2 PROTO=rdma TREE_FILES=2000
		mount_cells "$1" 3 4.0 4.1 4.2
		;;
	mount/*) mount_cells "$1" 3 4.0 4.1 4.2 ;;
	*)
		cell check host $asan
		! grep -q FORCE_DEFER "$2" || cell check host $asan $defer
		;;
	esac
}
