#!/bin/bash
# Delegations under the kernel's client: the calls that they save, and that nothing goes stale.
#
# Run: cell check guest plain VERS=4.2 PROTO=rdma
# Run: cell full guest asan VERS=4.1 PROTO=tcp FORCE_DEFER=0
# Run: cell full guest-newest plain VERS=4.2 PROTO=tcp
. tests/harness/mount.sh

: "${ROUNDS:=40}" "${SEED:=1}"
other=$work/other strict=$work/strict

counter() {
	"$BUILD/rnfsctl" stats --json | grep -oE "\"$1\": *[0-9]+" | grep -oE '[0-9]+$'
}

rereads_are_free() {
	local name before
	for name in {1..10}; do echo "$name" >"$share/read-$name"; done
	cat "$mnt"/read-{1..10} >/dev/null
	before=$(calls OPEN)+$(calls OPEN_NOATTR)+$(calls READ)+$(calls CLOSE)
	for name in 1 2 3; do cat "$mnt"/read-{1..10} >/dev/null; done
	same "$(calls OPEN)+$(calls OPEN_NOATTR)+$(calls READ)+$(calls CLOSE)" "$before"
	echo changed >"$share/read-1"
	same "$(<"$mnt/read-1")" changed
}

creating_needs_no_close() {
	local name before
	before=$(calls CLOSE)
	for name in {1..10}; do echo "$name" >"$mnt/made-$name"; done
	same "$(calls CLOSE)" "$before"
	same "$(<"$share/made-10")" 10
}

unsent_data_shows_in_the_size() {
	exec 4>"$mnt/growing"
	printf 12345 >&4
	same "$(stat -c %s "$other/growing")" 5
	exec 4>&-
}

a_new_program_runs_on_the_server() {
	printf '#!/bin/sh\necho ran\n' | tee "$mnt/first" >"$mnt/second"
	chmod +x "$mnt/first"
	same "$("$share/first")" ran
	chmod +x "$share/second"
	same "$("$share/second")" ran
}

a_local_change_waits_for_a_directory() {
	mkdir "$mnt/dir"
	: >"$mnt/dir/first"
	as 1000 ls "$mnt/dir" >/dev/null
	[[ ! -e $mnt/dir/second ]]
	"$BUILD/rnfsctl" delegations "$share/dir" | grep -w directory
	: >"$share/dir/second"
	[[ $("$BUILD/rnfsctl" delegations "$share/dir") != *' directory '* ]]
}

# The clients cache no directory's attributes, so only a delegation could make a name stale.
mount_strictly() {
	umount -i "$mnt"
	nfs_mount "$share" "$strict" acdirmin=0,acdirmax=0
	umount -i "$other"
	other_client "$share" "$other" acdirmin=0,acdirmax=0
}

# parties COMMAND ARGUMENT...
parties() {
	install -d -o 1000 "$share/$1"
	as 1000 "$tools/tool_parties" "$1" {"$strict","$other","$share"}/"$1" "${@:2}" | sed 's/^/# /' >&3
	((PIPESTATUS[0] == 0))
}

model() {
	local recalls
	recalls=$(counter delegation_recalls)
	parties model "$ROUNDS" "$SEED"
	(($(counter delegation_recalls) - recalls >= ROUNDS))
	same "$(counter delegation_revocations)" 0
}

all_are_returned() {
	nfs_umount_all
	same "$(counter delegations)" 0
}

configure 'write_delegations = true;'
begin
check 'a second client mounts' other_client "$share" "$other"
check 'files are read again with no call, until a local process writes one' rereads_are_free
[[ $VERS != 4.2 ]] || check 'a new file needs no CLOSE' creating_needs_no_close
check "another client sees the size of data that is not yet sent" unsent_data_shows_in_the_size
check 'a file that is made executable runs on the server at once' a_new_program_runs_on_the_server
[[ ! -e /sys/module/nfsv4/parameters/directory_delegations ]] ||
	check 'a directory is delegated, and is back before a local change' \
		a_local_change_waits_for_a_directory
check 'both clients mount again' mount_strictly
check 'two clients and a local process agree with a model' model
check 'a client soon loses the rights that a local chmod takes' parties moment "$ROUNDS"
check 'unmounting returns every delegation' all_are_returned
finish
