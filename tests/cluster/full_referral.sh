#!/bin/bash
# One namespace on two servers: a kernel client mounts lab1, and is referred to a server on lab2.
#
# Run: cell full host plain
. tests/side/lib.sh

elsewhere=/srv/nfs/projects # on lab2's disk; lab1 has an empty $share/projects

start_first() {
	mkdir -p $share/projects
	echo first >$share/file
	printf '%s\n' "$share 192.0.2.2(rw,no_root_squash)" \
		"$share/projects 192.0.2.2(refer=$elsewhere@192.0.2.2)" >"$work/exports"
	server_start
}

# The rest run on lab2.
start_second() {
	mkdir $elsewhere
	echo second >$elsewhere/file
	exports $elsewhere
	server_start &>/dev/null 3>&1
}

# follows VERSION PROTO
follows() {
	VERS=$1 mount_over "$2" $share "$mnt"
	same "$(cat "$mnt/file" "$mnt/projects/file")" $'first\nsecond'
	grep -E " $mnt/projects .*,vers=$1,.*,addr=192\.0\.2\.2 " /proc/mounts
	head -c 300000 /dev/urandom >"$work/data"
	cp "$work/data" "$mnt/projects/$1"
	cmp "$work/data" "$elsewhere/$1"
	hold "$mnt/projects/$1"
	await_held
	refused "$elsewhere/$1"
	let_go "$elsewhere/$1"
	umount -R "$mnt"
}

[[ $ROLE == server ]] || obey
check 'the first server starts' start_first
await 90 dial_client || bail 'lab2 does not come up'
check 'the second server starts' on_client start_second
for each in '4.2 rdma' '4.1 tcp' '4.0 tcp'; do
	read -r version proto <<<"$each"
	check "with vers=$version,proto=$proto, the client reads, writes and locks on the second" \
		on_client follows "$version" "$proto"
done
is 'nothing was written on the first' "$(ls -A $share/projects)" ''
check 'the second server exits cleanly' on_client server_stop
check 'the first server exits cleanly' server_stop
done_testing
