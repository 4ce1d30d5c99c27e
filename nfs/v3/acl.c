/*
 * NFS_ACL version 3, the side protocol for POSIX ACLs that Solaris and Linux share. No RFC covers
 * it; Solaris's nfs_acl.x gives its XDR.
 *
 * On the wire an ACL always has a mask. Where the file's has none the owning group's permissions
 * stand in, and such a mask is dropped again on the way in.
 */
#include <acl/libacl.h>

#include "nfs/base/settings.h"
#include "nfs/fs/xattr.h"
#include "nfs/programs.h"
#include "nfs/v3/nfs3.h"
#include "rpc/sched/reply.h"

enum {
	WANT_ACCESS = 0x1,
	WANT_ACCESS_COUNT = 0x2,
	WANT_DEFAULT = 0x4,
	WANT_DEFAULT_COUNT = 0x8,
	WANT_ALL = 0xf,

	/* An entry's type is Linux's tag, and its permissions are the mode's bits. */
	TYPE_DEFAULT = 0x1000,

	MAX_ENTRIES = 1024,
	MINIMAL_ENTRIES = 3,
	ENTRY_SIZE = 3 * XDR_UNIT,
	GETACL_FIXED_SIZE = NFS3_ATTR_SIZE + 7 * XDR_UNIT + 2 * ENTRY_SIZE,
};

static const acl_perm_t permissions[] = { ACL_READ, ACL_WRITE, ACL_EXECUTE };

static int resolve(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	int err = nfs_resolve(req, handle, object);

	if (!err && (object->entry->no_acl || !fs_acls_supported(object->node)))
		return -EOPNOTSUPP;
	return err;
}

static size_t count_entries(acl_t acl)
{
	return acl ? (size_t)acl_entries(acl) : 0;
}

static uint32_t permissions_of(acl_entry_t entry)
{
	acl_permset_t set;
	uint32_t bits = 0;

	acl_get_permset(entry, &set);
	for (size_t i = 0; i < ARRAY_SIZE(permissions); i++)
		bits |= acl_get_perm(set, permissions[i]) == 1 ? permissions[i] : 0;
	return bits;
}

static int id_of(acl_entry_t entry, acl_tag_t tag, const struct statx *stx, uint32_t *id)
{
	id_t *named;

	*id = tag == ACL_USER_OBJ ? stx->stx_uid : tag == ACL_GROUP_OBJ ? stx->stx_gid : 0;
	if (tag != ACL_USER && tag != ACL_GROUP)
		return 0;
	named = acl_get_qualifier(entry);
	if (!named)
		return -ENOMEM;
	*id = *named;
	acl_free(named);
	return 0;
}

static void put_entry(struct xdr_out *out, uint32_t type, uint32_t id, uint32_t bits)
{
	xdr_put_u32(out, type);
	xdr_put_u32(out, id);
	xdr_put_u32(out, bits);
}

/* Encodes the count of entries, and then an array that is empty unless @with_entries. */
static int put_acl(struct xdr_out *out, acl_t acl, bool with_entries, uint32_t type_flag,
		   const struct statx *stx)
{
	size_t count = count_entries(acl);
	bool lacks_mask = count == MINIMAL_ENTRIES;
	acl_entry_t entry;

	if (count > MAX_ENTRIES)
		return -EFBIG;
	xdr_put_u32(out, (uint32_t)count + lacks_mask);
	xdr_put_u32(out, with_entries ? (uint32_t)count + lacks_mask : 0);
	for (int which = ACL_FIRST_ENTRY;
	     with_entries && count && acl_get_entry(acl, which, &entry) == 1;
	     which = ACL_NEXT_ENTRY) {
		acl_tag_t tag;
		uint32_t id;

		acl_get_tag_type(entry, &tag);
		if (id_of(entry, tag, stx, &id))
			return -ENOMEM;
		put_entry(out, (uint32_t)tag | type_flag, id, permissions_of(entry));
		if (tag == ACL_GROUP_OBJ && lacks_mask)
			put_entry(out, ACL_MASK | type_flag, 0, permissions_of(entry));
	}
	return 0;
}

struct acl_pair {
	acl_t access, inherited; /* either may be NULL */
};

static void free_pair(struct acl_pair *acls)
{
	if (acls->access)
		acl_free(acls->access);
	if (acls->inherited)
		acl_free(acls->inherited);
}

static int read_pair(const struct nfs_object *object, uint32_t wanted, struct acl_pair *acls)
{
	int err = 0;

	if (wanted & (WANT_ACCESS | WANT_ACCESS_COUNT))
		err = fs_acl_get(&object->caller, object->node, ACL_TYPE_ACCESS, &acls->access);
	if (!err && wanted & (WANT_DEFAULT | WANT_DEFAULT_COUNT) &&
	    fs_info(object->node)->type == S_IFDIR)
		err = fs_acl_get(&object->caller, object->node, ACL_TYPE_DEFAULT, &acls->inherited);
	return err;
}

static int put_pair(struct rpc_req *req, const struct nfs_object *object, uint32_t wanted,
		    const struct acl_pair *acls)
{
	size_t entries = count_entries(acls->access) + count_entries(acls->inherited);
	struct xdr_out *out = &req->reply;
	struct nfs3_post post;
	int err = rpc_reply_reserve(req, GETACL_FIXED_SIZE + entries * ENTRY_SIZE)
			  ?: fs_getattr(&object->caller, object->node, &post.attr);

	if (err)
		return err;
	nfs3_observed(object, &post);
	nfs3_put_status(req, 0);
	nfs3_put_post_op(out, &post);
	xdr_put_u32(out, wanted);
	return put_acl(out, acls->access, wanted & WANT_ACCESS, 0, &post.attr.stx)
		       ?: put_acl(out, acls->inherited, wanted & WANT_DEFAULT, TYPE_DEFAULT,
				  &post.attr.stx);
}

static enum rpc_verdict acl3_getacl(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	uint32_t wanted = xdr_get_u32(&req->args);
	size_t start = req->reply.len;
	struct acl_pair acls = { 0 };
	struct nfs_object object;
	int err;

	if (req->args.bad)
		return RPC_GARBAGE;
	err = resolve(req, handle, &object);
	if (!err && wanted & ~WANT_ALL)
		err = -EINVAL;
	err = err ?: read_pair(&object, wanted, &acls) ?: put_pair(req, &object, wanted, &acls);
	free_pair(&acls);
	return err ? nfs3_fail(req, start, &object, err) : nfs3_finish(&object, 0);
}

/* Returns the entries of one ACL, still encoded. */
static struct slice get_entries(struct xdr_in *in)
{
	xdr_get_u32(in); /* the count of entries, which the array repeats */
	return xdr_get_fixed(in, xdr_get_bounded(in, MAX_ENTRIES) * ENTRY_SIZE);
}

static uint32_t tag_at(const uint8_t *wire)
{
	return load_be32(wire) & ~TYPE_DEFAULT;
}

static uint32_t permissions_at(const uint8_t *wire)
{
	return load_be32(wire + 2 * XDR_UNIT);
}

static bool has_stand_in_mask(struct slice entries)
{
	const uint8_t *mask = NULL, *group = NULL;

	if (entries.len != (MINIMAL_ENTRIES + 1) * ENTRY_SIZE)
		return false;
	for (const uint8_t *wire = entries.data; wire < entries.data + entries.len;
	     wire += ENTRY_SIZE) {
		if (tag_at(wire) == ACL_MASK)
			mask = wire;
		else if (tag_at(wire) == ACL_GROUP_OBJ)
			group = wire;
	}
	return mask && group && permissions_at(mask) == permissions_at(group);
}

static int add_entry(acl_t *acl, const uint8_t *wire)
{
	acl_tag_t tag = (acl_tag_t)tag_at(wire);
	id_t id = load_be32(wire + XDR_UNIT);
	acl_permset_t set;
	acl_entry_t entry;

	/* Solaris sets further bits in a mask. */
	if (tag != ACL_MASK && permissions_at(wire) & ~S_IRWXO)
		return -EINVAL;
	if (acl_create_entry(acl, &entry) || acl_set_tag_type(entry, tag) ||
	    ((tag == ACL_USER || tag == ACL_GROUP) && acl_set_qualifier(entry, &id)) ||
	    acl_get_permset(entry, &set))
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(permissions); i++) {
		if (permissions_at(wire) & permissions[i])
			acl_add_perm(set, permissions[i]);
	}
	return 0;
}

static int make_acl(struct slice entries, acl_t *acl)
{
	bool drop_mask = has_stand_in_mask(entries);
	int err = 0;

	*acl = acl_init((int)(entries.len / ENTRY_SIZE));
	if (!*acl)
		return -ENOMEM;
	for (const uint8_t *wire = entries.data; !err && wire < entries.data + entries.len;
	     wire += ENTRY_SIZE) {
		if (!drop_mask || tag_at(wire) != ACL_MASK)
			err = add_entry(acl, wire);
	}
	if (!err && entries.len && acl_valid(*acl))
		return -EINVAL;
	return err;
}

/* No entries at all ask for the ACL to be removed, which leaves the mode as it is. */
static int make_access_acl(const struct nfs_object *object, struct slice entries, acl_t *acl)
{
	struct fs_attr attr;
	int err;

	if (entries.len)
		return make_acl(entries, acl);
	err = fs_getattr(&object->caller, object->node, &attr);
	if (err)
		return err;
	*acl = acl_from_mode(attr.stx.stx_mode);
	return *acl ? 0 : -ENOMEM;
}

static enum rpc_verdict acl3_setacl(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	uint32_t given = xdr_get_u32(&req->args);
	struct slice access = get_entries(&req->args);
	struct slice inherited = get_entries(&req->args);
	struct acl_pair acls = { 0 };
	struct nfs_object object;
	struct nfs3_post post;
	int err;

	if (req->args.bad)
		return RPC_GARBAGE;
	err = resolve(req, handle, &object);
	if (!err && given & ~WANT_ALL)
		err = -EINVAL;
	if (!err && given & WANT_ACCESS)
		err = make_access_acl(&object, access, &acls.access);
	if (!err && given & WANT_DEFAULT) {
		if (fs_info(object.node)->type == S_IFDIR)
			err = make_acl(inherited, &acls.inherited);
		else if (inherited.len)
			err = -EINVAL;
	}
	err = err ?: fs_acl_set(&object.caller, object.node, acls.access, acls.inherited);
	free_pair(&acls);

	err = nfs3_observe(&object, err, &post);
	nfs3_put_status(req, err);
	nfs3_put_post_op(&req->reply, &post);
	return nfs3_finish(&object, err);
}

void nfs3_acl_start(void)
{
	static const struct rpc_proc procs[] = {
		{ "null", rpc_null, 0 },
		{ "getacl", acl3_getacl, 0 },
		{ "setacl", acl3_setacl, RPC_PROC_CACHED },
	};
	static struct rpc_program program = {
		.name = "acl3",
		.number = NFS_ACL_PROGRAM,
		.version = 3,
		.procs = procs,
		.nprocs = ARRAY_SIZE(procs),
		.has_status = true,
	};

	program.needs_stream = !nfs_settings.udp;
	rpc_program_add(&program);
}
