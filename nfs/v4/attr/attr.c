/* Encoding attributes. */
#include "nfs/v4/attr/attr.h"

#include "nfs/base/settings.h"
#include "nfs/fs/handle/kernel_form.h"
#include "nfs/fs/xattr.h"
#include "nfs/v4/pseudo.h"
#include "nfs/v4/referral.h"
#include "rpc/sched/xprt.h"

enum {
	MAX_STATX_ATTRS_SIZE = 128, /* all of ATTRS_FROM_STATX */
	BITMAP_WORDS = 4,
	MAX_BITMAP_WORDS = 64,
	ACL_SUPPORT_ALLOW_AND_DENY = 3,
	FH_PERSISTENT = 0,
	CHANGE_TYPE_UNDEFINED = 4,
};

/* The attributes of fixed size that come from a statx(). */
#define ATTRS_FROM_STATX                                                                           \
	(ATTR(TYPE) | ATTR(CHANGE) | ATTR(SIZE) | ATTR(FSID) | ATTR(RDATTR_ERROR) | ATTR(FILEID) | \
	 ATTR(MODE) | ATTR(NUMLINKS) | ATTR(RAWDEV) | ATTR(SPACE_USED) | ATTR(TIME_ACCESS) |       \
	 ATTR(TIME_CREATE) | ATTR(TIME_METADATA) | ATTR(TIME_MODIFY) | ATTR(MOUNTED_ON_FILEID))

#define ATTRS_FROM_STATVFS                                                              \
	(ATTR(FILES_AVAIL) | ATTR(FILES_FREE) | ATTR(FILES_TOTAL) | ATTR(SPACE_AVAIL) | \
	 ATTR(SPACE_FREE) | ATTR(SPACE_TOTAL) | ATTR(CLONE_BLKSIZE))

#define ATTRS_4_0                                                                                \
	(ATTR(SUPPORTED_ATTRS) | ATTR(TYPE) | ATTR(FH_EXPIRE_TYPE) | ATTR(CHANGE) | ATTR(SIZE) | \
	 ATTR(LINK_SUPPORT) | ATTR(SYMLINK_SUPPORT) | ATTR(NAMED_ATTR) | ATTR(FSID) |            \
	 ATTR(UNIQUE_HANDLES) | ATTR(LEASE_TIME) | ATTR(RDATTR_ERROR) | ATTR(ACL) |              \
	 ATTR(ACLSUPPORT) | ATTR(CANSETTIME) | ATTR(CASE_INSENSITIVE) | ATTR(CASE_PRESERVING) |  \
	 ATTR(CHOWN_RESTRICTED) | ATTR(FILEHANDLE) | ATTR(FILEID) | ATTR(FILES_AVAIL) |          \
	 ATTR(FILES_FREE) | ATTR(FILES_TOTAL) | ATTR(HOMOGENEOUS) | ATTR(MAXFILESIZE) |          \
	 ATTR(MAXLINK) | ATTR(MAXNAME) | ATTR(MAXREAD) | ATTR(MAXWRITE) | ATTR(MODE) |           \
	 ATTR(NO_TRUNC) | ATTR(NUMLINKS) | ATTR(OWNER) | ATTR(OWNER_GROUP) | ATTR(RAWDEV) |      \
	 ATTR(SPACE_AVAIL) | ATTR(SPACE_FREE) | ATTR(SPACE_TOTAL) | ATTR(SPACE_USED) |           \
	 ATTR(TIME_ACCESS) | ATTR(TIME_ACCESS_SET) | ATTR(TIME_CREATE) | ATTR(TIME_DELTA) |      \
	 ATTR(TIME_METADATA) | ATTR(TIME_MODIFY) | ATTR(TIME_MODIFY_SET) |                       \
	 ATTR(MOUNTED_ON_FILEID) | ATTR(FS_LOCATIONS))
#define ATTRS_4_1 (ATTRS_4_0 | ATTR(SUPPATTR_EXCLCREAT))
#define ATTRS_4_2                                                                      \
	(ATTRS_4_1 | ATTR(CLONE_BLKSIZE) | ATTR(CHANGE_ATTR_TYPE) | ATTR(MODE_UMASK) | \
	 ATTR(XATTR_SUPPORT) | ATTR(OPEN_ARGUMENTS))

nfs4_attrs_t nfs4_attrs_supported(uint32_t minor)
{
	return minor == 0 ? ATTRS_4_0 : minor == 1 ? ATTRS_4_1 : ATTRS_4_2;
}

nfs4_attrs_t nfs4_get_bitmap(struct xdr_in *in)
{
	uint32_t words = xdr_get_bounded(in, MAX_BITMAP_WORDS);
	nfs4_attrs_t bits = 0;

	for (uint32_t i = 0; i < words; i++) {
		uint32_t word = xdr_get_u32(in);

		if (i < BITMAP_WORDS)
			bits |= (nfs4_attrs_t)word << 32 * i;
		else if (word)
			bits |= (nfs4_attrs_t)1 << (32 * BITMAP_WORDS - 1);
	}
	return bits;
}

void nfs4_put_bitmap(struct xdr_out *out, nfs4_attrs_t bits)
{
	uint32_t words = 0;

	while (words < BITMAP_WORDS && bits >> 32 * words)
		words++;
	xdr_put_u32(out, words);
	for (uint32_t i = 0; i < words; i++)
		xdr_put_u32(out, (uint32_t)(bits >> 32 * i));
}

int nfs4_describe(struct compound *c, const struct nfs4_fh *file, struct nfs4_subject *subject)
{
	const struct nfs_object *object = &file->object;
	int err = 0;

	if (nfs4_is_pseudo(file)) {
		nfs4_pseudo_getattr(c, file, &subject->attr);
		subject->pseudo_fsid = nfs4_pseudo_fsid(file);
	} else {
		err = fs_getattr(&object->caller, object->node, &subject->attr);
	}
	if (err)
		return err;
	nfs4_handle_of(file, &subject->handle);
	subject->object = object;
	subject->mounted_on = subject->attr.stx.stx_ino;
	if (!object->node)
		subject->mounted_on = nfs4_pseudo_mounted_on(file);
	else if (unlikely(fs_form(object->node) == FS_FORM_KERNEL))
		subject->mounted_on = fs_kernel_mounted_on(object->node);
	else if (fs_info(object->node)->is_root)
		subject->mounted_on = nfs4_pseudo_fileid(object->exp->pseudo);
	else if (fs_info(object->node)->mounted_on)
		subject->mounted_on = fs_info(object->node)->mounted_on;
	return 0;
}

static bool has_acls(const struct nfs_object *object)
{
	return object->node && !object->entry->no_acl && fs_acls_supported(object->node);
}

static nfs4_attrs_t supported_on(const struct compound *c, const struct nfs4_subject *subject)
{
	return nfs4_attrs_supported(c->minor) & ~(has_acls(subject->object) ? 0 : ATTR(ACL));
}

static uint8_t *store_time(uint8_t *at, struct statx_timestamp time)
{
	return store_be32(store_be64(at, (uint64_t)time.tv_sec), time.tv_nsec);
}

/* RFC 9754, section 3: for each argument of OPEN, a bit for each value that is served. */
static void put_open_arguments(struct xdr_out *out)
{
	nfs4_put_bitmap(out, 0x0e); /* access: reading, writing and both */
	nfs4_put_bitmap(out, 0x0f); /* deny: any */
	nfs4_put_bitmap(out, 0x38 | NFS4_WANT_OPEN_XOR_DELEGATION); /* want: any, none and cancel */
	nfs4_put_bitmap(out, 0x37); /* claim: all but those of a client that has restarted */
	nfs4_put_bitmap(out, 0x0f); /* mode of creation: any */
}

/* The attributes that describe a file system, or the server. */
static void put_fs_attr(struct compound *c, const struct nfs4_subject *subject,
			const struct statvfs *stats, enum nfs4_attribute attribute)
{
	struct fs_limits limits = { INT64_MAX, 1, NAME_MAX };
	struct fs_node *node = subject->object->node;
	struct xdr_out *out = c->out;

	if (node)
		fs_limits(node, &limits);
	switch (attribute) {
	case FATTR4_SUPPORTED_ATTRS:
		return nfs4_put_bitmap(out, supported_on(c, subject));
	case FATTR4_SUPPATTR_EXCLCREAT:
		return nfs4_put_bitmap(out, supported_on(c, subject) & NFS4_ATTRS_EXCLUSIVE);
	case FATTR4_ACLSUPPORT:
		return xdr_put_u32(out, has_acls(subject->object) ? ACL_SUPPORT_ALLOW_AND_DENY : 0);
	case FATTR4_XATTR_SUPPORT:
		return xdr_put_bool(out, node && fs_xattrs_supported(node));
	case FATTR4_OPEN_ARGUMENTS:
		return put_open_arguments(out);
	case FATTR4_FH_EXPIRE_TYPE:
		return xdr_put_u32(out, FH_PERSISTENT);
	case FATTR4_LEASE_TIME:
		return xdr_put_u32(out, nfs_settings.lease_s);
	case FATTR4_CHANGE_ATTR_TYPE:
		return xdr_put_u32(out, CHANGE_TYPE_UNDEFINED);
	case FATTR4_FILES_AVAIL:
		return xdr_put_u64(out, stats->f_favail);
	case FATTR4_FILES_FREE:
		return xdr_put_u64(out, stats->f_ffree);
	case FATTR4_FILES_TOTAL:
		return xdr_put_u64(out, stats->f_files);
	case FATTR4_SPACE_AVAIL:
		return xdr_put_u64(out, stats->f_bavail * stats->f_frsize);
	case FATTR4_SPACE_FREE:
		return xdr_put_u64(out, stats->f_bfree * stats->f_frsize);
	case FATTR4_SPACE_TOTAL:
		return xdr_put_u64(out, stats->f_blocks * stats->f_frsize);
	case FATTR4_CLONE_BLKSIZE:
		return xdr_put_u32(out, (uint32_t)stats->f_frsize);
	case FATTR4_MAXFILESIZE:
		return xdr_put_u64(out, limits.max_size);
	case FATTR4_MAXLINK:
		return xdr_put_u32(out, limits.max_links);
	case FATTR4_MAXNAME:
		return xdr_put_u32(out, limits.max_name);
	case FATTR4_MAXREAD:
	case FATTR4_MAXWRITE:
		return xdr_put_u64(out, c->req->xprt->ops->max_payload);
	case FATTR4_TIME_DELTA:
		xdr_put_u64(out, 0);
		return xdr_put_u32(out, 1); /* nanosecond */
	case FATTR4_NAMED_ATTR:
	case FATTR4_UNIQUE_HANDLES:
	case FATTR4_CASE_INSENSITIVE:
		return xdr_put_bool(out, false);
	default: /* links, symbolic links, settable times and the like */
		return xdr_put_bool(out, true);
	}
}

/* Encodes those of ATTRS_FROM_STATX that are in @bits. Most replies have little else. */
static void put_statx_attrs(struct xdr_out *out, const struct nfs4_subject *subject, uint64_t bits)
{
	const struct statx *stx = &subject->attr.stx;
	const struct fs_node *node = subject->object->node;
	uint8_t *at = bits ? xdr_claim(out, MAX_STATX_ATTRS_SIZE) : NULL;

	if (!at)
		return;
	if (bits & ATTR(TYPE))
		at = store_be32(at, nfs_type_from_mode(stx->stx_mode));
	if (bits & ATTR(CHANGE))
		at = store_be64(at, subject->attr.change);
	if (bits & ATTR(SIZE))
		at = store_be64(at, stx->stx_size);
	if (bits & ATTR(FSID)) {
		struct fs_fsid4 fsid = node ? fs_fsid4(node) : subject->pseudo_fsid;

		at = store_be64(store_be64(at, fsid.major), fsid.minor);
	}
	if (bits & ATTR(RDATTR_ERROR))
		at = store_be32(at, NFS_OK);
	if (bits & ATTR(FILEID))
		at = store_be64(at, stx->stx_ino);
	if (bits & ATTR(MODE))
		at = store_be32(at, stx->stx_mode & ALLPERMS);
	if (bits & ATTR(NUMLINKS))
		at = store_be32(at, stx->stx_nlink);
	if (bits & ATTR(RAWDEV))
		at = store_be32(store_be32(at, stx->stx_rdev_major), stx->stx_rdev_minor);
	if (bits & ATTR(SPACE_USED))
		at = store_be64(at, stx->stx_blocks * S_BLKSIZE);
	if (bits & ATTR(TIME_ACCESS))
		at = store_time(at, stx->stx_atime);
	if (bits & ATTR(TIME_CREATE))
		at = store_time(at, stx->stx_btime);
	if (bits & ATTR(TIME_METADATA))
		at = store_time(at, stx->stx_ctime);
	if (bits & ATTR(TIME_MODIFY))
		at = store_time(at, stx->stx_mtime);
	if (bits & ATTR(MOUNTED_ON_FILEID))
		at = store_be64(at, subject->mounted_on);
	out->len = (size_t)(at - out->base);
}

static nfs4_status_t put_other_attr(struct compound *c, const struct nfs4_subject *subject,
				    const struct statvfs *stats, enum nfs4_attribute attribute)
{
	switch (attribute) {
	case FATTR4_OWNER:
		return nfs4_put_owner(c, IDMAP_USER, subject->attr.stx.stx_uid);
	case FATTR4_OWNER_GROUP:
		return nfs4_put_owner(c, IDMAP_GROUP, subject->attr.stx.stx_gid);
	case FATTR4_ACL:
		return nfs4_put_acl(c, subject->object);
	case FATTR4_FS_LOCATIONS:
		return nfs4_put_locations(c, subject->object);
	case FATTR4_FILEHANDLE:
		xdr_put_opaque(c->out, fs_handle_bytes(&subject->handle));
		return NFS_OK;
	default:
		put_fs_attr(c, subject, stats, attribute);
		return NFS_OK;
	}
}

static unsigned int lowest_bit(nfs4_attrs_t bits)
{
	return (uint64_t)bits ? __builtin_ctzll((uint64_t)bits) : 64 + __builtin_ctzll(bits >> 64);
}

static nfs4_status_t put_values(struct compound *c, const struct nfs4_subject *subject,
				nfs4_attrs_t bits)
{
	const struct nfs_object *object = subject->object;
	nfs4_status_t status = NFS_OK;
	uint64_t from_statx = (uint64_t)(bits & ATTRS_FROM_STATX);
	struct statvfs stats = { 0 };

	if (bits & ATTRS_FROM_STATVFS && object->node)
		status = nfs4_status(fs_statvfs(&object->caller, object->node, &stats));
	/* Attributes go by number, so runs of those from statx() lie between the others. */
	for (nfs4_attrs_t others = bits & ~ATTRS_FROM_STATX; others && !status;
	     others &= others - 1) {
		enum nfs4_attribute next = lowest_bit(others);
		uint64_t before_next = (uint64_t)(((nfs4_attrs_t)1 << next) - 1);

		put_statx_attrs(c->out, subject, from_statx & before_next);
		from_statx &= ~before_next;
		status = put_other_attr(c, subject, &stats, next);
	}
	put_statx_attrs(c->out, subject, from_statx);
	return status;
}

nfs4_status_t nfs4_put_attrs(struct compound *c, const struct nfs4_subject *subject,
			     nfs4_attrs_t wanted)
{
	nfs4_attrs_t bits = wanted & (wanted & ATTR(ACL) ? supported_on(c, subject)
							 : nfs4_attrs_supported(c->minor));
	bool absent = !subject->object->node && subject->object->entry;
	size_t start = c->out->len;

	if (absent)
		bits &= NFS4_ATTRS_OF_ABSENT;
	if (!(subject->attr.stx.stx_mask & STATX_BTIME))
		bits &= ~ATTR(TIME_CREATE);

	/* Sizes vary too much to reserve, so the buffer grows when it proves too small. */
	for (;;) {
		size_t len_at, capacity = c->out->capacity;
		nfs4_status_t status;

		nfs4_put_bitmap(c->out, bits);
		len_at = xdr_put_placeholder(c->out);
		status = absent ? nfs4_put_absent_values(c, subject, bits)
				: put_values(c, subject, bits);
		xdr_patch_u32(c->out, len_at, (uint32_t)(c->out->len - len_at - XDR_UNIT));
		if (status || !c->out->overflow || !rpc_reply_can_grow(c->req))
			return status;
		xdr_truncate(c->out, start);
		status = nfs4_status(rpc_reply_reserve(c->req, 2 * capacity - start));
		if (status)
			return status;
	}
}
