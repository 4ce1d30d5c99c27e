# shellcheck shell=bash
# For tests that follow the manual in the guest, which is both the server and its client.

[[ $(hostname) == lab1 ]] || { echo 'Bail out! this needs the guest; use tests/run'; exit 1; }
# RDMA needs the guest's own network, which tests/run has left in place.
export RNFSD_TEST_ISOLATED=1
. tests/harness/machine.sh
. tests/harness/recipe.sh

unmount_all() {
	umount -a -i -t nfs,nfs4
}

# mounted_with DIR OPTION...
mounted_with() {
	local option options
	options=,$(findmnt -fno OPTIONS -t nfs,nfs4 "$1"),
	for option in "${@:2}"; do
		[[ $options == *,$option,* ]] || { echo "$1 lacks $option: $options"; return 1; }
	done
}
