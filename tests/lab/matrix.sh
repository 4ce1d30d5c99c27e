# shellcheck shell=bash
# Which test program runs where, against which build and with which settings. tests/run sources
# this and defines:  cell TIER PLACE BUILD [NAME=VALUE...]
# TIER is check or full; the cells of `make check` are part of `make check-full` too.

plain=build asan=build/asan tsan=build/tsan
defer=FORCE_DEFER=1

wire_cells() {
	cell check host $asan TRANSPORT=tcp
	cell check host $asan TRANSPORT=tcp $defer
	cell check host $asan TRANSPORT=udp
	cell check host $asan TRANSPORT=udp $defer
	cell check guest $asan TRANSPORT=rdma $defer
	cell full guest $plain TRANSPORT=rdma
}

# cells PROGRAM SOURCE
cells() {
	case $1 in
	wire/test_stress4)
		cell check host $tsan TRANSPORT=tcp
		cell check host $asan TRANSPORT=tcp $defer
		;;
	wire/*) wire_cells ;;
	rdma/*)
		cell check guest $asan
		cell full guest $plain
		;;
	mount/*) cell check guest $asan VERS=3 PROTO=rdma ;;
	*)
		cell check host $asan
		! grep -q FORCE_DEFER "$2" || cell check host $asan $defer
		;;
	esac
}
