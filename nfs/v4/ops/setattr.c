/* Decoding attributes to set, and setting them. */
#include "nfs/fs/xattr.h"
#include "nfs/v4/attr/attr.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/stateid.h"

enum {
	SET_TO_CLIENT_TIME = 1
};

void nfs4_get_fattr(struct xdr_in *in, struct nfs4_fattr *fattr)
{
	fattr->bits = nfs4_get_bitmap(in);
	fattr->values = xdr_get_opaque(in, RPC_MAX_MESSAGE);
}

/* The values as they came, in the order of their bits. */
struct raw_values {
	struct xdr_in acl;
	struct slice owner, group;
	bool invalid;
};

static struct timespec get_set_time(struct xdr_in *in, struct raw_values *raw)
{
	struct timespec time = { .tv_nsec = UTIME_NOW };

	if (xdr_get_bounded(in, SET_TO_CLIENT_TIME) == SET_TO_CLIENT_TIME) {
		time.tv_sec = (time_t)xdr_get_u64(in);
		time.tv_nsec = xdr_get_u32(in);
		raw->invalid |= time.tv_nsec >= 1000000000;
	}
	return time;
}

static bool get_values(const struct nfs4_fattr *fattr, struct fs_sattr *fs, struct raw_values *raw)
{
	struct xdr_in in = xdr_in_make(fattr->values);

	if (fattr->bits & ATTR(SIZE)) {
		fs->valid |= FS_SET_SIZE;
		fs->size = xdr_get_u64(&in);
	}
	if (fattr->bits & ATTR(ACL)) {
		raw->acl = in;
		nfs4_skip_acl(&in);
	}
	if (fattr->bits & ATTR(MODE)) {
		fs->valid |= FS_SET_MODE;
		fs->mode = xdr_get_u32(&in);
	}
	if (fattr->bits & ATTR(OWNER)) {
		fs->valid |= FS_SET_UID;
		raw->owner = xdr_get_opaque(&in, NFS4_OPAQUE_MAX);
	}
	if (fattr->bits & ATTR(OWNER_GROUP)) {
		fs->valid |= FS_SET_GID;
		raw->group = xdr_get_opaque(&in, NFS4_OPAQUE_MAX);
	}
	if (fattr->bits & ATTR(TIME_ACCESS_SET)) {
		fs->valid |= FS_SET_ATIME;
		fs->atime = get_set_time(&in, raw);
	}
	if (fattr->bits & ATTR(TIME_MODIFY_SET)) {
		fs->valid |= FS_SET_MTIME;
		fs->mtime = get_set_time(&in, raw);
	}
	if (fattr->bits & ATTR(MODE_UMASK)) {
		/* RFC 8275, section 4: only for creation, and only in place of the mode. */
		raw->invalid |= fs->valid & FS_SET_MODE;
		fs->valid |= FS_SET_MODE;
		fs->mode = xdr_get_u32(&in);
		fs->umask = xdr_get_u32(&in) & ACCESSPERMS;
	}
	return !in.bad && xdr_left(&in) == 0;
}

/* Who will own the object once it has been made, or @fs has been set. */
static int find_owner(const struct compound *c, const struct fs_sattr *fs, uid_t *owner)
{
	const struct nfs_object *object = &c->current.object;
	struct fs_attr attr;
	int err;

	*owner = fs->valid & FS_SET_UID ? fs->uid : object->caller.cred.uid;
	if (fs->valid & FS_SET_UID || c->opcode != OP_SETATTR)
		return 0;
	err = fs_getattr(&object->caller, object->node, &attr);
	if (!err)
		*owner = attr.stx.stx_uid;
	return err;
}

nfs4_status_t nfs4_sattr_init(struct compound *c, const struct nfs4_fattr *fattr, mode_t type,
			      struct nfs4_sattr *sattr)
{
	const struct nfs_object *object = &c->current.object;
	struct raw_values raw = { 0 };
	nfs4_status_t status = NFS_OK;
	uid_t owner;

	*sattr = (struct nfs4_sattr){ .given = fattr->bits };
	if (fattr->bits & ~nfs4_attrs_supported(c->minor))
		return NFS4ERR_ATTRNOTSUPP;
	if (fattr->bits & ~NFS4_ATTRS_WRITABLE)
		return NFSERR_INVAL;
	if (!get_values(fattr, &sattr->fs, &raw))
		return NFS4ERR_BADXDR;
	if (raw.invalid)
		return NFSERR_INVAL;

	if (fattr->bits & ATTR(OWNER))
		status = nfs4_parse_owner(c, IDMAP_USER, raw.owner, &sattr->fs.uid);
	if (!status && fattr->bits & ATTR(OWNER_GROUP))
		status = nfs4_parse_owner(c, IDMAP_GROUP, raw.group, &sattr->fs.gid);
	if (status || !(fattr->bits & ATTR(ACL)))
		return status;
	if (!object->node || object->entry->no_acl || type == S_IFLNK ||
	    !fs_acls_supported(object->node))
		return NFS4ERR_ATTRNOTSUPP;
	return nfs4_status(find_owner(c, &sattr->fs, &owner))
		       ?: nfs4_get_acl(c, &raw.acl, type == S_IFDIR, owner, &sattr->acls);
}

void nfs4_sattr_fini(struct nfs4_sattr *sattr)
{
	nfs4_posix_acls_free(&sattr->acls);
}

static int set_acls(const struct nfs_object *object, const struct nfs4_sattr *sattr)
{
	if (!(sattr->given & ATTR(ACL)))
		return 0;
	return fs_acl_set(&object->caller, object->node, sattr->acls.access, sattr->acls.inherited);
}

int nfs4_create_object(struct compound *c, const char *name, struct fs_create *how,
		       const struct nfs4_sattr *sattr, struct nfs4_fh *child)
{
	const struct nfs_object *dir = &c->current.object;
	int err;

	how->sattr = sattr->fs;
	/* Until its ACL is set, the object is closed to all but its owner. */
	if (sattr->given & ATTR(ACL))
		how->sattr.mode &= ~(S_IRWXG | S_IRWXO);
	*child = (struct nfs4_fh){ .kind = NFS4_FH_REAL, .object = *dir };
	child->object.node = c->created ? fs_node_get(c->created) : NULL;
	if (!c->created) {
		bool created;

		err = fs_create(&dir->caller, dir->node, name, how, &child->object.node, &created);
		if (err || !created)
			return err;
		c->created = fs_node_get(child->object.node);
	}
	err = set_acls(&child->object, sattr);
	if (err)
		nfs4_fh_clear(child);
	return err;
}

static nfs4_status_t apply(struct compound *c, const struct nfs4_stateid *stateid,
			   const struct nfs4_sattr *sattr)
{
	const struct nfs_object *object = &c->current.object;
	bool opened = false;

	if (sattr->given & ATTR(MODE_UMASK))
		return NFSERR_INVAL;
	if (sattr->given & ATTR(SIZE)) {
		nfs4_status_t status =
			nfs4_check_io_stateid(c, &c->current, stateid, NFS4_SHARE_WRITE, &opened);

		if (status)
			return status;
	}
	if (!object->node)
		return NFSERR_ROFS;
	return nfs4_status(fs_setattr(&object->caller, object->node, &sattr->fs, opened)
				   ?: set_acls(object, sattr));
}

nfs4_status_t nfs4_setattr(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	struct nfs4_fattr fattr;
	struct nfs4_sattr sattr;
	nfs4_status_t status;

	nfs4_get_fattr(c->in, &fattr);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	status = nfs4_sattr_init(c, &fattr, nfs4_type_of(&c->current), &sattr)
			 ?: apply(c, &stateid, &sattr);
	nfs4_sattr_fini(&sattr);
	nfs4_put_bitmap(c->out, fattr.bits);
	return status;
}
