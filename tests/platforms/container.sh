#!/bin/bash
# container.sh: builds the Containerfile on a debootstrapped base, and has the guest serve from it.
# shellcheck disable=SC2317 # the functions are called through `check`
. tests/platforms/lib.sh

base=localhost/debian-$SUITE image=localhost/rnfsd-test archive=$ROOTS/image.tar

make_base() {
	local container
	! buildah inspect --type image "$base" >/dev/null 2>&1 || return 0
	container=$(buildah from scratch)
	buildah add -q "$container" "$(base_root)" /
	buildah commit -q --rm "$container" "$base"
}

builds() {
	make_base
	buildah build --layers --network host --isolation chroot --build-arg BASE="$base" \
		--build-arg 'DEB_BUILD_OPTIONS=noopt noautodbgsym' -t $image .
	rm -f "$archive"
	buildah push -q $image "docker-archive:$archive:localhost/rnfsd:latest"
}
check 'the image builds' builds
((tap_failed == 0)) || bail 'there is no image'

check 'it serves as docs/containers.md says' \
	tests/lab/vm -c 1 tests/lab/isolate -N env BUILD=tests tests/platforms/podman.sh "$archive"

done_testing
