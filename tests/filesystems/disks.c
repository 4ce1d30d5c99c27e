#include "tests/filesystems/disks.h"

#include <sys/mount.h>

enum {
	FHSIZE = 32, /* RFC 1094, appendix A */
};

void btrfs_mount(void)
{
	local_mkdir("disk", 0755);
	local_run((const char *[]){ "sh", "-ec",
				    "exec >/dev/null; truncate -s 128M image; mkfs.btrfs -q image;"
				    "mount -o loop image disk; cd disk; echo top >file;"
				    "btrfs subvolume create sub; echo old >sub/file;"
				    "btrfs subvolume snapshot sub snap; echo new >sub/file",
				    NULL });
}

void stop_and_unmount(const char *dir)
{
	server_stop(server);
	must(umount(dir));
}

uint32_t old_mount(enum host host, uint32_t version, const char *relative, struct fh *fh)
{
	struct client *mounter = connect_with(server_mount_options(options_from(host)));
	struct call *call = call_start(call_scratch(mounter), PROGRAM_MOUNT, version, MNT_MNT);
	uint32_t status;

	put_string(call, server_path(server, relative).s);
	status = get_u32(call_run(call));
	if (status == ST_OK) {
		fh->len = FHSIZE;
		get_copy(call, fh->data, FHSIZE);
	}
	get_end(call);
	return status;
}

uint64_t fsid_of(const struct fh *fh)
{
	struct v3_attr attr;

	assert_ok(patient_getattr(fh, &attr));
	return attr.fsid;
}

uint64_t fsid4_of(struct session *session, const struct fh *fh)
{
	struct call *call = v4_op(v4_begin(session, fh), OP_GETATTR);

	put_bitmap(call, ATTR(FSID));
	assert_ok(v4_run(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(FSID));
	return get_u64(call);
}
