#!/bin/bash
# rnfsd.conf, nfs.conf and the command line.
# shellcheck disable=SC2119,SC2120,SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
. tests/harness/machine.sh

# Prints the listeners of a daemon that is started with these arguments.
listeners() {
	start "$@"
	rnfsctl status --json | jq -r '[.listeners[] | "\(.transport)/\(.address)/\(.port)"] | join(" ")'
	stop
}

complaints() {
	{ rnfsd --check >/dev/null; } 2>&1
}

# refuses FILE CONTENT EXTENDED_REGEX
refuses() {
	printf '%b' "$2" >"$1"
	fails_with "$3" rnfsd --check
	fails_with "$3" timeout 20 rnfsd
	rm "$1"
}

bad_settings() {
	local file=/etc/rnfsd.conf
	refuses $file '\n# note\nprot = 1;' "$file:3: prot is an unknown setting"
	refuses $file 'rdma-port = 1;' "$file:1: .*write rdma_port"
	refuses $file 'rdma = "yes";' "$file:1: rdma has the wrong type; write true or false"
	refuses $file 'port = "2049";' 'wrong type; write a whole number.*without quotes'
	refuses $file 'port = 70000;' "$file:1: port cannot be \"70000\"; .* from 1 to 65535"
	refuses $file 'rdma_port = 1; port =\n4294969345;' 'port cannot be "4294969345"'
	refuses $file 'lease = 0x10000005A;' 'lease cannot be "4294967386"'
	# libconfig itself refuses this from version 1.7 on.
	refuses $file 'grace = 99999999999999999999;' 'grace cannot be|1: syntax error'
	refuses $file 'lease = -1;' 'lease cannot be "-1"'
	refuses $file 'listen = ["::1", "here"];' 'write numeric addresses'
	refuses $file 'log_level = "loud";' 'write "error", "warning"'
	refuses $file 'testing = {\nsoon = 1; };' "$file:2: testing.soon is an unknown"
	refuses $file 'udp = true;\nrdma = yes;' "$file:2: syntax error; write"
	refuses $file 'rdma=y\nudp=y' "$file:1: syntax error; write rdma = true;\$"
	refuses $file 'log-level=debug' 'write log_level = "debug";$'
	refuses $file ' listen = ::1,127.0.0.1 # two' 'write listen = \[ "::1", "127.0.0.1" \];$'
	refuses $file '[nfsd]\nrdma=y' "$file:1: syntax error; this file has no .sections."
	refuses $file 'port = 1;\nport = 2;' "$file:2: duplicate"
	refuses $file '\nudp\xc2\xa0= true;' "$file:2: .*not ASCII"
	refuses $file 'v3 = false; v4 = false;' 'every version of NFS is turned off'
	refuses $file '\xff\xfeu\0d\0p\0' 'save it as UTF-8'
	refuses $file 'a = 1;\nb = 2;' ':1: a is.*:2: b is'
	refuses $file '\n @include "/srv/a"' "$file:2: cannot include /srv/a: Is a directory"
	refuses $file "@include \"$file\"" 'nests more than 10 deep'
	fails_with 'absent: cannot read it' rnfsd --check --config /srv/absent
}
scenario 'a wrong setting gets its file, line and remedy' bad_settings

includes() {
	echo '@include "/etc/more.conf"' >/etc/rnfsd.conf
	echo 'port = 3005;' >/etc/more.conf
	start
	says '"port":3005' status listeners
	echo '@include "/srv/a"' >/etc/more.conf
	fails_with 'more.conf:1: cannot include /srv/a' rnfsctl reload
	stop
	rm /etc/more.conf
}
scenario 'a file may include another, and a reload survives one that cannot be read' includes

bad_nfs_conf() {
	local file=/etc/nfs.conf
	refuses $file '[nfsd]\n\nudp = perhaps' "$file:3: udp cannot be"
	refuses $file '[nfsd\nhost = 127.0.0.1' "$file:1: syntax error"
	refuses $file '[nfsd]\nhost\xc2\xa0= ::1' "$file:2: .*not ASCII"
	refuses $file '[nfsd]\ntcp = n' 'TCP cannot be turned off'
	refuses $file '[exports]\nrootdir = /srv' "$file:2: rootdir is not supported"
	refuses $file "[nfsd]\nhost = \$HOST" 'variables are not expanded'
	refuses $file '[general]\ninclude = nfs.conf' 'nests more than 8 deep'
	refuses $file "$(printf 'include = nfs.conf\n%.0s' {1..20})" 'nests more than 8 deep'

	printf '[statd]\n\nport=662\n' >$file
	says "^rnfsd: warning: $file:3: port has no effect.*firewall\$" complaints

	printf '[gssd]\nverbosity=1\n[mountd]\nha-callout=/bin/true\n' >$file
	same "$(complaints)" \
		"rnfsd: warning: $file:4: ha-callout is not supported by rnfsd, and is ignored"
}
scenario 'nfs.conf: what cannot be honoured is an error or a warning' bad_nfs_conf

bad_arguments() {
	fails_with '--port cannot be "2049x"' rnfsd --port 2049x
	fails_with 'unrecognized option' rnfsd --bogus
	fails_with 'only one directory' rnfsd /srv/a /srv/b
	fails_with 'not both' rnfsd /srv/a --exports /etc/exports
	fails_with 'No such file or directory; name a directory' rnfsd /srv/absent
	fails_with 'Not a directory' rnfsd /etc/exports
	fails_with 'absent: cannot read it' rnfsd --exports /srv/absent
}
scenario 'a wrong argument is named' bad_arguments

precedence() {
	mkdir /etc/nfs.conf.d
	printf '[nfsd]\nhost=localhost\nport=3001\n[mountd]\nport=4001\n' >/etc/nfs.conf
	same "$(listeners)" 'tcp/127.0.0.1/3001 tcp/127.0.0.1/4001 udp/127.0.0.1/4001'
	printf '[nfsd]\nport=3002\n' >/etc/nfs.conf.d/port.conf
	says '^tcp/127.0.0.1/3002 ' listeners
	echo 'port = 3003;' >/etc/rnfsd.conf
	says '^tcp/127.0.0.1/3003 ' listeners
	says '^tcp/::1/3004 .* tcp/127.0.0.2/3004 ' listeners --port 3004 --listen ::1 --listen 127.0.0.2
	echo 'nfs_conf = "";' >/etc/rnfsd.conf
	says '^tcp/0.0.0.0/2049 ' listeners
}
scenario 'each source overrides the one before' precedence

as_saved() {
	printf '\xef\xbb\xbf[ NFSD ]\r\n\r\n  Port = "3001" \r\n\tudp = Y # why\r\n' >/etc/nfs.conf
	printf '# %0300d\r\n  host=\r\n[mountd]\r\nport=0' 0 >>/etc/nfs.conf
	printf '\xef\xbb\xbf# note\r\n\r\n\tlisten = [ "::1" ] ; \r\n' >/etc/rnfsd.conf
	same "$(listeners)" 'tcp/::1/3001 tcp/::1/20048 udp/::1/3001 udp/::1/20048'
}
scenario 'CRLF, a BOM, case, quotes and blanks change nothing' as_saved

examples() {
	sed -E 's/^#([a-z0-9_]+ = )/\1/' etc/rnfsd.conf >/etc/rnfsd.conf
	fails_with '^rnfsd: error: tls_certificate: .*server.pem.*No such file or directory$' complaints
	sed -i '/^tls_/d' /etc/rnfsd.conf
	same "$(complaints)" ''
	mount -t tmpfs media /media
	mkdir /srv/{data,home,pub} '/media/big disk'
	sed -E 's/^#([/"]| {4})/\1/' etc/exports >/etc/exports
	same "$(rnfsd --check | grep -cv '^#')" 10
	umount /media
}
scenario 'the examples in etc/ are valid' examples

done_testing
