#!/bin/bash
# What a reload applies in place, what it says, and its dry run.
# shellcheck disable=SC2317,SC2119 # `scenario` calls the functions; no daemon needs flags
#
# Run: cell check host asan

. tests/harness/machine.sh

# reload_json FILTER [ARG...]
reload_json() {
	rnfsctl reload --json "${@:2}" | jq -c "$1"
}

prints_changes() {
	printf '/srv/a 127.0.0.1(rw) 127.0.0.2(rw)\n' >/etc/exports
	start
	same "$(rnfsctl reload)" 'reloaded: serving 1 export'
	printf '/srv/a 127.0.0.1(ro)\n/srv/b *(rw)\n' >/etc/exports
	echo 'max_blocked = 8;' >/etc/rnfsd.conf
	rnfsctl reload >"$scratch/said"
	same "$(sed 's/([^)]*)//g' "$scratch/said")" "$(printf '%s\n' \
		'changed    max_blocked: 32 -> 8' \
		'changed    /srv/a 127.0.0.1 -> 127.0.0.1' \
		'removed    /srv/a 127.0.0.2' \
		'added      /srv/b *' \
		'reloaded: serving 2 exports')"
	logged 'max_blocked is now 8'
	same "$(reload_json '[.changed_settings, .changed_entries]')" '[[],[]]'
	stop
}
scenario 'a reload prints what changed, once' prints_changes

applies_settings() {
	echo '/srv/a 127.0.0.1(rw)' >/etc/exports
	echo '/srv/b 127.0.0.1(rw)' >/etc/other
	start
	echo 'exports = "/etc/other"; manage_gids = true;' >/etc/rnfsd.conf
	rnfsctl reload
	reaches 127.0.0.1 /srv/a refused
	reaches 127.0.0.1 /srv/b rw
	rnfsctl exportfs -a
	reaches 127.0.0.1 /srv/a refused

	echo 'exports = "/etc/other"; max_connections = 1;' >/etc/rnfsd.conf
	rnfsctl reload
	exec 3<>/dev/tcp/127.0.0.1/2049
	: 4<>/dev/tcp/127.0.0.1/2049 || true # it may be reset at once
	await 20 logged 'refused more connections.* of 1\b'
	stop
}
scenario 'the exports file, manage_gids and a limit change in place' applies_settings

leaves_pending() {
	echo 'lease = 60;' >/etc/rnfsd.conf
	start
	echo 'lease = 30; port = 3001;' >/etc/rnfsd.conf
	says 'pending +port: 2049 -> 3001; needs .rnfsctl upgrade' rnfsctl reload
	says 'pending +lease: 60 -> 30; needs a stop and a start' rnfsctl status
	same "$(status 'pending_settings | map(.needs)')" '["upgrade","restart"]'
	echo 'lease = 120;' >/etc/rnfsd.conf
	says 'changed +lease: 60 -> 120' rnfsctl reload
	same "$(status pending_settings)" '[]'
	stop
}
scenario 'the status lists the settings that a reload could not apply' leaves_pending

dry_run() {
	printf '/srv/a 127.0.0.0/8(rw)\n/srv/b 127.0.0.1(rw) 127.0.0.2(rw)\n' >/etc/exports
	start
	exec 3<>/dev/tcp/127.0.0.1/2049
	says 'no connected client would lose' rnfsctl reload --dry-run
	printf '/srv/a 127.0.0.0/8(ro)\n' >/etc/exports
	echo 'log_level = "debug"; port = 3001;' >/etc/rnfsd.conf
	await 20 says '127.0.0.1 on /srv/b would lose access' rnfsctl reload --dry-run
	same "$(reload_json '.losses | map([.address, .path, .loses])' --dry-run)" \
		'[["127.0.0.1","/srv/a","the right to write"],["127.0.0.1","/srv/b","access"]]'
	reaches 127.0.0.1 /srv/a rw
	same "$(status reloads) $(status log_level) $(status pending_settings)" '0 "info" []'

	echo '/srv/a 127.0.0.1(r0)' >/etc/exports
	fails_with 'exports:1: .*a reload would fail' rnfsctl reload --dry-run
	fails_with usage rnfsctl reload --dry
	same "$(status last_reload_failed)" false
	stop
}
scenario 'a dry run changes nothing, and names the connected clients that would lose' dry_run

done_testing
