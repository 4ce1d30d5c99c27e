/* The operations that change directories, but for OPEN. */
#include <sys/sysmacros.h>

#include "nfs/v4/attr/attr.h"
#include "nfs/v4/ops/ops.h"

nfs4_status_t nfs4_change_begin(struct nfs4_change *change, const struct nfs4_fh *file)
{
	const struct nfs_object *object = &file->object;

	if (nfs4_is_pseudo(file))
		return NFSERR_ROFS;
	change->object = object;
	return nfs4_status(fs_read_before(&object->caller, object->node, &change->before));
}

nfs4_status_t nfs4_change_none(struct nfs4_change *change, const struct nfs4_fh *dir)
{
	const struct nfs_object *object = &dir->object;

	change->object = NULL;
	if (nfs4_is_pseudo(dir))
		return NFS_OK;
	return nfs4_status(fs_getattr(&object->caller, object->node, &change->before.attr));
}

void nfs4_put_change(struct xdr_out *out, const struct nfs4_change *change)
{
	uint64_t before = change->before.attr.change;
	struct fs_attr after;
	bool atomic = false;

	if (!change->object)
		after.change = before;
	else if (fs_getattr(&change->object->caller, change->object->node, &after))
		after.change = before + 1;
	else
		atomic = fs_changed_alone(&change->before);
	xdr_put_bool(out, atomic);
	xdr_put_u64(out, before);
	xdr_put_u64(out, after.change);
}

/* The checks that come before any change to a name in @dir. @name_status is nfs4_get_name()'s. */
static nfs4_status_t begin_dir_change(const struct compound *c, const struct nfs4_fh *dir,
				      nfs4_status_t name_status, struct nfs4_change *change)
{
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (nfs4_type_of(dir) != S_IFDIR)
		return NFSERR_NOTDIR;
	return name_status ?: nfs4_change_begin(change, dir);
}

static void get_create_type(struct xdr_in *in, struct fs_create *how)
{
	*how = (struct fs_create){ .type = nfs_type_to_mode(xdr_get_u32(in)) };
	if (how->type == S_IFLNK) {
		how->link_text = xdr_get_opaque(in, RPC_MAX_MESSAGE);
	} else if (how->type == S_IFBLK || how->type == S_IFCHR) {
		uint32_t major = xdr_get_u32(in);

		how->device = makedev(major, xdr_get_u32(in));
	}
}

nfs4_status_t nfs4_create(struct compound *c)
{
	struct nfs4_change change;
	struct nfs4_fattr fattr;
	struct nfs4_sattr sattr;
	struct nfs4_fh child;
	struct fs_create how;
	struct fs_name name;
	nfs4_status_t status;

	get_create_type(c->in, &how);
	status = nfs4_get_name(c, &name);
	nfs4_get_fattr(c->in, &fattr);
	status = begin_dir_change(c, &c->current, status, &change);
	if (status)
		return status;
	if (!how.type || how.type == S_IFREG)
		return NFSERR_BADTYPE;

	status = nfs4_sattr_init(c, &fattr, how.type, &sattr)
			 ?: nfs4_status(nfs4_create_object(c, name.text, &how, &sattr, &child));
	nfs4_sattr_fini(&sattr);
	if (status)
		return status;
	nfs4_put_change(c->out, &change);
	nfs4_put_bitmap(c->out, fattr.bits & ~ATTR(SIZE));
	nfs4_set_current(c, &child);
	return NFS_OK;
}

nfs4_status_t nfs4_remove(struct compound *c)
{
	const struct nfs_object *dir = &c->current.object;
	struct nfs4_change change;
	struct fs_name name;
	nfs4_status_t status = begin_dir_change(c, &c->current, nfs4_get_name(c, &name), &change);

	if (!status)
		status = nfs4_status(fs_remove(&dir->caller, dir->node, name.text, FS_REMOVE_ANY));
	if (!status)
		nfs4_put_change(c->out, &change);
	return status;
}

nfs4_status_t nfs4_rename(struct compound *c)
{
	const struct nfs_object *from_dir = &c->saved.object, *to_dir = &c->current.object;
	struct nfs4_change from_change, to_change;
	struct fs_name from, to;
	nfs4_status_t from_status = nfs4_get_name(c, &from), to_status = nfs4_get_name(c, &to);
	nfs4_status_t status = begin_dir_change(c, &c->saved, from_status, &from_change)
				       ?: begin_dir_change(c, &c->current, to_status, &to_change);
	int err;

	if (status)
		return status;
	err = fs_rename(&to_dir->caller, from_dir->node, from.text, to_dir->node, to.text);
	if (err)
		return nfs4_status(err);
	nfs4_put_change(c->out, &from_change);
	nfs4_put_change(c->out, &to_change);
	return NFS_OK;
}

nfs4_status_t nfs4_link(struct compound *c)
{
	const struct nfs_object *file = &c->saved.object, *dir = &c->current.object;
	struct nfs4_change change;
	struct fs_name name;
	nfs4_status_t status = begin_dir_change(c, &c->current, nfs4_get_name(c, &name), &change);

	if (!status)
		status = nfs4_status(
			file->node ? fs_link(&dir->caller, file->node, dir->node, name.text)
				   : -EISDIR);
	if (!status)
		nfs4_put_change(c->out, &change);
	return status;
}
