# shellcheck shell=bash
# Timing fio on several servers in turn, and comparing servers' figures.

# Reads lines of TASK SERVER FIGURE. Prints each server's median, and its ratio to the first's.
summarize() {
	sort -s -k3,3g | awk -v servers="$*" '
		{ figures[$1, $2, count[$1, $2]++] = $3; tasks[$1] }
		END {
			columns = split(servers, names)
			printf "%-22s", ""
			for (i = 1; i <= columns; i++) printf " %15s", names[i]
			print ""
			fflush()
			for (task in tasks) {
				line = sprintf("%-22s", task)
				for (i = 1; i <= columns; i++) {
					median[i] = figures[task, names[i], int(count[task, names[i]] / 2)]
					logs[i] += log(median[i] / median[1])
					line = line sprintf(" %9.0f %5.2f", median[i], median[i] / median[1])
				}
				print line | "sort"
				rows++
			}
			close("sort")
			printf "%-22s", "geometric mean"
			for (i = 1; i <= columns; i++) printf " %15.2f", exp(logs[i] / rows)
			print ""
		}'
}

# fio_jobs LABEL SERVER...: ROUNDS of each of JOBS, on the file in the mount of each server.
fio_jobs() {
	local round job server pattern size depth
	printf '%s\n' '[global]' direct=1 ioengine=libaio "runtime=${RUNTIME:-700ms}" time_based \
		"size=${SIZE:-16M}" thread stonewall
	for ((round = 0; round < ROUNDS; round++)); do
		for job in $JOBS; do
			IFS=: read -r pattern size depth <<<"$job"
			for server in "${@:2}"; do
				printf '%s\n' "[$1/$job $server]" "rw=$pattern" "bs=$size" "iodepth=$depth" \
					"filename=${mounts:-/mnt}/$server/file"
			done
		done
	done
}

# fio_rates LABEL SERVER...: runs those, and prints lines for summarize.
fio_rates() {
	fio_jobs "$@" | fio --minimal - | awk -F ';' '{ print $3, $8 + $49 }'
}
