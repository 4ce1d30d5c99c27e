#!/bin/bash
# `rnfsd --check`: the file that it is given, the settings that it prints, and its warnings.
# shellcheck disable=SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh

# The check must pass. Prints what it wrote to standard error.
complaints() {
	{ rnfsd --check >/dev/null; } 2>&1
}

given_file() {
	echo '/srv/a *(rw)' >/etc/exports
	echo '/srv/b *(ro)' >/etc/exports.new
	same "$(rnfsd --check /etc/exports.new | grep -o '^/srv/.')" /srv/b
	echo '/srv/b *(readonly)' >/etc/exports.new
	fails_with 'exports.new:1: unknown option' rnfsd --check /etc/exports.new

	echo 'port = 3001;' >/srv/a/trial.conf
	says '# port = 3001; +from /srv/a/trial.conf:1' rnfsd --check /srv/a/trial.conf
	printf '[nfsd]\nport=3002\n' >/srv/a/nfs.conf
	says '# port = 3002; +from /srv/a/nfs.conf:2' rnfsd --check /srv/a/nfs.conf

	fails_with 'absent: cannot read it' rnfsd --check /srv/absent
	fails_with 'not both' rnfsd --check /etc/exports.new --exports /etc/exports
	says '/srv/b +127.0.0.0/8' rnfsd --check /srv/b
}
scenario 'it checks the exports or settings file that it is given' given_file

origins() {
	printf '[nfsd]\nport=3001\nhost=localhost\n[mountd]\nmanage-gids=y\n' >/etc/nfs.conf
	printf '\nport = 3002;\nlease = 30;\n' >/etc/rnfsd.conf
	same "$(rnfsd --check --lease 40 | grep ' from ' | tr -s ' ')" \
		'# listen = "localhost"; from /etc/nfs.conf:3
# port = 3002; from /etc/rnfsd.conf:2
# lease = 40; from --lease
# manage_gids = true; from /etc/nfs.conf:5'
	says '# grace = 90; +by default' rnfsd --check --verbose
}
scenario 'it says where each setting came from' origins

output_loads() {
	echo '/srv/a *(rw)' >/etc/exports
	rnfsd --check --verbose --state-dir $'/srv/two\nlines' >/srv/b/printed
	same "$(rnfsd --check /srv/b/printed | grep -v '^#')" "$(grep -v '^#' /srv/b/printed)"
	[[ $(grep -cv '^#' /srv/b/printed) == 1 ]]
}
scenario 'what it prints is an exports file' output_loads

shadows() {
	echo '/srv/a 192.0.2.0/25(ro) 192.0.2.0/24(rw) *.lab.test(ro) *.test(rw) *(ro) 192.0.2.9' >/etc/exports
	echo '/srv/b *a*(rw) [ab]x(ro)' >>/etc/exports
	same "$(complaints)" ''
	printf '/srv/a 192.0.2.0/24(rw) *.test(rw)\n/srv/a 192.0.2.0/25(ro) n?.lab.test(ro)\n' >/etc/exports
	says 'exports:2: the entry for 192.0.2.0/25 never applies, because 192.0.2.0/24 .*exports:1' complaints
	says 'n\?.lab.test never applies, because \*.test comes first' complaints
}
scenario 'it warns of an entry that an earlier one hides' shadows

unread_files() {
	mkdir /etc/exports.d
	echo '/srv/a *(rw)' | tee /etc/exports.d/{read.exports,lab.conf}
	same "$(complaints)" \
		'rnfsd: warning: /etc/exports.d/lab.conf is not read; only files named NAME.exports are'
}
scenario 'it warns of a file in exports.d that is not read' unread_files

no_keytab() {
	echo 'keytab = "/srv/absent";' >/etc/rnfsd.conf
	echo '/srv/a *(rw)' >/etc/exports
	same "$(complaints)" ''
	echo '/srv/b *(sec=sys:krb5p)' >>/etc/exports
	says 'exports:2: Kerberos would admit nobody: cannot read the keytab /srv/absent' complaints
}
scenario 'it warns of Kerberos without a keytab' no_keytab

# tests/manual/full_beside_others.sh does this beside the real kernel server.
kernel_table() {
	local rest=sync,wdelay,hide,nocrossmnt,secure,root_squash,no_all_squash,no_subtree_check,secure_locks
	mount -t tmpfs fs /proc/fs
	mkdir /proc/fs/nfsd /var/lib/nfs
	printf '/srv/a\t*(rw,%s,acl,no_pnfs,anonuid=65534,anongid=65534,sec=sys,rw)\n' $rest >/var/lib/nfs/etab
	echo '/srv/a *(rw)' >/etc/exports
	echo 0 >/proc/fs/nfsd/threads
	same "$(complaints)" ''
	echo 8 >/proc/fs/nfsd/threads
	same "$(complaints)" 'rnfsd: the kernel server is running, and exports the same'
	echo '/srv/a *(ro)' >/etc/exports
	says '\*:/srv/a has \(.*,ro,.*\) in rnfsd, but \(.*,rw,.*\) in the kernel server' complaints
	echo '/srv/b *(rw)' >/etc/exports
	says '/srv/b is exported by rnfsd, but not.*/srv/a is exported by the kernel server, but not' complaints
	umount /proc/fs
}
scenario "it compares the exports with a running kernel server's" kernel_table

done_testing
