#!/bin/bash
# NFSv4 owners by name. Client and server give the same names different numbers, so a number
# that crossed the wire would show.
#
# Run: mount_cells 1 4.0 4.1 4.2
. tests/harness/mount.sh

switch=/sys/module/nfs/parameters/nfs4_disable_idmapping

# The kernel starts the client's mapper outside this test's namespace, on the guest's own files.
printf '[General]\nDomain = example.org\n[Mapping]\nNobody-Group = nogroup\n' >/etc/idmapd.conf
sed -i '/^mapped:/d; $a mapped:x:63001:63002::/:/bin/sh' /etc/passwd
sed -i '/^mapped:/d; $a mapped:x:63002:' /etc/group
private_file /etc/passwd <<<$'root:x:0:0::/root:/bin/sh\nmapped:x:2001:2002::/:\nnobody:x:65534:65534::/:'
private_file /etc/group <<<$'root:x:0:\nmapped:x:2002:\nnogroup:x:65534:'

owner() {
	stat --cached=never -c %u:%g "$1"
}

names_are_understood() {
	: >"$mnt/sent"
	chown 63001:63002 "$mnt/sent"
	same "$(owner "$share/sent")" 2001:2002
}

names_are_returned() {
	install -o 2001 -g 2002 /dev/null "$share/found"
	same "$(owner "$mnt/sent") $(owner "$mnt/found")" '63001:63002 63001:63002'
}

names_in_listings() {
	"$dirs" populate "$share/many" 100
	chown -R 2001:2002 "$share/many"
	same "$(find "$mnt/many" -printf '%U:%G\n' | uniq -c | xargs)" '101 63001:63002'
}

nameless_ids() {
	install -m 600 -o 4242 -g 4243 /dev/null "$share/nameless"
	same "$(owner "$mnt/nameless")" 4242:4243
}

names_in_acls() {
	nfs4_setfacl -a A::mapped@example.org:R "$mnt/nameless"
	getfacl -cnp "$share/nameless" | grep -x user:2001:r--
	nfs4_getfacl "$mnt/nameless" | grep '^A::mapped@example.org:r'
}

unknown_name() {
	fails_with 'Invalid argument' nfs4_setfacl -a A::stranger@example.org:R "$mnt/sent"
	same "$(getfacl -cnps "$share/sent")" ''
}

echo N >$switch
begin
check "chown by name gives the server's numbers" names_are_understood
check 'a client that sends names gets names' names_are_returned
check 'in listings too' names_in_listings
check 'an id with no name is sent as a number' nameless_ids
check 'ACLs carry names' names_in_acls
check 'an unknown name is refused, not taken for nobody' unknown_name
echo Y >$switch
finish
