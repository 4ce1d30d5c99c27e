#!/bin/bash
# An ordinary user's day: git, tar and rm on a tree of TREE_FILES files.
#
# Run: cell full guest plain VERS=3 PROTO=tcp DAEMON_UID=1000 EXPORT_FS=overlay TREE_FILES=60
# Run: cell full guest plain VERS=3 PROTO=rdma TREE_FILES=2000
# Run: cell full guest plain VERS=4.2 PROTO=rdma TREE_FILES=2000
# Run: mount_cells 0 3 4.0 4.1 4.2
. tests/harness/mount.sh

user=1000 count=${TREE_FILES:-200}
source=/dev/shm/source.$RANDOM
export GIT_CONFIG_NOSYSTEM=1 HOME=$source

prepare() {
	install -d -o $user -g $user "$source"
	cd "$source"
	as $user "$dirs" tree tree "$count"
	as $user tar cf tree.tar --format=posix tree
	as $user "$dirs" tree repo $((count / 4))
	as $user git -C repo init -q -b main
	as $user git -C repo add .
	as $user git -C repo -c user.name=test -c user.email=test@example.org commit -qm tree
}

clone() {
	cd "$mnt"
	as $user git clone -q "file://$source/repo" clone
	as $user git -C clone fsck --full --strict
	diff -r --no-dereference -x .git "$source/repo" "$share/clone"
}

# git creates its objects read-only, then writes, syncs and links them.
commit() {
	cd "$mnt/clone"
	as $user sh -ec 'echo more >more; git add more
		git -c user.name=test -c user.email=test@example.org commit -qm more'
	same "$(as $user git -C "$share/clone" cat-file blob HEAD:more)" more
	same "$(as $user git status --porcelain)" ''
}

# tar --compare looks at content, size, mode, owner, time and link target.
untar() {
	as $user tar xpf "$source/tree.tar" -C "$mnt"
	tar --compare -f "$source/tree.tar" -C "$share"
}

read_back() {
	nfs_umount_all
	nfs_mount "$share" "$mnt"
	as $user tar --compare -f "$source/tree.tar" -C "$mnt"
}

remove() {
	as $user rm -rf "$mnt/tree" "$mnt/clone"
	same "$(ls -A "$share")" ''
}

check 'the sample tree is made' prepare
begin
check 'git clones a repository and finds it sound' clone
check 'git commits to it' commit
check 'tar unpacks a tree that the disk then has' untar
check 'a new mount reads the same tree back' read_back
check 'rm -rf leaves nothing' remove
rm -rf "$source"
finish
