#!/bin/bash
# The metrics, the alert rules and the dashboard's queries, by promtool and a real Prometheus.
# shellcheck disable=SC2119,SC2317 # the functions are called through `check`
#
# Run: cell full host plain
. tests/harness/machine.sh

rules=$PWD/etc/monitoring/alerts.yml dashboard=etc/monitoring/dashboard.json
odd=$'/srv/caf\xe9 "\\'

scrape() {
	exec 3<>/dev/tcp/127.0.0.1/9049
	printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
	tr -d '\r' <&3 | sed '1,/^$/d'
}

# finds QUERY
finds() {
	promtool query instant -o json http://127.0.0.1:9090 "$1" 2>/dev/null | jq -e 'length > 0'
}

start_prometheus() {
	cat >"$scratch/prometheus.yml" <<-EOF
		global: { scrape_interval: 1s, evaluation_interval: 1s }
		rule_files: [ "$rules" ]
		scrape_configs: [ { job_name: rnfsd, static_configs: [ { targets: [ "127.0.0.1:9049" ] } ] } ]
	EOF
	promtool check config "$scratch/prometheus.yml"
	timeout 120 prometheus --config.file="$scratch/prometheus.yml" \
		--storage.tsdb.path="$scratch/tsdb" --web.listen-address=127.0.0.1:9090 &>/dev/null &
	prometheus=$!
	await 60 finds 'up == 1'
}

# A full disk, an export with an odd name, and a call that is held.
make_traffic() {
	mkdir "$odd"
	touch "$odd/file"
	install -m 666 /dev/null /srv/b/file
	printf '%s\n' '/srv/b *(rw,client_iops=20)' '/srv/caf\351\040\042\134 *(ro)' >/etc/exports
	rnfsctl reload
	tool_caller 127.0.0.2 1000 "$odd" file getattr 1 0
	fill_disk
}

fill_disk() {
	same "$(tool_caller 127.0.0.2 1000 /srv/b file write 100 0)" 28
}

finds_after_traffic() {
	fill_disk
	finds "$1"
}

monitor() {
	local name query
	echo 'metrics_port = 9049;' >/etc/rnfsd.conf
	start
	start_prometheus
	make_traffic
	scrape >"$scratch/page"
	promtool check metrics <"$scratch/page"
	grep -F '_count{export="/srv/caf\\351 \\042\\134",program="nfs3",operation="getattr"} 1' \
		"$scratch/page"
	while read -r name; do
		grep -q "^# TYPE $name " "$scratch/page" || same "$name" 'a metric'
	done < <(grep -Eoh 'rnfsd_[a-z0-9_]+' "$rules" $dashboard | sed -E 's/_(bucket|count)$//')
	await 30 finds 'ALERTS{alertname="RnfsdExportFull",alertstate="firing",export="/srv/b"}'
	while read -r query; do
		await 30 finds_after_traffic "$query"
	done < <(jq -r '.panels[].targets[].expr | sub("[$]instance"; ".+") |
		sub("[$]__rate_interval"; "1m")' $dashboard)
	finds 'absent(ALERTS{alertname!~"Rnfsd(ExportFull|ExportSlow|Down)"})'
	kill $prometheus
	stop
}

check 'the alert rules are well formed' promtool check rules "$rules"
mount -t tmpfs -o size=2M small /srv/b || bail 'cannot make a small disk'
check 'a full disk raises its alert, and every query of the dashboard finds data' monitor
umount /srv/b

done_testing
