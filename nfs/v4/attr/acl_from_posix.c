/*
 * From a POSIX ACL to the NFSv4 ACL that means the same.
 *
 * POSIX stops at the first class that matches: owner, named user, groups, others. NFSv4 goes on,
 * so each class is also denied whatever a later one would allow. A member of several groups gets
 * what any allows, so all the groups' allow entries come before their deny entries.
 */
#include <acl/libacl.h>

#include "nfs/fs/xattr.h"
#include "nfs/v4/attr/attr.h"

struct showing {
	struct compound *c;
	acl_t acl;
	bool is_dir;
	uint32_t flags;
	uint32_t limit; /* the mask entry's */
	uint32_t count;
	nfs4_status_t status;
};

const char *ace_special_name(acl_tag_t tag)
{
	return tag == ACL_USER_OBJ    ? "OWNER@"
	       : tag == ACL_GROUP_OBJ ? "GROUP@"
	       : tag == ACL_OTHER     ? "EVERYONE@"
				      : NULL;
}

/* Walks the entries whose tag is among @tags, which are bits. Start with a NULL *@entry. */
static bool next_entry(acl_t acl, acl_tag_t tags, acl_entry_t *entry, acl_tag_t *tag)
{
	while (acl_get_entry(acl, *entry ? ACL_NEXT_ENTRY : ACL_FIRST_ENTRY, entry) == 1) {
		if (acl_get_tag_type(*entry, tag) == 0 && *tag & tags)
			return true;
	}
	return false;
}

static uint32_t mask_of(const struct showing *showing, acl_entry_t entry, acl_tag_t tag)
{
	acl_permset_t perms;
	uint32_t mask;

	acl_get_permset(entry, &perms);
	mask = (acl_get_perm(perms, ACL_READ) ? ACE_READ_DATA : 0) |
	       (acl_get_perm(perms, ACL_WRITE) ? ace_write_mask(showing->is_dir) : 0) |
	       (acl_get_perm(perms, ACL_EXECUTE) ? ACE_EXECUTE : 0);
	return tag & (ACL_USER | ACL_GROUP_OBJ | ACL_GROUP) ? mask & showing->limit : mask;
}

/* What any entry with one of @tags allows, or @if_none. */
static uint32_t union_of(const struct showing *showing, acl_tag_t tags, uint32_t if_none)
{
	acl_entry_t entry = NULL;
	uint32_t mask = 0;
	acl_tag_t tag;

	while (next_entry(showing->acl, tags, &entry, &tag)) {
		mask |= mask_of(showing, entry, tag);
		if_none = 0;
	}
	return mask | if_none;
}

static void put_ace(struct showing *showing, acl_entry_t entry, acl_tag_t tag, enum ace_type type,
		    uint32_t mask)
{
	struct xdr_out *out = showing->c->out;
	id_t *id;

	if (showing->status || !mask)
		return;
	showing->count++;
	xdr_put_u32(out, type);
	xdr_put_u32(out, showing->flags | (tag == ACL_GROUP ? ACE_IS_GROUP : 0));
	xdr_put_u32(out, mask);
	if (ace_special_name(tag)) {
		xdr_put_string(out, ace_special_name(tag));
		return;
	}
	id = acl_get_qualifier(entry);
	showing->status =
		id ? nfs4_put_owner(showing->c, tag == ACL_GROUP ? IDMAP_GROUP : IDMAP_USER, *id)
		   : NFSERR_DELAY;
	acl_free(id);
}

/* For each entry with one of @tags: denies what it lacks of @later, and can allow the rest. */
static void put_class(struct showing *showing, acl_tag_t tags, uint32_t later, bool allow)
{
	acl_entry_t entry = NULL;
	acl_tag_t tag;

	while (next_entry(showing->acl, tags, &entry, &tag)) {
		uint32_t mask = mask_of(showing, entry, tag);

		put_ace(showing, entry, tag, ACE_DENY, later & ~mask);
		if (allow)
			put_ace(showing, entry, tag, ACE_ALLOW,
				mask | ACE_ANYONE_MAY | (tag == ACL_USER_OBJ ? ACE_OWNER_MAY : 0));
	}
}

static void put_posix_acl(struct showing *showing, const struct nfs_object *object, acl_type_t type)
{
	const acl_tag_t groups = ACL_GROUP_OBJ | ACL_GROUP;

	showing->status =
		nfs4_status(fs_acl_get(&object->caller, object->node, type, &showing->acl));
	if (showing->status)
		return;
	showing->flags = type == ACL_TYPE_DEFAULT ? ACE_INHERIT | ACE_INHERIT_ONLY : 0;
	showing->limit = union_of(showing, ACL_MASK, UINT32_MAX);
	put_class(showing, ACL_USER_OBJ, union_of(showing, ACL_USER | groups | ACL_OTHER, 0), true);
	put_class(showing, ACL_USER, union_of(showing, groups | ACL_OTHER, 0), true);
	put_class(showing, groups, 0, true);
	put_class(showing, groups, union_of(showing, ACL_OTHER, 0), false);
	put_class(showing, ACL_OTHER, 0, true);
	acl_free(showing->acl);
}

nfs4_status_t nfs4_put_acl(struct compound *c, const struct nfs_object *object)
{
	struct showing showing = { .c = c, .is_dir = fs_info(object->node)->type == S_IFDIR };
	size_t count_at = xdr_put_placeholder(c->out);

	put_posix_acl(&showing, object, ACL_TYPE_ACCESS);
	if (!showing.status && showing.is_dir)
		put_posix_acl(&showing, object, ACL_TYPE_DEFAULT);
	xdr_patch_u32(c->out, count_at, showing.count);
	return showing.status;
}
