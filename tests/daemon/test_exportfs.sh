#!/bin/bash
# exportfs, through a link of that name. Output and statuses are those of nfs-utils 2.6.2.
# shellcheck disable=SC2119,SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh

mkdir /run/bin
ln -s "$(command -v rnfsctl)" /run/bin/exportfs
PATH=/run/bin:$PATH

ro='sync,wdelay,hide,no_subtree_check,sec=sys,ro,secure,root_squash,no_all_squash'
rw=${ro/,ro,/,rw,}

# Prints "PATH CLIENT" for every entry, on one line.
entries() {
	exportfs --json | jq -r '[.exports[] | "\(.path) \(.client)"] | join(", ")'
}

lists() {
	mkdir '/srv/a long name here' $'/srv/\xff'
	echo '127.0.0.2 two.example.com two' >>/etc/hosts
	printf '/srv/a *(ro) two(rw)\n"/srv/a long name here" ::1()\n' >/etc/exports
	start
	same "$(exportfs)" $'/srv/a        \ttwo.example.com\n/srv/a        \t<world>\n/srv/a long name here\n\t\t::1'
	same "$(rnfsctl exportfs -v | sed -n 2p)" $'/srv/a        \t'"<world>($ro)"
	same "$(exportfs -s | sed -n '1p; 3p')" "/srv/a  two.example.com($rw)
/srv/a\\040long\\040name\\040here  ::1($ro)"

	exportfs -o insecure,fsid=7 $'*:/srv/\xff'
	exportfs -s >/etc/exports
	exportfs -r
	exportfs -s | diff /etc/exports -
	reaches 127.0.0.1 $'/srv/\xff' ro
	stop
}
scenario 'the three lists; -s loads again' lists

adds_and_removes() {
	start
	same "$(exportfs -v -o rw 127.0.0.1:/srv/a '[::1]:/srv/a/')" \
		$'exporting 127.0.0.1:/srv/a\nexporting ::1:/srv/a/'
	reaches 127.0.0.1 /srv/a rw
	reaches ::1 /srv/a rw
	exportfs localhost:/srv/a
	reaches 127.0.0.1 /srv/a ro
	exportfs '[2001:db8::]/64:/srv/b' 2001:db8:1::/48:/srv/b 2001:db8:2:::/srv/b 'n[1-3]:/srv/b'
	same "$(entries)" "/srv/a localhost, /srv/a ::1, /srv/b 2001:db8:2::, /srv/b 2001:db8::/64, \
/srv/b 2001:db8:1::/48, /srv/b n[1-3]"

	same "$(exportfs -uv 127.0.0.1:/srv/a)" 'unexporting 127.0.0.1:/srv/a'
	reaches 127.0.0.1 /srv/a refused
	fails_with "^exportfs: Could not find '127.0.0.1:/srv/a' to unexport.$" \
		exportfs -u 127.0.0.1:/srv/a '[::1]:/srv/a'
	reaches ::1 /srv/a refused
	exportfs -au
	same "$(exportfs)" ''
	stop
}
scenario 'a change is in force when the command returns' adds_and_removes

uses_the_files() {
	echo '/srv/a 127.0.0.0/24(rw,async) 127.0.0.0/8(rw)' >/etc/exports
	start
	exportfs -o no_root_squash 127.0.0.2:/srv/a
	says '127.0.0.2\(async,[^)]*,rw,secure,no_root_squash' exportfs -s
	exportfs -i 127.0.0.0/24:/srv/a
	reaches 127.0.0.1 /srv/a ro

	echo '/srv/b *(ro)' >>/etc/exports
	same "$(exportfs -av | wc -l)" 3
	same "$(entries)" '/srv/a 127.0.0.2, /srv/a 127.0.0.0/24, /srv/a 127.0.0.0/8, /srv/b *'
	reaches 127.0.0.1 /srv/a rw
	exportfs -f
	says 127.0.0.2 entries

	echo '/srv/b *(ro)' >/etc/exports
	same "$(exportfs -rav)" 'exporting *:/srv/b'
	same "$(entries)" '/srv/b *'
	stop
}
scenario '-o starts from the files, -i does not; -a adds, -r matches' uses_the_files

refuses() {
	echo '/srv/a *(ro,fsid=1)' >/etc/exports
	start
	fails_with 'Invalid export syntax: /srv/b' exportfs /srv/b
	fails_with 'no client is named' exportfs '*:/srv/b' :/srv/b
	fails_with 'unknown option "bogus"' exportfs -o bogus '*:/srv/b'
	fails_with 'fsid is taken by /srv/a' exportfs -o fsid=1 '*:/srv/b'
	fails_with 'extra arguments are not permitted' exportfs -r '*:/srv/b'
	fails_with '-r and -u are incompatible' exportfs -ru
	fails_with '-i not meaningful' exportfs -ai
	fails_with 'usage: exportfs' exportfs -z
	echo '/srv/b * (rw)' >>/etc/exports
	fails_with 'exports:2: .*nothing changed' exportfs -r
	fails_with 'exports:2: .*nothing changed' exportfs -a
	fails_with 'exports:2: .*pass -i' exportfs '*:/srv/b'
	same "$(entries)" '/srv/a *'

	echo '/srv/absent *(ro)' >/etc/exports
	fails_with 'No such file' exportfs -r
	same "$(entries)" '/srv/absent *'
	stop
}
scenario 'a wrong command changes nothing' refuses

frees_the_disk() {
	mkdir /srv/disk
	mount -t tmpfs disk /srv/disk
	start
	exportfs -o rw,fsid=9 '*:/srv/disk'
	reaches 127.0.0.1 /srv/disk rw
	exportfs -u '*:/srv/disk'
	umount /srv/disk
	stop
}
scenario 'after an unexport the disk can be unmounted' frees_the_disk

whole_path() {
	ln -s a /srv/link
	printf '/srv/a 127.0.0.2(rw) *(ro)\n/srv/b *(ro)\n' >/etc/exports
	start
	same "$(exportfs -uv /srv/link/)" 'unexporting (all):/srv/link/'
	same "$(entries)" '/srv/b *'
	fails_with "Could not find '.all.:/srv/a' to unexport" exportfs -u /srv/a
	fails_with 'is not a client' exportfs '(all):/srv/a'
	rnfsctl upgrade
	same "$(entries)" '/srv/b *'
	stop
}
scenario '-u with a path alone removes all its entries' whole_path

while_stopped() {
	printf '[nfsd]\nthreads=16\n' >/etc/nfs.conf
	echo '/srv/a *(rw)' >/etc/exports
	same "$(exportfs -ra 2>&1)" ''
	same "$(exportfs -rav)" 'exporting *:/srv/a'
	says 'not running.*/srv/a' exportfs -v
	exportfs -au
	exportfs -f
	fails_with 'not running; start it first' exportfs '*:/srv/b'
	echo '/srv/b *(bogus)' >>/etc/exports
	fails_with 'exports:2: unknown option' exportfs -ra
}
scenario 'while the server is stopped, -ra checks the files and succeeds' while_stopped

out_of_reach() {
	echo 'control_socket = "/run/elsewhere";' >/etc/rnfsd.conf
	start
	fails_with 'nothing changed: a server holds port 2049.*--socket /run/elsewhere' exportfs -ra
	fails_with 'nothing changed' exportfs -au
	stop
}
scenario 'a server that runs out of reach is not taken for a stopped one' out_of_reach

closed_path() {
	mkdir -p /srv/a/narrow/below
	ln -s narrow /srv/a/link
	printf '%s\n' '/srv/a *(rw)' '/srv/a/link *(r0)' >/etc/exports
	start
	rnfsctl exportfs -i -o rw '*:/srv/b'
	reaches 127.0.0.1 /srv/a rw
	for path in narrow narrow/below link; do
		reaches 127.0.0.1 /srv/a/$path refused
		fails_with 'not exported' rnfsctl explain 127.0.0.1 /srv/a/$path
	done
	logged 'not exported while a line for it is refused'
	rnfsctl exportfs -i -o ro '*:/srv/a/narrow'
	reaches 127.0.0.1 /srv/a/narrow ro
	stop
}
scenario 'a refused path stays closed, inside an export too, until it is exported' closed_path

done_testing
