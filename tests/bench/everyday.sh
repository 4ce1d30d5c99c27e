# shellcheck shell=bash disable=SC2034,SC2154
# The part of tests/bench/mounted that counts the calls of everyday work. For each workload,
# prepare_NAME makes its input once, and run_NAME takes its steps in the current directory, which is
# on a new mount. What that copies to $on_disk is what the server had to begin with.

# small_files DIR DIRECTORIES: each gets 30 files of 5,000 bytes.
small_files() {
	local dir file
	for ((dir = 0; dir < $2; dir++)); do
		mkdir -p "$1/$dir"
		for ((file = 0; file < 30; file++)); do
			printf '%4999s\n' "$dir/$file" >"$1/$dir/$file"
		done
	done
}

prepare_files() {
	small_files "$work/files" 10
	tar cf "$work/files.tar" -C "$work" files
}

run_files() {
	local names=("$work"/files/*/*)
	names=("${names[@]#"$work/"}")
	step create tar xf "$work/files.tar" --no-same-owner --no-same-permissions
	step reread cat "${names[@]}" "${names[@]}" "${names[@]}" "${names[@]}" "${names[@]}"
	step remove rm -rf files
}

prepare_git() {
	small_files "$work/repo" 2
	git -C "$work/repo" init -q -b main
	git -C "$work/repo" add .
	git -C "$work/repo" -c user.name=test -c user.email=test@example.org commit -qm files
}

run_git() {
	step git-clone git clone -q "file://$work/repo" clone
	# git reads each file again that is as new as its index, so a faster clone would cost more.
	sleep 1
	git -C clone update-index -q --force-write-index --refresh
	step git-status git -C clone status
}

prepare_compile() {
	local i
	mkdir -p "$work/source/include"
	for ((i = 0; i < 40; i++)); do
		echo "int value$i(void);" >"$work/source/include/$i.h"
	done
	for ((i = 0; i < 3; i++)); do
		{
			printf '#include <%d.h>\n' {0..39}
			echo "int value$i(void) { return $i; }"
		} >"$work/source/$i.c"
	done
	echo 'lib.a: 0.o 1.o 2.o; ar rcs $@ $^' >"$work/source/Makefile"
	# The first run of the compiler has to load it.
	cc -c -I "$work/source/include" -o "$work/0.o" "$work/source/0.c"
}

run_compile() {
	cp -r "$work/source" "$on_disk"
	step compile make -s -j3 -C source 'CFLAGS=-pipe -I. -Iinclude'
}

prepare_python() {
	local i
	mkdir -p "$work/python/app"
	for ((i = 0; i < 40; i++)); do
		echo "value = $i" >"$work/python/app/module$i.py"
		echo "import app.module$i" >>"$work/python/app/__init__.py"
	done
	env -C "$work/python" python3 -B -S -c 'import app'
}

# The first start also writes the compiled modules.
run_python() {
	cp -r "$work/python" "$on_disk"
	step python-first env -C python python3 -S -c 'import app'
	step python-again env -C python python3 -S -c 'import app'
}

prepare_epochs() {
	local epoch
	small_files "$work/data" 3
	for epoch in 1 2 3; do
		(cd "$work" && shuf --random-source <(yes $epoch) -e data/*/*)
	done >"$work/epochs"
}

run_epochs() {
	cp -r "$work/data" "$on_disk"
	step epochs xargs -a "$work/epochs" cat
}

# Prints how often the current server's mount has made each kind of call.
call_counts() {
	awk -v point="/mnt/$subject" '$1 == "device" { ours = $5 == point }
		ours && $1 ~ /^[A-Z_]+:$/ && $2 > 0 { print $1, $2 }' /proc/self/mountstats
}

# step NAME COMMAND...: prints lines of STEP SERVER WHAT FIGURE, where WHAT is ms, calls or a call.
step() {
	local start end
	call_counts >"$work/counts"
	start=${EPOCHREALTIME/./}
	"${@:2}" >/dev/null
	end=${EPOCHREALTIME/./}
	echo "$vers/$1 $subject ms $(((end - start) / 1000))"
	call_counts | awk -v prefix="$vers/$1 $subject" '
		FILENAME != "-" { before[$1] = $2; next }
		$2 > before[$1] { print prefix, $1, $2 - before[$1]; total += $2 - before[$1] }
		END { print prefix, "calls", total + 0 }' "$work/counts" -
}

everyday_rounds() {
	# Under emulation, attributes would time out in a step that is over in a moment on hardware.
	local more_options=,actimeo=600 vers subject workload round on_disk
	for vers in $VERSIONS; do
		for workload in $WORKLOADS; do
			for ((round = 0; round < ROUNDS; round++)); do
				for subject; do
					on_disk=$share/$vers-$workload-$round-$subject
					mkdir "$on_disk"
					mount_each "$vers" tcp "$subject"
					(cd "/mnt/$subject/${on_disk##*/}" && "run_$workload")
					umount "/mnt/$subject"
				done
			done
		done
	done
}

everyday() {
	local servers=(kernel "${ours[@]}") workload
	for workload in $WORKLOADS; do
		"prepare_$workload"
	done
	tc qdisc add dev lo root netem delay 500us
	everyday_rounds "${servers[@]}" | tee "$work/figures" |
		grep --line-buffered -E ' (calls|ms) ' >&2
	tc qdisc del dev lo root

	echo 'Calls over TCP'
	awk '$3 == "calls" { print $1, $2, $4 }' "$work/figures" | summarize "${servers[@]}"
	echo 'Milliseconds, with 0.5 ms each way'
	awk '$3 == "ms" { print $1, $2, $4 }' "$work/figures" | summarize "${servers[@]}"
	echo 'Calls of each kind, in the mean'
	awk -v rounds="$ROUNDS" '$3 ~ /:$/ { sums[$1 " " $2 " " $3] += $4 }
		END { for (key in sums) printf "%s%.0f\n", key, sums[key] / rounds }' "$work/figures" |
		sort | awk '$1 " " $2 != row { printf "%s%-18s %-7s", (NR > 1 ? "\n" : ""), $1, $2 }
			{ row = $1 " " $2; printf " %s", $3 }
			END { print "" }'
}
