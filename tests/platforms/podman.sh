#!/bin/bash
# podman.sh ARCHIVE: for container.sh, in the guest. The kernel's client mounts from that image.
# shellcheck disable=SC2317 # the functions are called through `check`
. tests/manual/lib.sh

page=docs/containers.md

mount -t cgroup2 cgroups /sys/fs/cgroup
cat >/etc/containers/containers.conf <<-EOF
	[containers]
	default_ulimits = [ "nofile=65536:65536" ]
	[engine]
	cgroup_manager = "cgroupfs"
	events_logger = "file"
EOF
podman load -qi "$1" >&2 || bail 'cannot load the image'

# is_ready CONTAINER
is_ready() {
	podman exec "$1" rnfsctl status >/dev/null 2>&1
}

# outlasts CONTAINER COMMAND...: an open, locked file stays so while the command replaces the server.
outlasts() {
	exec 4>>/mnt/file
	flock 4
	echo before >&4
	sync /mnt/file
	"${@:2}"
	await 120 is_ready "$1"
	echo after >&4
	sync /mnt/file
	says file podman exec "$1" rnfsctl locks
	exec 4>&-
	same "$(</mnt/file)" $'before\nafter'
}

run_again() {
	podman stop rnfsd
	same "$(podman inspect -f '{{.State.ExitCode}}' rnfsd)" 0
	podman rm rnfsd
	follow $page 'In a container' 2
}

alone() {
	mkdir -m 1777 /srv/data
	follow $page 'In a container' 2
	await 120 is_ready rnfsd
	await 60 says "$(recipe $page 'In a container' 3)" podman logs rnfsd
	follow $page 'In a container' 3
	mounted_with /mnt vers=4.2
	setpriv --reuid 4001 --regid 4001 --clear-groups touch /mnt/theirs
	same "$(stat -c %u /srv/data/theirs)" 4001
	outlasts rnfsd run_again
	unmount_all
	podman rm -f rnfsd
	podman volume rm rnfsd-state
}
check 'a container serves, and a mount with its locks outlasts it' alone

done_testing
