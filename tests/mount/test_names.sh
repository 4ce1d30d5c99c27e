#!/bin/bash
# Directories, names, renames, and how soon a change shows.
#
# Run: cell full guest plain VERS=3 PROTO=tcp DAEMON_UID=0
# Run: mount_cells 0 3 4.0 4.1 4.2
. tests/harness/mount.sh

delete_while_listing() {
	"$dirs" populate "$share/doomed" 1500
	"$dirs" drain "$mnt/doomed" 1500
	rmdir "$mnt/doomed"
	[[ ! -e $share/doomed ]]
}

# listing OPTION: the second half comes from a mount that has cached nothing of the directory.
listing() {
	nfs_mount "$share" "$work/first" "nosharecache,$1"
	nfs_mount "$share" "$work/second" "nosharecache,$1"
	"$dirs" list "$work/first/large" 5000
	"$dirs" resume "$work/first/large" "$work/second/large" 5000
	umount -i "$work/first" "$work/second"
}

rmdir_not_empty() {
	mkdir -p "$mnt/full/inner"
	fails_with 'Directory not empty' rmdir "$mnt/full"
	[[ -d $share/full/inner ]]
}

# odd_name NAME NEW_NAME
odd_name() {
	mkdir "$mnt/odd"
	echo content >"$mnt/odd/$1"
	same "$(echo "$share"/odd/*)" "$share/odd/$1"
	same "$(echo "$mnt"/odd/*) $(stat -c %s "$mnt/odd/$1")" "$mnt/odd/$1 8"
	mv "$mnt/odd/$1" "$mnt/odd/$2"
	same "$(echo "$share"/odd/*)" "$share/odd/$2"
	rm "$mnt/odd/$2"
	rmdir "$mnt/odd"
}

# The longest does not fit inline over RDMA.
symbolic_links() {
	local length target
	for length in 1 1023 4095; do
		printf -v target '%0*d' $length 7
		ln -s "$target" "$mnt/made$length"
		ln -s "$target" "$share/found$length"
		same "$(readlink "$share/made$length" "$mnt/found$length")" "$target"$'\n'"$target"
	done
}

# renamed_underfoot WHERE NAME: the client's working directory is renamed through WHERE.
renamed_underfoot() {
	mkdir "$mnt/$2"
	cd "$mnt/$2"
	mv "$1/$2" "$1/$2.new"
	mkdir inner
	[[ -d $share/$2.new/inner ]]
}

rename_over() {
	mkdir "$mnt"/d{1,2}
	echo x >"$mnt/d1/x"
	echo y >"$mnt/d2/y"
	same "$(<"$mnt/d1/x")" x
	mv "$mnt/d2/y" "$mnt/d1/x"
	same "$(<"$mnt/d1/x") $(<"$other/d1/x")" 'y y'
}

removed_while_open() {
	echo kept >"$mnt/open"
	exec 4<"$mnt/open"
	rm "$mnt/open"
	same "$(dd iflag=direct status=none <&4)" kept
}

preserved_time() {
	local time='2001-02-03 04:05:06.123456789 +0000'
	head -c 100000 /dev/urandom >"$work/old"
	touch -d "$time" "$work/old"
	cp -p "$work/old" "$mnt/old"
	sync "$mnt/old"
	same "$(TZ=UTC stat -c %y {"$share","$other"}/old)" "$time"$'\n'"$time"
}

# A client that is told that only its own change came between two states keeps its cached names.
exclusive_export() {
	local point=$work/exclusive before
	mkdir "$work/own"
	echo "$work/own *(rw,$squash,exclusive)" >>"$work/exports"
	"$BUILD/rnfsctl" reload
	nfs_mount "$work/own" "$point" actimeo=600
	other_client "$work/own" "$point.other"
	touch "$point"/{1..20}
	before=$(calls LOOKUP "$point")
	rm "$point"/{1..18}
	same "$(calls LOOKUP "$point")" "$before"

	sleep "${pause_ms}e-3"
	rm "$point.other/19"
	rm "$point/20"
	[[ ! -e $point/19 ]]
}

other=$work/other
printf -v longest '%0255d' 1
# NFSv3 shows a change only through time stamps, which advance once a clock tick.
tick_ms=20
[[ $VERS == 3 ]] && pause_ms=$tick_ms || pause_ms=0

begin
check 'a second client mounts' other_client "$share" "$other"
check 'each of 1,500 files is listed once while they are deleted' delete_while_listing
check 'a directory of 5,000 files is made' "$dirs" populate "$share/large" 5000
check 'each is listed once, also when resuming in mid-reply' listing rdirplus
check 'and with nordirplus' listing nordirplus
check 'rmdir of a directory that is not empty says so' rmdir_not_empty
check 'names that are not UTF-8 keep their bytes' odd_name $'caf\xe9' $'\xff\xfe'
check 'names of 255 bytes work' odd_name "$longest" "${longest/1/2}"
check 'symbolic links of up to 4,095 bytes keep their text' symbolic_links
check 'a directory stays usable when the client renames it' renamed_underfoot "$mnt" a
check 'and when it is renamed on the server' renamed_underfoot "$share" b
check 'a rename over a file shows the new content' rename_over
check 'a file removed while open can still be read' removed_while_open
check 'cp -p keeps the time to the nanosecond' preserved_time
check "each reopen sees another client's overwrite" "$data" overwrite "$other/byte" "$mnt/byte" "$pause_ms"
check 'each reopen sees a local overwrite' "$data" overwrite "$share/local" "$mnt/local" $tick_ms
check "on an exclusive export rm looks nothing up again, yet sees another's rm" exclusive_export
finish
