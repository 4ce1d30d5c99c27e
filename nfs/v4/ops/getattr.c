/* The operations that ask about a file. */
#include "nfs/v4/attr/attr.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/referral.h"
#include "nfs/v4/state/delegation.h"

enum {
	ACCESS_BITS_4_0 = 0x3f,
	ACCESS_BITS_4_2 = 0x1ff,
	PSEUDO_ACCESS = NFS_ACCESS_READ | NFS_ACCESS_LOOKUP,
};

nfs4_status_t nfs4_access(struct compound *c)
{
	uint32_t asked = xdr_get_u32(c->in),
		 known = c->minor >= 2 ? ACCESS_BITS_4_2 : ACCESS_BITS_4_0;
	uint32_t supported = asked & nfs_access_meaningful(nfs4_type_of(&c->current));
	const struct nfs_object *object = &c->current.object;
	struct fs_attr attr;
	int granted = PSEUDO_ACCESS;

	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (asked & ~known)
		return NFSERR_INVAL;
	if (object->node)
		granted = fs_getattr(&object->caller, object->node, &attr)
				  ?: nfs_access_granted(object, supported);
	if (granted < 0)
		return nfs4_status(granted);
	xdr_put_u32(c->out, supported);
	xdr_put_u32(c->out, supported & (uint32_t)granted);
	return NFS_OK;
}

static nfs4_status_t put_current_attrs(struct compound *c, nfs4_attrs_t wanted)
{
	struct nfs4_subject subject;
	nfs4_status_t status;

	if (wanted & NFS4_ATTRS_WRITE_ONLY & nfs4_attrs_supported(c->minor))
		return NFSERR_INVAL;
	if (nfs4_is_absent(&c->current) && !(wanted & ATTR(FS_LOCATIONS)))
		return NFS4ERR_MOVED;
	status = nfs4_status(nfs4_describe(c, &c->current, &subject));
	if (!status &&
	    wanted & (ATTR(CHANGE) | ATTR(SIZE) | ATTR(TIME_MODIFY) | ATTR(TIME_METADATA)))
		status = nfs4_ask_holder(c, &subject.attr);
	return status ?: nfs4_put_attrs(c, &subject, wanted);
}

nfs4_status_t nfs4_getattr(struct compound *c)
{
	nfs4_attrs_t wanted = nfs4_get_bitmap(c->in);

	return c->in->bad ? NFS4ERR_BADXDR : put_current_attrs(c, wanted);
}

/* Encodes the file's own values in the reply, compares them, and takes them back. */
static nfs4_status_t compare(struct compound *c, nfs4_status_t if_same, nfs4_status_t if_different)
{
	struct nfs4_fattr given, actual;
	size_t start = c->out->len;
	nfs4_status_t status;
	struct xdr_in encoded;

	nfs4_get_fattr(c->in, &given);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (given.bits & ~nfs4_attrs_supported(c->minor))
		return NFS4ERR_ATTRNOTSUPP;
	if (given.bits & ATTR(RDATTR_ERROR))
		return NFSERR_INVAL;
	if (nfs4_is_absent(&c->current) && given.bits & ~NFS4_ATTRS_OF_ABSENT)
		return NFS4ERR_MOVED;
	status = put_current_attrs(c, given.bits);
	if (status)
		return status;

	encoded = xdr_in_make(slice_make(c->out->base + start, c->out->len - start));
	nfs4_get_fattr(&encoded, &actual);
	xdr_truncate(c->out, start);
	if (actual.bits != given.bits)
		return NFS4ERR_ATTRNOTSUPP;
	return slice_equal(actual.values, given.values) ? if_same : if_different;
}

nfs4_status_t nfs4_verify(struct compound *c)
{
	return compare(c, NFS_OK, NFS4ERR_NOT_SAME);
}

nfs4_status_t nfs4_nverify(struct compound *c)
{
	return compare(c, NFS4ERR_SAME, NFS_OK);
}
