# shellcheck shell=bash
# Debian roots, for trying rnfsd where people run it. They are made once, and kept in $ROOTS.

. tests/harness/tap.sh
PATH=$PATH:/usr/sbin:/sbin
: "${ROOTS:=/var/tmp/roots}" "${SUITE:=trixie}" "${MIRROR:=http://deb.debian.org/debian}"

# Prints the path of a minimal root, which nothing changes.
base_root() {
	local root=$ROOTS/$SUITE-base
	if [[ ! -d $root ]]; then
		rm -rf --one-file-system "$root.new"
		mkdir -p "$ROOTS"
		debootstrap --variant=minbase "$SUITE" "$root.new" "$MIRROR" >&2 && mv "$root.new" "$root"
	fi && echo "$root"
}

# inside COMMANDS: runs them in the clone of the root that use_root has chosen. Unlike chroot,
# pivot_root lets tests make namespaces of their own.
inside() {
	# shellcheck disable=SC2016
	unshare --mount --pid --fork --kill-child bash -ec '
		mount --bind "$1" "$1"
		mount -t proc proc "$1/proc"
		mount --rbind /sys "$1/sys"
		mount --rbind /dev "$1/dev"
		mount -t tmpfs -o mode=755 run "$1/run"
		cd "$1"
		pivot_root . mnt
		umount -l /mnt
		cd /src/rnfsd
		env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive bash -eo pipefail -c "$2"
		exit' inside "$root" "$1" || return
}

# use_root NAME: a copy of the minimal root, with make, and a clone of the last commit in /src/rnfsd.
use_root() {
	local base
	root=$ROOTS/$1
	base=$(base_root) || bail 'debootstrap fails'
	[[ -d $root ]] || { cp -a "$base" "$root" && git init -q "$root/src/rnfsd"; } &&
		cp /etc/{resolv.conf,hosts} "$root/etc" &&
		git -C "$root/src/rnfsd" fetch -q "$PWD" HEAD &&
		git -C "$root/src/rnfsd" checkout -qf --detach FETCH_HEAD &&
		inside 'apt-get -qq update && apt-get -qq -y install --no-install-recommends make git' >&2 && return
	bail "cannot prepare $root"
}
