#!/bin/bash
# Which entry admits a client, by real mounts; and that `rnfsctl explain` says the same.
# shellcheck disable=SC2317 # the functions are called through `scenario`
#
# Run: cell check host asan
# Run: cell check host asan FORCE_DEFER=1
. tests/harness/machine.sh

serve() {
	cat >/etc/exports
	cat >>/etc/hosts <<-EOF
		127.0.0.2 two.example.com two
		127.0.0.3 THREE.lab.example.com three
		127.0.0.4 four.example.net four
		127.0.0.5 five.example.net
		127.0.0.6 six.example.net
	EOF
	start ${FORCE_DEFER:+--force-defer "$FORCE_DEFER"}
}

# gets SOURCE PATH WANTED
gets() {
	local -A words=([rw]='^admitted: read-write' [ro]='^admitted: read-only' [refused]='^refused'
		[retry]='^refused: .*told to retry')
	reaches "$@"
	case $3 in
	r[ow]) says "${words[$3]}" rnfsctl explain "$1" "$2" ;;
	*) fails_with "${words[$3]}" rnfsctl explain "$1" "$2" ;;
	esac
}

precedence() {
	echo 'staff (two,,) (three,,) (four.example.net,,)' >/etc/netgroup
	serve <<<'/srv/a *(rw) @staff(ro) *.example.com(rw) 127.0.0.2/31(ro) two(rw)
		/srv/b @staff(ro) th?ee.*.example.com(rw)'
	gets 127.0.0.2 /srv/a rw
	gets 127.0.0.3 /srv/a ro
	gets 127.0.0.4 /srv/a ro
	gets 127.0.0.9 /srv/a rw
	gets 127.0.0.3 /srv/b rw
	gets 127.0.0.2 /srv/b ro
	gets 127.0.0.9 /srv/b refused
	says '/etc/exports:2: /srv/b @staff\(' rnfsctl explain 127.0.0.2 /srv/b
	same "$(rnfsctl explain 127.0.0.3 /srv/a --json | jq -r '.entries[].client')" 127.0.0.2/31
	stop
}
scenario 'host, subnet, wildcard, netgroup, then *' precedence

named_twice() {
	serve <<<'/srv/a two(ro) 127.0.0.2(rw) 127.0.0.3(rw) three(ro)'
	gets 127.0.0.2 /srv/a ro
	gets 127.0.0.3 /srv/a rw
	stop
}
scenario 'of a name and its address, the first written wins' named_twice

netgroups() {
	printf '%s\n' 'all inner (,someone,) (-,,) (127.0.0.9,,)' 'inner (five,,) (SIX.example.net,,)' \
		>/etc/netgroup
	echo '127.0.0.7 five' >>/etc/hosts
	serve <<<'/srv/a @all(rw) @absent(rw)'
	gets 127.0.0.6 /srv/a rw
	gets 127.0.0.9 /srv/a rw
	gets 127.0.0.5 /srv/a refused # "five" is another machine
	gets 127.0.0.2 /srv/a refused # an empty host is not everyone
	stop
}
scenario 'netgroups: nested, by name or address, and never by accident' netgroups

lost_netgroup() {
	echo 'guests (two,,)' >/etc/netgroup
	mkdir /srv/third
	serve <<<'/srv/a @guests(ro) *(rw)
		/srv/b @absent(rw) *(ro)
		/srv/third @absent(rw,all_squash) *(rw)'
	gets 127.0.0.2 /srv/a ro
	gets 127.0.0.2 /srv/b ro
	gets 127.0.0.2 /srv/third retry
	logged 'netgroup absent is not found'

	mv /etc/netgroup /etc/netgroup.away
	rnfsctl reload
	await 20 reaches 127.0.0.2 /srv/a retry
	gets 127.0.0.3 /srv/a retry
	stop
	start
	gets 127.0.0.2 /srv/a retry
	mv /etc/netgroup.away /etc/netgroup
	rnfsctl reload
	await 20 reaches 127.0.0.2 /srv/a ro
	gets 127.0.0.3 /srv/a rw
	stop
}
scenario 'a netgroup that cannot be found lets nobody through to a wider entry' lost_netgroup

unconfirmed_name() {
	# Without "multi", a name leads only to its first address.
	rm -f /etc/host.conf
	printf '%s\n' '127.0.0.7 seven.example.org' '127.0.0.8 seven.example.org' \
		'127.0.0.9 127.0.0.9' >>/etc/hosts
	serve <<<'/srv/a *.example.org(rw) 127.0.0.*(rw)'
	gets 127.0.0.7 /srv/a rw
	gets 127.0.0.8 /srv/a refused
	gets 127.0.0.9 /srv/a refused
	stop
}
scenario 'a name counts only if it leads back to the address' unconfirmed_name

failing_service() {
	sed -i 's/^hosts: files/& dns/' /etc/nsswitch.conf # nothing answers on 127.0.0.1
	serve <<<'/srv/a ghost(ro) two(rw) *(rw)
		/srv/b 127.0.0.9(rw) *.example.com(ro) *(rw)'
	gets 127.0.0.2 /srv/a rw
	gets 127.0.0.9 /srv/a retry
	gets 127.0.0.9 /srv/b rw
	gets 127.0.0.8 /srv/b retry

	echo '127.0.0.9 ghost' >>/etc/hosts
	await 20 reaches 127.0.0.9 /srv/a ro
	stop
}
scenario 'an unknown answer never falls through to a wider entry' failing_service

hung_service() {
	serve <<<'/srv/a two(rw) *.example.net(ro)'
	reaches 127.0.0.2 /srv/a rw
	reaches 127.0.0.4 /srv/a ro
	rm /etc/hosts
	mkfifo /etc/hosts
	echo '/srv/b two *.example.net(rw)' >/etc/exports
	rnfsctl reload
	reaches 127.0.0.2 /srv/b ro
	reaches 127.0.0.4 /srv/b rw
	says two rnfsctl exportfs
	stop
}
scenario 'a reload with the name service hung still serves known clients' hung_service

bare_words() {
	mkdir '/srv/a two'
	echo '/srv/b nohost localhost(rw)' >/etc/exports
	fails_with '"nohost" is not a known host' rnfsd --check
	serve <<<'/srv/a two *(rw)
		/srv/b nohost *(rw)'
	logged '"/srv/a two" exists'
	gets 127.0.0.2 /srv/a refused
	gets 127.0.0.2 /srv/b refused
	stop
}
scenario 'a blank in an unquoted path exports nothing' bare_words

paths() {
	mkdir -m 777 /srv/a/{in,other}
	ln -s a /srv/link
	serve <<<'/srv/link 127.0.0.0/8(ro)
		/srv/a/in two(rw)
		/srv/b *(rw,mp)'
	gets 127.0.0.2 /srv/link/./in/ rw
	gets 127.0.0.3 /srv/a/in ro
	gets 127.0.0.2 /srv/a/in/../other ro
	gets 127.0.0.2 /srv refused
	fails_with 'nothing is mounted on /srv/b' rnfsctl explain 127.0.0.2 /srv/b
	fails_with 'No such file' rnfsctl explain 127.0.0.2 /srv/a/absent
	fails_with 'unmatched host.*exports:2' rnfsctl explain 192.0.2.1 /srv/a/in
	fails_with 'not an address' rnfsctl explain 127.0.2 /srv/a
	fails_with 'cannot find the host' rnfsctl explain nowhere /srv/a
	stop
}
scenario 'links, subdirectories and nested exports' paths

flavors() {
	tests/lab/kdc /run/realm nfs/lab1 host/lab1
	echo 'keytab = "/run/keytab";' >>/etc/rnfsd.conf
	serve <<<'/srv/a *(sec=krb5p,rw,sec=sys,ro)'
	says '^admitted: read-only.*under sec=sys' rnfsctl explain 127.0.0.2 /srv/a
	fails_with 'cannot read the keytab /run/keytab' rnfsctl explain 127.0.0.2 /srv/a krb5p
	cp /run/realm/clients.keytab /run/keytab
	fails_with 'no key for an nfs/NAME principal' rnfsctl explain 127.0.0.2 /srv/a krb5p
	cp /run/realm/server.keytab /run/keytab
	says '^admitted: read-write.*ticket, under sec=krb5p' rnfsctl explain 127.0.0.2 /srv/a
	says '^admitted: read-only' rnfsctl explain 127.0.0.2 /srv/a sys
	fails_with 'does not list krb5i' rnfsctl explain 127.0.0.2 /srv/a krb5i
	stop
}
scenario 'security flavors, and a keytab that will not do' flavors

done_testing
