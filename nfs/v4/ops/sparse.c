/* The operations of minor version 2 on holes and space: RFC 7862, section 15. */
#include "nfs/common/limits.h"
#include "nfs/common/payload.h"
#include "nfs/fs/extent.h"
#include "nfs/v4/attr/attr.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/stateid.h"

enum content {
	CONTENT_DATA = 0,
	CONTENT_HOLE = 1,
};

enum {
	ADVISE_WILLNEED = 1 << 4,
	ADVISE_DONTNEED = 1 << 6,

	SEGMENT_HEAD_SIZE = 20,
	MAX_SEGMENTS = 512,
};

static nfs4_status_t change_space(struct compound *c, bool punch)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	const struct nfs_object *file = &c->current.object;
	uint64_t offset = xdr_get_u64(c->in);
	uint64_t len = xdr_get_u64(c->in);
	struct fs_attr attr;

	return nfs4_begin_io(c, &c->current, &stateid, NFS4_SHARE_WRITE, &attr)
		       ?: nfs4_status(fs_allocate(&file->caller, file->node, offset, len, punch));
}

nfs4_status_t nfs4_allocate(struct compound *c)
{
	return change_space(c, false);
}

nfs4_status_t nfs4_deallocate(struct compound *c)
{
	return change_space(c, true);
}

nfs4_status_t nfs4_seek(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	uint64_t offset = xdr_get_u64(c->in);
	uint32_t what = xdr_get_u32(c->in);
	struct fs_attr attr;
	nfs4_status_t status = nfs4_begin_io(c, &c->current, &stateid, NFS4_SHARE_READ, &attr);
	int64_t found;

	if (status)
		return status;
	if (what > CONTENT_HOLE)
		return NFS4ERR_UNION_NOTSUPP;
	found = fs_seek(c->current.object.node, offset, what == CONTENT_HOLE);
	if (found < 0)
		return nfs4_status((int)found);
	xdr_put_bool(c->out, (uint64_t)found >= attr.stx.stx_size);
	xdr_put_u64(c->out, (uint64_t)found);
	return NFS_OK;
}

/* The descriptor is shared, so only the hints that act at once, on a range, are taken. */
nfs4_status_t nfs4_io_advise(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	uint64_t offset = xdr_get_u64(c->in);
	uint64_t len = xdr_get_u64(c->in);
	nfs4_attrs_t hint = nfs4_get_bitmap(c->in) & (ADVISE_WILLNEED | ADVISE_DONTNEED);
	struct fs_attr attr;
	nfs4_status_t status = nfs4_begin_io(c, &c->current, &stateid, NFS4_SHARE_READ, &attr);

	if (status)
		return status;
	if ((hint != ADVISE_WILLNEED && hint != ADVISE_DONTNEED) ||
	    fs_advise(c->current.object.node, offset, len,
		      hint == ADVISE_WILLNEED ? POSIX_FADV_WILLNEED : POSIX_FADV_DONTNEED))
		hint = 0;
	nfs4_put_bitmap(c->out, hint);
	return NFS_OK;
}

/* Where the hole, or the data, at @offset ends. Anything doubtful is data, which is never wrong. */
static uint64_t segment_end(struct fs_node *node, const struct statx *stx, uint64_t offset,
			    bool *is_hole)
{
	int64_t next;

	*is_hole = false;
	if (stx->stx_blocks * S_BLKSIZE >= stx->stx_size)
		return stx->stx_size;
	next = fs_seek(node, offset, false);
	*is_hole = next == -ENXIO || next > (int64_t)offset;
	if (!*is_hole)
		next = fs_seek(node, offset, true);
	return next > (int64_t)offset ? (uint64_t)next : stx->stx_size;
}

/* Encodes one segment from *@offset, and moves that on. Sets @last if no other should follow. */
static nfs4_status_t put_segment(struct compound *c, const struct fs_attr *attr, uint64_t *offset,
				 uint64_t end, bool *last)
{
	bool is_hole;
	uint64_t until = segment_end(c->current.object.node, &attr->stx, *offset, &is_hole);
	uint32_t len = (uint32_t)(MIN(until, end) - *offset);
	struct nfs_read read = { *offset, len, attr, .inline_only = true };
	nfs4_status_t status = nfs4_reserve(c, SEGMENT_HEAD_SIZE);

	if (status)
		return status;
	xdr_put_u32(c->out, is_hole ? CONTENT_HOLE : CONTENT_DATA);
	xdr_put_u64(c->out, *offset);
	if (is_hole)
		xdr_put_u64(c->out, len);
	else
		status = nfs4_put_data(c, &read);
	*offset += read.count;
	*last = read.count < len ||
		nfs4_reply_room(c) < 2 * SEGMENT_HEAD_SIZE + nfs4_room_for_rest(c);
	return status;
}

nfs4_status_t nfs4_read_plus(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	uint64_t offset = xdr_get_u64(c->in), end;
	uint32_t count = xdr_get_u32(c->in), segments = 0;
	struct fs_attr attr;
	nfs4_status_t status = nfs4_begin_io(c, &c->current, &stateid, NFS4_SHARE_READ, &attr);
	size_t eof_at, segments_at;
	bool last = false;

	if (status)
		return status;
	end = offset < attr.stx.stx_size ? MIN(offset + count, attr.stx.stx_size) : offset;
	status = nfs4_status(nfs_limit_data(c->req, &c->current.object, end - offset));
	eof_at = xdr_put_placeholder(c->out);
	segments_at = xdr_put_placeholder(c->out);
	for (; offset < end && !status && !last && segments < MAX_SEGMENTS; segments++)
		status = put_segment(c, &attr, &offset, end, &last);
	xdr_patch_u32(c->out, eof_at, offset >= attr.stx.stx_size);
	xdr_patch_u32(c->out, segments_at, segments);
	return status;
}
