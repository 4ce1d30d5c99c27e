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

# Each probe is run as the file has it.
probes() {
	local probe count=0
	while read -ra probe; do
		podman exec "$1" "${probe[@]}"
		count=$((count + 1))
	done < <(sed -n 's/^ *command: \[\(.*\)\]/\1/p' etc/kubernetes.yaml | tr -d ,)
	same $count 3
}

# The client takes the steps of csi-driver-nfs: it makes a directory as root, and mounts that.
as_a_pod() {
	local container
	# Podman refuses a container's ports on the host's network.
	sed -e 's,10.0.0.0/8,192.0.2.0/24,' -e '/^          ports:/,/containerPort/d' etc/kubernetes.yaml |
		podman kube play --network host -
	container=$(podman ps --filter ancestor=localhost/rnfsd --format '{{.Names}}')
	await 120 is_ready "$container"
	probes "$container"
	mount -t nfs -o nfsvers=4.2 192.0.2.1:/srv/export /mnt
	mkdir /mnt/pvc-1
	chown 4001:4001 /mnt/pvc-1
	chmod 2775 /mnt/pvc-1
	umount /mnt
	mount -t nfs -o nfsvers=4.2 192.0.2.1:/srv/export/pvc-1 /mnt
	setpriv --reuid 4001 --regid 4001 --clear-groups touch /mnt/theirs
	outlasts "$container" podman restart "$container"
	unmount_all
	podman pod rm -af
}
check 'so does the pod, whose probes pass' as_a_pod

done_testing
