#!/bin/bash
# Ownership, modes, groups and ACLs.
#
# Run: mount_cells 1 3 4.0 4.1 4.2
. tests/harness/mount.sh

# The server knows uid 1000, and knows it to be in the groups 2001 to 2040. It does not know 4242.
private_file /etc/passwd <<'PASSWD'
root:x:0:0::/root:/bin/sh
known:x:1000:1000::/:/bin/sh
nobody:x:65534:65534::/:/bin/false
PASSWD
private_file /etc/group < <(
	printf '%s\n' root:x:0: known:x:1000: nogroup:x:65534:
	for gid in {2001..2040}; do echo "group$gid:x:$gid:known"; done
)
install -d -m 770 -g 2040 "$share/group2040"
install -d -m 770 -g 3000 "$share/group3000"

created_read_only() {
	as 1000 "$data" create-read-only "$mnt/read-only"
	same "$(stat -c '%a %u' "$share/read-only") $(<"$share/read-only")" '444 1000 written'
	fails_with 'Permission denied' as 1001 sh -c "echo other >>$mnt/read-only"
	same "$(<"$share/read-only")" written
}

# groups_count CREDENTIALS DIRECTORY
groups_count() {
	as "$1" mkdir "$mnt/$2/by-$1"
	same "$(stat -c %u "$share/$2/by-$1")" "${1%%:*}"
}

setgid_directory() {
	install -d -m 2775 -g 3000 "$share/setgid"
	as 1001:1001:3000 sh -ec "echo >$mnt/setgid/file; mkdir $mnt/setgid/dir"
	same "$(stat -c '%g %a' {"$share","$mnt"}/setgid/{file,dir} | paste -sd,)" \
		'3000 644,3000 2755,3000 644,3000 2755'
}

write_clears_setuid() {
	install -m 6777 /dev/null "$share/setuid"
	as 1001 sh -c "echo changed >>$mnt/setuid"
	same "$(stat -c %a "$share/setuid")" 777
}

numeric_chown() {
	: >"$mnt/chown"
	chown 4242:4243 "$mnt/chown"
	same "$(stat -c %u:%g {"$share","$mnt"}/chown | paste -sd,)" 4242:4243,4242:4243
	fails_with 'not permitted' as 4242 chown 1000 "$mnt/chown"
}

# create_masked DIRECTORY NAME: makes NAME.file and NAME.dir there under umask 027.
create_masked() {
	as 1000 sh -ec "umask 027; touch $1/$2.file; mkdir $1/$2.dir"
}

umask_applies() {
	create_masked "$mnt" masked
	same "$(stat -c %a "$share"/masked.{file,dir} | paste -sd,)" 640,750
}

# Only NFSv4.2 sends the umask apart from the mode (RFC 8275), for a default ACL to override.
default_acl_overrides_umask() {
	install -d -o 1000 "$share/default"
	setfacl -m d:u::rwx,d:g::rwx,d:o::rx,d:u:1500:rwx "$share/default"
	create_masked "$share/default" local
	create_masked "$mnt/default" remote
	same "$(getfacl -cnp "$share"/default/remote.{file,dir})" \
		"$(getfacl -cnp "$share"/default/local.{file,dir})"
}

posix_acl_is_shown() {
	install -m 600 /dev/null "$share/acl"
	setfacl -m u:1500:rw "$share/acl"
	nfs4_getfacl "$mnt/acl" | grep -E '^A::1500:rwa'
	as 1500 sh -c "echo allowed >$mnt/acl"
	fails_with 'Permission denied' as 1501 sh -c "echo refused >$mnt/acl"
	same "$(<"$share/acl")" allowed
}

nfs4_acl_is_stored() {
	nfs4_setfacl -a A::1501:R "$mnt/acl"
	getfacl -cnp "$share/acl" | grep -x user:1501:r--
	same "$(as 1501 cat "$mnt/acl")" allowed
	fails_with 'Permission denied' as 1501 sh -c "echo refused >$mnt/acl"
}

# Too large to go inline over RDMA, either way.
long_acl() {
	local entries
	printf -v entries 'A::%d:rtcy,' {5001..5300}
	: >"$mnt/long-acl"
	nfs4_setfacl -s "A::OWNER@:rwatTcCy,${entries}A::GROUP@:tcy,A::EVERYONE@:tcy" "$mnt/long-acl"
	same "$(getfacl -cnp "$share/long-acl" | grep -c '^user:5...:r--')" 300
	same "$(nfs4_getfacl "$mnt/long-acl" | grep -c '^A::5...:r')" 300
}

root_is_squashed() {
	: >"$mnt/by-root"
	same "$(stat -c %u:%g "$share/by-root")" 65534:65534
	fails_with 'Permission denied' cat "$mnt/secret"
}

restart_with_managed_groups() {
	umount_and_stop
	rm -r "$work/state"
	configure 'manage_gids = true;'
	echo "$share *(rw)" >"$work/exports"
	install -m 600 /etc/hosts "$share/secret"
	start_and_mount
}

configure 'manage_gids = false;'
begin
check 'a file created read-only is written by its creator and no other' created_read_only
check 'the groups in a request count' groups_count 1000:1000:3000 group3000
check 'the groups on the server do not' fails_with 'Permission denied' as 1000 mkdir "$mnt/group2040/no"
check 'a setgid directory hands its group down' setgid_directory
check 'a write by another user clears the set-id bits' write_clears_setuid
check 'chown works by number, for root only' numeric_chown
check 'the umask applies' umask_applies
if [[ $VERS == 4* ]]; then
	check 'a POSIX ACL is shown and enforced' posix_acl_is_shown
	check 'an NFSv4 ACL is stored and enforced' nfs4_acl_is_stored
	check 'an ACL of 300 entries is stored and shown' long_acl
fi
if [[ $VERS == 4.2 ]]; then
	check 'under a default ACL a create gives what a local one gives' default_acl_overrides_umask
fi

check 'the daemon restarts with manage_gids and root_squash' restart_with_managed_groups
check 'the 40th group on the server counts' groups_count 1000 group2040
check 'the groups in the request of a known user do not' \
	fails_with 'Permission denied' as 1000:1000:3000 mkdir "$mnt/group3000/no"
check 'a user unknown to the server keeps those in its request' groups_count 4242:4242:3000 group3000
check 'root is squashed' root_is_squashed
finish
