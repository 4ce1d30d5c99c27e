/* The operations that set, save and report the current file handle. */
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/pseudo.h"
#include "nfs/v4/referral.h"
#include "nfs/v4/wrongsec.h"
#include "rpc/gss/gss.h"

enum secinfo_style {
	SECINFO_STYLE_CURRENT = 0,
	SECINFO_STYLE_PARENT = 1,
};

nfs4_status_t nfs4_need_directory(const struct nfs4_fh *file)
{
	mode_t type = nfs4_type_of(file);

	if (type == S_IFDIR)
		return NFS_OK;
	return type == S_IFLNK ? NFS4ERR_SYMLINK : NFSERR_NOTDIR;
}

nfs4_status_t nfs4_need_regular(const struct compound *c, const struct nfs4_fh *file)
{
	switch (nfs4_type_of(file)) {
	case S_IFREG:
		return NFS_OK;
	case S_IFDIR:
		return NFSERR_ISDIR;
	case S_IFLNK:
		return nfs4_since_4_1(c, NFS4ERR_SYMLINK, NFSERR_INVAL);
	default:
		return nfs4_since_4_1(c, NFS4ERR_WRONG_TYPE, NFSERR_INVAL);
	}
}

/* Names are bytes, as they are to the file system: they need not be UTF-8. */
nfs4_status_t nfs4_get_name(struct compound *c, struct fs_name *name)
{
	struct slice bytes = xdr_get_opaque(c->in, RPC_MAX_MESSAGE);
	int err = fs_name_make(name, bytes);

	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (err == -EINVAL ? bytes.len > 0 : !err && fs_name_is_dots(name->text))
		return NFS4ERR_BADNAME;
	return nfs4_status(err);
}

void nfs4_handle_of(const struct nfs4_fh *file, struct fs_handle *handle)
{
	if (nfs4_is_pseudo(file))
		nfs4_pseudo_handle(file, handle);
	else
		*handle = fs_client_handle(file->object.node);
}

int nfs4_fh_classify(struct nfs4_fh *file, int err)
{
	if (err == -EMOVED && file->object.entry && file->object.entry->refer) {
		file->kind = NFS4_FH_ABSENT;
		file->pseudo = file->object.exp->pseudo;
		return 0;
	}
	if (err)
		file->kind = err == -EWRONGSEC ? NFS4_FH_WRONGSEC : NFS4_FH_UNSET;
	else
		file->kind = NFS4_FH_REAL;
	return err;
}

static nfs4_status_t move_to(struct compound *c, const struct nfs4_fh *file, int err)
{
	if (err == -EWRONGSEC && nfs4_wrongsec_can_wait(c))
		err = 0;
	if (!err)
		nfs4_set_current(c, file);
	return nfs4_status(err);
}

nfs4_status_t nfs4_put_handle(struct compound *c, struct slice handle)
{
	struct nfs4_fh file = { .wrongsec_handle = handle };
	enum nfs_rules rules = NFS_RULE_REFERRALS | NFS_RULE_COMPOUND;

	if (handle.len > 1 && handle.data[1] == FS_HANDLE_PSEUDO)
		return move_to(c, &file, nfs4_pseudo_resolve(c, handle, &file));
	if (unlikely(fs_handle_is_kernels(handle))) {
		int err = nfs4_pseudo_resolve_kernels(c, handle, &file);

		if (err != -ENOENT)
			return move_to(c, &file, err);
	}
	if (nfs4_machine_release_follows(c))
		rules |= NFS_RULE_FLAVOR_EXCUSED;
	return move_to(
		c, &file,
		nfs4_fh_classify(&file, nfs_resolve_with(c->req, handle, rules, &file.object)));
}

nfs4_status_t nfs4_putfh(struct compound *c)
{
	struct slice handle = xdr_get_opaque(c->in, NFS4_HANDLE_MAX);

	return c->in->bad ? NFS4ERR_BADXDR : nfs4_put_handle(c, handle);
}

nfs4_status_t nfs4_putrootfh(struct compound *c)
{
	struct nfs4_fh file;

	return move_to(c, &file, nfs4_pseudo_root(c, &file));
}

nfs4_status_t nfs4_getfh(struct compound *c)
{
	struct fs_handle handle;

	nfs4_handle_of(&c->current, &handle);
	xdr_put_opaque(c->out, fs_handle_bytes(&handle));
	return NFS_OK;
}

static void copy_file(struct nfs4_fh *to, const struct nfs4_fh *from)
{
	nfs4_fh_clear(to);
	*to = *from;
	if (to->object.node)
		fs_node_get(to->object.node);
}

nfs4_status_t nfs4_savefh(struct compound *c)
{
	copy_file(&c->saved, &c->current);
	return NFS_OK;
}

nfs4_status_t nfs4_restorefh(struct compound *c)
{
	bool wrongsec = nfs4_is_wrongsec(&c->saved);

	if (!wrongsec && !nfs4_is_set(&c->saved))
		return nfs4_since_4_1(c, NFS4ERR_NOFILEHANDLE, NFS4ERR_RESTOREFH);
	if (wrongsec && !nfs4_wrongsec_can_wait(c))
		return NFS4ERR_WRONGSEC;
	copy_file(&c->current, &c->saved);
	return NFS_OK;
}

int nfs4_find_child(struct compound *c, const struct nfs4_fh *dir, const char *name,
		    struct nfs4_fh *child)
{
	struct fs_attr attr;
	int err;

	*child = (struct nfs4_fh){ 0 };
	if (unlikely(nfs4_is_wrongsec(dir)))
		return nfs4_look_past_wrongsec(c, dir, name, child);
	if (nfs4_is_pseudo(dir))
		return nfs4_pseudo_lookup(c, dir->pseudo, name, child);
	err = nfs_lookup(c->req, &dir->object, name, NFS_CROSS_ALL, &child->object, &attr);
	err = nfs4_fh_classify(child, err);
	return unlikely(child->object.covered_by) ? nfs4_pseudo_pass_through(c, child, err) : err;
}

int nfs4_find_parent(struct compound *c, const struct nfs4_fh *dir, struct nfs4_fh *parent)
{
	*parent = (struct nfs4_fh){ 0 };
	if (nfs4_is_wrongsec(dir))
		return nfs4_look_past_wrongsec(c, dir, NULL, parent);
	if (nfs4_is_pseudo(dir))
		return nfs4_pseudo_parent(c, dir->pseudo, parent);
	if (fs_info(dir->object.node)->is_root)
		return nfs4_pseudo_parent(c, dir->object.exp->pseudo, parent);
	return nfs4_find_child(c, dir, "..", parent);
}

/* Not even the type of a file is told to a caller of the wrong flavor. */
static nfs4_status_t need_searchable(const struct compound *c)
{
	return nfs4_is_wrongsec(&c->current) ? NFS_OK : nfs4_need_directory(&c->current);
}

static nfs4_status_t get_child_name(struct compound *c, struct fs_name *name)
{
	nfs4_status_t status = nfs4_get_name(c, name);

	if (status == NFS4ERR_BADXDR)
		return status;
	return need_searchable(c) ?: status;
}

nfs4_status_t nfs4_lookup(struct compound *c)
{
	struct nfs4_fh child;
	struct fs_name name;

	return get_child_name(c, &name)
		       ?: move_to(c, &child, nfs4_find_child(c, &c->current, name.text, &child));
}

nfs4_status_t nfs4_lookupp(struct compound *c)
{
	struct nfs4_fh parent;

	return need_searchable(c) ?: move_to(c, &parent, nfs4_find_parent(c, &c->current, &parent));
}

static void put_flavor(struct xdr_out *out, uint32_t flavor)
{
	static const char kerberos_oid[] = "\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";

	xdr_put_u32(out, rpc_is_kerberos(flavor) ? RPC_AUTH_GSS : flavor);
	if (!rpc_is_kerberos(flavor))
		return;
	xdr_put_string(out, kerberos_oid);
	xdr_put_u32(out, 0);			      /* the default quality of protection */
	xdr_put_u32(out, flavor - RPC_AUTH_KRB5 + 1); /* the service */
}

/* @err is from finding @file, which this clears. A wrong flavor is the reason for asking. */
static nfs4_status_t put_flavors(struct compound *c, struct nfs4_fh *file, int err)
{
	static const struct export_entry pseudo = {
		.flavors = { { .flavor = RPC_AUTH_SYS },
			     { .flavor = RPC_AUTH_KRB5P },
			     { .flavor = RPC_AUTH_KRB5I },
			     { .flavor = RPC_AUTH_KRB5 },
			     { .flavor = RPC_AUTH_NONE } },
		.nflavors = 5,
	};
	const struct export_entry *entry = file->object.entry ?: &pseudo;
	size_t count_at = xdr_put_placeholder(c->out);
	uint32_t count = 0;

	if (err && err != -EWRONGSEC)
		return nfs4_status(err);
	for (unsigned int i = 0; i < entry->nflavors; i++) {
		if (!rpc_is_kerberos(entry->flavors[i].flavor) || rpcsec_is_started()) {
			put_flavor(c->out, entry->flavors[i].flavor);
			count++;
		}
	}
	xdr_patch_u32(c->out, count_at, count);
	nfs4_fh_clear(file);

	/* RFC 8881, 2.6.3.1.1.8: it consumes the current file handle. */
	if (c->minor > 0)
		nfs4_fh_clear(&c->current);
	return NFS_OK;
}

nfs4_status_t nfs4_secinfo(struct compound *c)
{
	struct nfs4_fh child;
	struct fs_name name;
	nfs4_status_t status = get_child_name(c, &name);

	if (status)
		return status == NFS4ERR_SYMLINK ? NFSERR_NOTDIR : status;
	return put_flavors(c, &child, nfs4_find_child(c, &c->current, name.text, &child));
}

nfs4_status_t nfs4_secinfo_no_name(struct compound *c)
{
	enum secinfo_style style = xdr_get_bounded(c->in, SECINFO_STYLE_PARENT);
	struct nfs4_fh parent;

	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (c->current.kind == NFS4_FH_UNSET)
		return NFS4ERR_NOFILEHANDLE;
	if (nfs4_is_absent(&c->current))
		return NFS4ERR_MOVED;
	if (style == SECINFO_STYLE_CURRENT)
		return put_flavors(c, &c->current, 0);
	return need_searchable(c)
		       ?: put_flavors(c, &parent, nfs4_find_parent(c, &c->current, &parent));
}
