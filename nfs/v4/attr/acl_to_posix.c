/*
 * From an NFSv4 ACL to a POSIX ACL that never grants more.
 *
 * Each POSIX entry stands for the users whom it would match. Their access is found by walking the
 * NFSv4 list, counting an allow entry only if it surely applies to them, and a deny entry if it
 * might. What POSIX cannot allow without allowing more is left out. A list is refused only if
 * POSIX cannot deny all that it denies, or if it asks for auditing.
 */
#include <acl/libacl.h>
#include <stdlib.h>

#include "nfs/v4/attr/attr.h"
#include "rpc/util/log.h"

enum {
	MAX_ACES = 2048
};

struct who {
	acl_tag_t tag;
	uint32_t id; /* for ACL_USER and ACL_GROUP */
};

struct ace {
	enum ace_type type;
	uint32_t mask;
	struct who who;
	bool effective, inheritable;
};

/* One ACL on its way from a client to the disk. */
struct conversion {
	struct compound *c;
	bool is_dir;
	uid_t owner; /* of the object itself, and so of no account for inheritable entries */
	const char *left_out; /* the last thing that was allowed, and will not be; or NULL */
};

/* The entries that make one POSIX ACL: the effective ones, or the inheritable ones. */
struct ace_list {
	const struct ace *aces;
	uint32_t count;
	bool inheritable;
	struct conversion *conversion;
};

void nfs4_skip_acl(struct xdr_in *in)
{
	for (uint32_t count = xdr_get_u32(in); count > 0 && !in->bad; count--) {
		xdr_get_fixed(in, 3 * XDR_UNIT);
		xdr_get_opaque(in, NFS4_OPAQUE_MAX);
	}
}

static void log_outcome(const struct conversion *conversion, const char *outcome,
			const char *reason)
{
	const struct compound *c = conversion->c;

	log_limited(LOG_NOTICE, "%s an ACL from %s in %s: %s", outcome,
		    addr_host(&c->req->peer->addr).text, c->current.object.exp->config->path,
		    reason);
}

static nfs4_status_t refuse(const struct conversion *conversion, nfs4_status_t status,
			    const char *reason)
{
	log_outcome(conversion, "refused", reason);
	return status;
}

static nfs4_status_t parse_who(struct compound *c, struct slice text, bool is_group,
			       struct who *who)
{
	static const acl_tag_t specials[] = { ACL_USER_OBJ, ACL_GROUP_OBJ, ACL_OTHER };

	for (size_t i = 0; i < ARRAY_SIZE(specials); i++) {
		*who = (struct who){ .tag = specials[i] };
		if (slice_equal(text, slice_from_string(ace_special_name(who->tag))))
			return NFS_OK;
	}
	who->tag = is_group ? ACL_GROUP : ACL_USER;
	return nfs4_parse_owner(c, is_group ? IDMAP_GROUP : IDMAP_USER, text, &who->id);
}

static nfs4_status_t get_ace(struct conversion *conversion, struct xdr_in *in, struct ace *ace)
{
	uint32_t type = xdr_get_u32(in), flags = xdr_get_u32(in), inherit = flags & ACE_INHERIT;

	*ace = (struct ace){
		.type = type,
		.mask = xdr_get_u32(in),
		.effective = !(flags & ACE_INHERIT_ONLY),
		.inheritable = inherit != 0,
	};
	if (inherit && !conversion->is_dir)
		return refuse(conversion, NFSERR_INVAL, "only a directory has inheritable entries");
	if (!inherit && !ace->effective)
		return refuse(conversion, NFSERR_INVAL,
			      "an inherit-only entry is inherited by nothing");
	if (type > ACE_DENY || flags & ~ACE_KNOWN_FLAGS)
		return refuse(conversion, NFS4ERR_ATTRNOTSUPP,
			      "POSIX has no audit or alarm entries");

	/* A default ACL goes to files and directories alike, and to every generation. */
	if (type == ACE_ALLOW && inherit && (inherit != ACE_INHERIT || flags & ACE_NO_PROPAGATE)) {
		ace->inheritable = false;
		conversion->left_out = "an allow entry is inherited only if it is for both files "
				       "and directories, at every depth";
	}
	return parse_who(conversion->c, xdr_get_opaque(in, NFS4_OPAQUE_MAX), flags & ACE_IS_GROUP,
			 &ace->who);
}

static bool in_list(const struct ace_list *list, const struct ace *ace)
{
	return list->inheritable ? ace->inheritable : ace->effective;
}

static bool same_who(struct who a, struct who b)
{
	return a.tag == b.tag && a.id == b.id;
}

/* The index of the first entry for @who, or the count. */
static uint32_t first_for(const struct ace_list *list, struct who who)
{
	uint32_t i = 0;

	while (i < list->count &&
	       !(in_list(list, &list->aces[i]) && same_who(list->aces[i].who, who)))
		i++;
	return i;
}

enum bearing {
	DOES_NOT_APPLY,
	MIGHT_APPLY,
	APPLIES,
};

static enum bearing bearing_on(const struct ace_list *list, const struct ace *ace, struct who who)
{
	if (ace->who.tag == ACL_OTHER || same_who(ace->who, who))
		return APPLIES;
	/* Anyone but "others" may be in any group. */
	if (ace->who.tag == ACL_GROUP || ace->who.tag == ACL_GROUP_OBJ)
		return who.tag == ACL_OTHER ? DOES_NOT_APPLY : MIGHT_APPLY;
	if (ace->who.tag != ACL_USER || who.tag != ACL_USER_OBJ)
		return DOES_NOT_APPLY;
	if (list->inheritable)
		return MIGHT_APPLY;
	return ace->who.id == list->conversion->owner ? APPLIES : DOES_NOT_APPLY;
}

struct rights {
	uint32_t allowed, denied;
};

/* Counts the allow entries that apply, and the deny entries that have at least this bearing. */
static struct rights walk(const struct ace_list *list, struct who who, enum bearing denials)
{
	struct rights rights = { 0 };

	for (const struct ace *ace = list->aces; ace < list->aces + list->count; ace++) {
		enum bearing bearing =
			in_list(list, ace) ? bearing_on(list, ace, who) : DOES_NOT_APPLY;

		if (ace->type == ACE_ALLOW && bearing == APPLIES)
			rights.allowed |= ace->mask & ~rights.denied;
		else if (ace->type == ACE_DENY && bearing >= denials)
			rights.denied |= ace->mask & ~rights.allowed;
	}
	return rights;
}

/* Finds which of reading, writing and executing @who is sure to be allowed. */
static nfs4_status_t evaluate(const struct ace_list *list, struct who who, uint32_t *allowed)
{
	struct conversion *conversion = list->conversion;
	uint32_t unstoppable =
		ACE_ANYONE_MAY | ACE_DELETE | (who.tag == ACL_USER_OBJ ? ACE_OWNER_MAY : 0);
	uint32_t write = ace_write_mask(conversion->is_dir);
	uint32_t storable = ACE_READ_DATA | write | ACE_EXECUTE;
	struct rights sure = walk(list, who, MIGHT_APPLY);

	*allowed = sure.allowed & storable;
	if (sure.denied & unstoppable)
		return refuse(conversion, NFS4ERR_ATTRNOTSUPP,
			      "POSIX cannot deny d, t, c or y to anyone, nor T or C to the owner");
	if (walk(list, who, APPLIES).allowed & storable & ~*allowed)
		conversion->left_out =
			"what a group is denied is also denied to those who are allowed it later";
	if (*allowed & write && (*allowed & write) != write) {
		*allowed &= ~write;
		conversion->left_out = "writing needs all of w, a and, on a directory, D";
	}
	return NFS_OK;
}

struct draft {
	acl_t *acl;
	uint32_t group_class, others; /* what its entries allow */
};

static nfs4_status_t put_entry(struct draft *draft, struct who who, uint32_t allowed)
{
	acl_permset_t perms;
	acl_entry_t entry;

	if (acl_create_entry(draft->acl, &entry))
		return NFSERR_DELAY;
	acl_set_tag_type(entry, who.tag);
	if (who.tag == ACL_USER || who.tag == ACL_GROUP)
		acl_set_qualifier(entry, &who.id);
	acl_get_permset(entry, &perms);
	acl_add_perm(perms, (allowed & ACE_READ_DATA ? ACL_READ : 0) |
				    (allowed & ACE_WRITE_DATA ? ACL_WRITE : 0) |
				    (allowed & ACE_EXECUTE ? ACL_EXECUTE : 0));
	return NFS_OK;
}

static nfs4_status_t add_entry(struct draft *draft, const struct ace_list *list, struct who who)
{
	uint32_t allowed;
	nfs4_status_t status = evaluate(list, who, &allowed);

	if (who.tag == ACL_OTHER)
		draft->others = allowed;
	else if (who.tag != ACL_USER_OBJ)
		draft->group_class |= allowed;
	return status ?: put_entry(draft, who, allowed);
}

/* A default ACL needs all three classes, so one that is not mentioned keeps the directory's own. */
static nfs4_status_t add_classes(struct draft *draft, const struct ace_list *list)
{
	static const struct who classes[] = { { ACL_USER_OBJ, 0 },
					      { ACL_GROUP_OBJ, 0 },
					      { ACL_OTHER, 0 } };
	const struct ace_list effective = { list->aces, list->count, false, list->conversion };
	bool has_everyone = first_for(list, classes[2]) < list->count;
	nfs4_status_t status = NFS_OK;

	for (size_t i = 0; i < ARRAY_SIZE(classes) && !status; i++) {
		bool mentioned = has_everyone || first_for(list, classes[i]) < list->count;

		status = add_entry(draft, mentioned ? list : &effective, classes[i]);
	}
	return status;
}

static nfs4_status_t build(const struct ace_list *list, acl_t *acl)
{
	struct draft draft = { .acl = acl };
	bool any = !list->inheritable, named = false;
	nfs4_status_t status = NFS_OK;

	*acl = acl_init(0);
	if (!*acl)
		return NFSERR_DELAY;
	for (uint32_t i = 0; i < list->count && !status; i++) {
		struct who who = list->aces[i].who;

		any |= in_list(list, &list->aces[i]);
		if (!ace_special_name(who.tag) && first_for(list, who) == i) {
			named = true;
			status = add_entry(&draft, list, who);
		}
	}
	if (!status && any)
		status = add_classes(&draft, list);
	if (status || !named)
		return status;
	/* Linux ignores an ACL whose mask is empty, and would count a denied user as "other". */
	return put_entry(&draft, (struct who){ ACL_MASK, 0 }, draft.group_class ?: draft.others);
}

nfs4_status_t nfs4_get_acl(struct compound *c, struct xdr_in *in, bool is_dir, uid_t owner,
			   struct nfs4_posix_acls *acls)
{
	struct conversion conversion = { .c = c, .is_dir = is_dir, .owner = owner };
	uint32_t count = xdr_get_u32(in);
	nfs4_status_t status = NFS_OK;
	struct ace *aces;

	if (count > MAX_ACES)
		return refuse(&conversion, NFSERR_FBIG, "it has too many entries");
	aces = calloc(count + 1, sizeof(*aces));
	if (!aces)
		return NFSERR_DELAY;
	for (uint32_t i = 0; i < count && !status; i++)
		status = get_ace(&conversion, in, &aces[i]);
	if (!status)
		status =
			build(&(struct ace_list){ aces, count, false, &conversion }, &acls->access);
	if (!status && is_dir)
		status = build(&(struct ace_list){ aces, count, true, &conversion },
			       &acls->inherited);
	if (!status && conversion.left_out)
		log_outcome(&conversion, "narrowed", conversion.left_out);
	free(aces);
	return status;
}

void nfs4_posix_acls_free(struct nfs4_posix_acls *acls)
{
	if (acls->access)
		acl_free(acls->access);
	if (acls->inherited)
		acl_free(acls->inherited);
	*acls = (struct nfs4_posix_acls){ 0 };
}
