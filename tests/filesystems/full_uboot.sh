#!/bin/bash
# Debian's U-Boot, on an emulated board that is cabled to this test's own network, loads a file.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell full host asan
. tests/harness/machine.sh

address=0x40400000

prepare() {
	ip tuntap add tap0 mode tap
	ip address add 192.0.2.1/24 dev tap0
	ip link set tap0 up
	rpcbind -f >/dev/null 2>&1 &
	await 20 rpcinfo -p 127.0.0.1
	mkdir /srv/a/boot
	head -c 300001 /dev/urandom >/srv/a/boot/Image
	ln -s Image /srv/a/boot/link
	echo '/srv/a 192.0.2.2(ro)' >/etc/exports
}

mount_versions() {
	same "$(rpcinfo -p 127.0.0.1 | awk '$1 == 100005 { print $2 "/" $3 }' | sort | xargs)" \
		'1/tcp 1/udp 2/tcp 2/udp 3/tcp 3/udp'
}

registers() {
	start
	await 20 mount_versions
	rpcinfo -T udp 127.0.0.1 mountd 1
	stop
}

console_shows() {
	grep -aq "$1" "$scratch/console"
}

# U-Boot drops what is typed while a command runs, so all the commands go on one line.
type_in() {
	await 60 console_shows 'stop autoboot'
	echo
	await 60 console_shows '=> '
	echo "setenv ipaddr 192.0.2.2; $1; poweroff"
}

# loads NAME
loads() {
	local crc
	crc=$(gzip </srv/a/boot/Image | tail -c 8 | od -An -N4 -tx4 | xargs)
	start --udp
	: >"$scratch/console"
	# shellcheck disable=SC2094 # type_in only watches the file
	type_in "nfs $address 192.0.2.1:/srv/a/boot/$1; crc32 $address \$filesize" |
		timeout 120 qemu-system-arm -M virt -display none -monitor none -serial stdio \
			-bios /usr/lib/u-boot/qemu_arm/u-boot.bin \
			-netdev tap,id=cable,ifname=tap0,script=no,downscript=no \
			-device virtio-net-device,netdev=cable >"$scratch/console"
	cat "$scratch/console"
	console_shows 'Bytes transferred = 300001'
	console_shows "==> $crc"
	stop
}

check 'the network and rpcbind are up' prepare
check 'every version of MOUNT is registered with rpcbind' registers
check 'U-Boot loads a file' loads Image
check 'U-Boot follows a symbolic link' loads link
done_testing
