#include "nfs/v4/referral.h"

#include "nfs/exports/locations.h"
#include "nfs/v4/pseudo.h"

enum {
	ABSENT_FSID_MINOR = 2, /* a real file system has 0, and the pseudo one 1 */
};

static void put_pathname(struct xdr_out *out, struct slice path)
{
	size_t count_at = xdr_put_placeholder(out);
	uint32_t count = 0;

	for (size_t start = 0, end = 0; end <= path.len; end++) {
		if (end < path.len && path.data[end] != '/')
			continue;
		if (end > start) {
			xdr_put_opaque(out, slice_make(path.data + start, end - start));
			count++;
		}
		start = end + 1;
	}
	xdr_patch_u32(out, count_at, count);
}

static void put_location(struct xdr_out *out, struct export_location location)
{
	size_t count_at = xdr_put_placeholder(out);
	uint32_t count = 0;

	for (struct slice host; locations_next_host(&location.hosts, &host); count++)
		xdr_put_opaque(out, host);
	xdr_patch_u32(out, count_at, count);
	put_pathname(out, location.path);
}

nfs4_status_t nfs4_put_locations(struct compound *c, const struct nfs_object *object)
{
	const char *text = object->entry ? object->entry->locations : NULL;
	struct export_location location;
	struct slice root = { 0 };
	uint32_t count = 0;
	size_t count_at;
	int err = object->entry ? nfs4_pseudo_path(c, object->exp->pseudo, &root) : 0;

	if (err)
		return nfs4_status(err);
	put_pathname(c->out, root);
	count_at = xdr_put_placeholder(c->out);
	for (; text && locations_next(&text, &location); count++)
		put_location(c->out, location);
	xdr_patch_u32(c->out, count_at, count);
	return NFS_OK;
}

nfs4_status_t nfs4_put_absent_values(struct compound *c, const struct nfs4_subject *subject,
				     nfs4_attrs_t bits)
{
	nfs4_status_t status = NFS_OK;

	if (!(bits & (ATTR(FS_LOCATIONS) | ATTR(RDATTR_ERROR))))
		return NFS4ERR_MOVED;
	if (bits & ATTR(FSID)) {
		xdr_put_u64(c->out, subject->object->exp->id);
		xdr_put_u64(c->out, ABSENT_FSID_MINOR);
	}
	if (bits & ATTR(RDATTR_ERROR))
		xdr_put_u32(c->out, bits & ATTR(FS_LOCATIONS) ? NFS_OK : NFS4ERR_MOVED);
	if (bits & ATTR(FS_LOCATIONS))
		status = nfs4_put_locations(c, subject->object);
	if (bits & ATTR(MOUNTED_ON_FILEID))
		xdr_put_u64(c->out, subject->mounted_on);
	return status;
}
