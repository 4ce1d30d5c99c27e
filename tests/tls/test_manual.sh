#!/bin/bash
# The recipe in docs/tls.md, as it is written, and what the tools say of each faulty certificate.
# shellcheck disable=SC2317,SC2119 # the functions are called through `scenario`; start takes no flags
#
# Run: cell check host asan
. tests/harness/machine.sh

pki=$scratch/pki
tests/lab/certificates "$pki" || bail 'no certificates'
page=$PWD/docs/tls.md

# block N: the page's Nth block of commands.
block() {
	awk -v wanted="$1" '/^```/ { inside = !inside; count += inside; next } inside && count == wanted' "$page"
}

recipe() {
	echo '127.0.0.1 oak.example.org' >>/etc/hosts
	start
	eval "$(block 1)"
	eval "$(block 2)"
	says 'only over TCP with xprtsec=mtls.*NFSv4: mount -t nfs -o xprtsec=mtls .*nolock,xprtsec=mtls ' \
		rnfsctl explain 192.0.2.9 /srv/secret
	logged 'TLSv1.3 .* the certificate CN=alder'
	eval "$(block 3)"
	fails_with 'refuses our certificate: certificate revoked' \
		rnfsctl ping oak.example.org --tls --ca ca.pem --cert alder.pem --key alder.key
	stop
}

# use NAME [SETTING...]: the server's certificate.
use() {
	printf '%s\n' "tls_certificate = \"$pki/$1.pem\";" "tls_key = \"$pki/$1.key\";" "${@:2}" >/etc/rnfsd.conf
}

ping_tls() {
	rnfsctl ping 127.0.0.1 --tls --ca "$pki/ca.pem" "$@"
}

diagnosis() {
	echo '/srv/a *(rw,xprtsec=mtls)' >/etc/exports
	start
	fails_with 'does not offer TLS' ping_tls
	fails_with 'admits nobody: tls_certificate is not set' rnfsctl explain 192.0.2.9 /srv/a
	use lapsed
	says 'tls_certificate expired on 2021-01-01' rnfsctl reload
	fails_with 'to 2021-01-01 .* certificate has expired' ping_tls
	use misnamed
	rnfsctl reload
	fails_with 'not for 127.0.0.1, but for DNS:elsewhere.example.org' ping_tls
	fails_with 'admits nobody: tls_client_ca is not set' rnfsctl explain 192.0.2.9 /srv/a
	use server "tls_client_ca = \"$pki/ca.pem\";"
	rnfsctl reload
	says 'NULL +ok' ping_tls
	fails_with 'issued by "CN=ca", which .*other-ca.pem does not trust' ping_tls --ca "$pki/other-ca.pem"
	fails_with 'refuses our certificate: certificate expired' \
		ping_tls --cert "$pki/expired.pem" --key "$pki/expired.key"
	fails_with 'refuses our certificate: unknown CA' \
		ping_tls --cert "$pki/foreign.pem" --key "$pki/foreign.key"
	fails_with usage ping_tls --proto udp
	stop
}

bad_files() {
	echo "tls_certificate = \"$pki/server.pem\";" >/etc/rnfsd.conf
	fails_with 'tls_certificate needs tls_key' rnfsd --check
	use absent
	fails_with 'absent.pem.*No such file' rnfsd --check
	fails_with 'absent.pem.*No such file' rnfsd
	use server "tls_client_ca = \"$pki/other-ca.pem\";" "tls_crl = \"$pki/ca.crl\";"
	fails_with 'no authority in tls_client_ca has signed' rnfsd --check
	use server "tls_client_ca = \"$pki/ca.pem\";" "tls_crl = \"$pki/ca.pem\";"
	fails_with 'holds no revocation list' rnfsd --check
	cp "$pki/server.pem" "$pki/locked.pem"
	openssl pkey -in "$pki/server.key" -aes128 -passout pass:secret -out "$pki/locked.key"
	use locked
	fails_with 'without a passphrase' rnfsd --check
	for suffix in pem key; do
		{ printf '\xef\xbb\xbf' && sed 's/$/\r/' "$pki/server.$suffix"; } >"$pki/windows.$suffix"
	done
	use windows
	says 'every user may read' rnfsd --check
}

scenario 'the recipe sets up, admits and revokes a client' recipe
scenario 'ping and explain name what is wrong with a certificate' diagnosis
scenario 'files that cannot be used are refused with the cause' bad_files
done_testing
