#!/bin/bash
# The metrics, and `rnfsctl top`.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell check host asan
. tests/harness/machine.sh

page=$scratch/page

# http REQUEST_LINE
http() {
	exec 3<>/dev/tcp/127.0.0.1/9049
	printf '%s HTTP/1.0\r\n\r\n' "$1" >&3
	tr -d '\r' <&3
}

# scrape_after_a_mount [ARG...]
scrape_after_a_mount() {
	echo '/srv/a *(rw)' >/etc/exports
	echo 'metrics_port = 9049;' >/etc/rnfsd.conf
	start "$@"
	reaches 127.0.0.1 /srv/a rw
	http 'GET /metrics' | sed '1,/^$/d' >"$page"
}

metrics() {
	scrape_after_a_mount
	same "$(ss -Hltn 'sport = 9049' | awk '{ print $4 }')" 127.0.0.1:9049
	grep -Fx 'rnfsd_calls_total{transport="tcp"} 2' "$page"
	grep -Fx 'rnfsd_procedure_calls_total{program="nfs3",procedure="access"} 1' "$page"
	grep -Fx 'rnfsd_nfs4_operations_total{operation="removexattr"} 0' "$page"
	grep -Fx 'rnfsd_exports 1' "$page"
	same "$(grep -Ev '^(# (HELP|TYPE) rnfsd_[a-z0-9_]+ .+|rnfsd_[a-z0-9_]+(\{.*\})? [0-9.]+)$' "$page")" ''
	same "$(sed 's/ [0-9.]*$//' "$page" | sort | uniq -d)" ''
	says '^HTTP/1.. 404' http 'GET /'
	stop
}
scenario 'metrics' metrics

latency() {
	local name=rnfsd_call_duration_seconds
	scrape_after_a_mount --force-defer 50
	grep -Fx "${name}_count{program=\"nfs3\"} 1" "$page"
	grep -Fx "${name}_count{program=\"nfs4\"} 0" "$page"
	grep -Fx "${name}_bucket{program=\"nfs3\",le=\"0.032768\"} 0" "$page"
	# The one call is in exactly the buckets whose bound its time does not pass.
	awk -F '[" ]' -v sum="$(grep -F "${name}_sum{program=\"nfs3\"}" "$page" | cut -d ' ' -f 2)" '
		/_bucket.program="nfs3"/ { seen++; wrong += $NF != ($4 == "+Inf" || sum + 0 <= $4 + 0) }
		END { exit wrong || seen != 22 }' "$page"
	stop
}
scenario 'a call is timed from its arrival, through its parking' latency

keep_calling() {
	until [[ -e $scratch/enough ]]; do
		reaches 127.0.0.2 /srv/a rw
		reaches ::1 '/srv/b c' ro
	done
}

sees_both() {
	rnfsctl top 0.5 --json >"$page"
	jq -e '[.traffic[] | select(.calls > 1 and .bytes_in > .calls and .bytes_out > .calls) |
		[.client, .export]] | sort == [["127.0.0.2", "/srv/a"], ["::1", "/srv/b c"]]' "$page"
}

shows_text() {
	rnfsctl top 0.3 | grep -E '^::1( +[0-9.]+){6} - +/srv/b\\040c$'
}

top() {
	local caller
	mkdir '/srv/b c'
	printf '%s\n' '/srv/a *(rw)' '"/srv/b c" *(ro)' >/etc/exports
	start
	keep_calling &
	caller=$!
	await 30 sees_both
	await 30 shows_text
	touch "$scratch/enough"
	wait $caller
	same "$(rnfsctl top 0.1 2 --json | jq -c .traffic | xargs)" '[] []'
	fails_with 'bad interval' rnfsctl top nan
	fails_with 'bad interval' rnfsctl top 61
	fails_with 'bad count' rnfsctl top 1 0
	same "$(status grace_seconds) $(status busy_threads)" '0 0'
	stop
}
scenario 'top' top

done_testing
