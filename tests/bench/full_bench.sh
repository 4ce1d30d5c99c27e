#!/bin/bash
# The benchmark's rows run to their end, with every reply right. Their figures do not count here.
#
# Run: cell full host plain
. tests/harness/tap.sh

# runs COUNT ROW...
runs() {
	local figures
	figures=$("$BUILD/tests/bench/tool_bench" -s rnfsd -t 0.05 -r 1 "${@:2}")
	same "$(awk 'NR > 1 && $4 > 0' <<<"$figures" | wc -l)" "$1"
}

check 'the first rows run' runs 20 latency getattr lookup 'read??' 'write??' create sync4k readdir
check 'the site rows run' runs 8 'site*'
check 'the Kerberos rows run' runs 24 'krb5*'
check 'the further rows run' runs 28 'users-*' 'cold-*' clients 'udp-*' open lock deep 'odd-*' sync-create
done_testing
