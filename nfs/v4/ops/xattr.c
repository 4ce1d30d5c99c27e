/* Extended attributes: RFC 8276. */
#include "nfs/fs/xattr.h"

#include <sys/xattr.h>

#include "nfs/v4/ops/ops.h"

enum {
	LIST_FRAME_SIZE = 16, /* the cookie, the count and eof */
};

static nfs4_status_t check_object(const struct compound *c)
{
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	return nfs4_is_pseudo(&c->current) ? NFSERR_NOTSUPP : NFS_OK;
}

nfs4_status_t nfs4_getxattr(struct compound *c)
{
	struct slice name = xdr_get_opaque(c->in, RPC_MAX_MESSAGE);
	const struct nfs_object *object = &c->current.object;
	nfs4_status_t status = check_object(c);
	ssize_t len;

	if (status)
		return status;
	len = fs_xattr_get(&object->caller, object->node, name, NULL, 0);
	if (len > 0) {
		status = nfs4_reserve(c, XDR_UNIT + xdr_padded((size_t)len));
		if (status)
			return status;
		len = fs_xattr_get(&object->caller, object->node, name,
				   c->out->base + c->out->len + XDR_UNIT, (size_t)len);
	}
	if (len == -ERANGE) /* the value has grown meanwhile */
		return NFSERR_DELAY;
	if (len < 0)
		return nfs4_status((int)len);
	xdr_put_u32(c->out, (uint32_t)len);
	xdr_claim(c->out, (size_t)len);
	return NFS_OK;
}

static nfs4_status_t finish_change(struct compound *c, const struct nfs4_change *change, int err)
{
	if (!err)
		nfs4_put_change(c->out, change);
	return nfs4_status(err == -ERANGE ? -E2BIG : err);
}

nfs4_status_t nfs4_setxattr(struct compound *c)
{
	static const int flags[] = { 0, XATTR_CREATE, XATTR_REPLACE };
	uint32_t option = xdr_get_bounded(c->in, ARRAY_SIZE(flags) - 1);
	struct slice name = xdr_get_opaque(c->in, RPC_MAX_MESSAGE);
	struct slice value = xdr_get_opaque(c->in, RPC_MAX_MESSAGE);
	const struct nfs_object *object = &c->current.object;
	struct nfs4_change change;
	nfs4_status_t status = check_object(c) ?: nfs4_change_begin(&change, &c->current);

	if (status)
		return status;
	return finish_change(
		c, &change,
		fs_xattr_set(&object->caller, object->node, name, value, flags[option]));
}

nfs4_status_t nfs4_removexattr(struct compound *c)
{
	struct slice name = xdr_get_opaque(c->in, RPC_MAX_MESSAGE);
	const struct nfs_object *object = &c->current.object;
	struct nfs4_change change;
	nfs4_status_t status = check_object(c) ?: nfs4_change_begin(&change, &c->current);

	return status
		       ?: finish_change(c, &change,
					fs_xattr_remove(&object->caller, object->node, name));
}

/* A cookie is the number of names before the next. */
static nfs4_status_t put_names(struct xdr_out *out, struct slice names, uint64_t cookie,
			       size_t size)
{
	const char *name = (const char *)names.data, *end = name + names.len;
	size_t limit = out->len + size - XDR_UNIT, cookie_at = out->len, count_at;
	uint64_t index = 0;

	xdr_put_u64(out, 0);
	count_at = xdr_put_placeholder(out);
	for (; name < end; name += strlen(name) + 1) {
		const char *key = name + strlen(FS_XATTR_PREFIX);

		if (strncmp(name, FS_XATTR_PREFIX, strlen(FS_XATTR_PREFIX)) != 0)
			continue;
		if (index >= cookie && out->len + XDR_UNIT + xdr_padded(strlen(key)) > limit)
			break;
		if (index++ >= cookie)
			xdr_put_string(out, key);
	}
	if (index < cookie)
		return NFSERR_BAD_COOKIE;
	if (index == cookie && name < end)
		return NFSERR_TOOSMALL;
	xdr_patch_u32(out, cookie_at + XDR_UNIT, (uint32_t)index);
	xdr_patch_u32(out, count_at, (uint32_t)(index - cookie));
	xdr_put_bool(out, name == end);
	return NFS_OK;
}

nfs4_status_t nfs4_listxattrs(struct compound *c)
{
	uint64_t cookie = xdr_get_u64(c->in);
	size_t size = xdr_get_u32(c->in);
	const struct nfs_object *object = &c->current.object;
	nfs4_status_t status = check_object(c);
	char names[XATTR_LIST_MAX];
	ssize_t len;

	if (status)
		return status;
	len = fs_xattr_list(&object->caller, object->node, names);
	if (len < 0)
		return nfs4_status((int)len);
	/* No name grows by more than half in encoding. */
	size = MIN(MIN(size, LIST_FRAME_SIZE + 2 * (size_t)len), nfs4_reply_room(c));
	if (size < LIST_FRAME_SIZE)
		return NFSERR_TOOSMALL;
	return nfs4_reserve(c, size)
		       ?: put_names(c->out, slice_make(names, (size_t)len), cookie, size);
}
