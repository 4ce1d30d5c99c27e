/*
 * Owners on the wire: RFC 7530, 5.9.
 *
 * Numbers are right under AUTH_SYS with no set-up, where a name from another domain would become
 * "nobody". A client that sends a name shows that it maps them, and gets names from then on. Most
 * 4.0 requests do not say which client they are from, so there it is noted by address.
 */
#include "nfs/base/settings.h"
#include "nfs/v4/attr/attr.h"
#include "nfs/v4/state/client.h"

enum {
	MAX_ADDRESSES = 65536,
	MAX_DIGITS = 10,
};

/* The address of an NFSv4.0 client that uses names. */
struct name_user {
	struct table_node node;
	union net_addr addr;
};

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct table name_users;
static atomic_bool any_name_user;

static void forget(struct table_node *node)
{
	table_remove(&name_users, node);
	free(container_of(node, struct name_user, node));
}

void nfs4_forget_use_of_names(const union net_addr *addr)
{
	struct table_node *node;

	mutex_lock(&mutex);
	node = table_find(&name_users, addr_bytes(addr));
	if (node)
		forget(node);
	mutex_unlock(&mutex);
}

static bool wants_names(const struct compound *c)
{
	bool found;

	if (c->req->cred.principal) /* RFC 7530, 5.9: numbers are only for AUTH_SYS */
		return true;
	if (nfs_settings.owner_names || c->session)
		return nfs_settings.owner_names || c->client->uses_names;
	if (!any_name_user)
		return false;
	mutex_lock(&mutex);
	found = table_find(&name_users, addr_bytes(&c->req->peer->addr));
	mutex_unlock(&mutex);
	return found;
}

static void note_use_of_names(struct compound *c)
{
	struct name_user *user;

	if (c->req->cred.principal) /* a Kerberos mount says nothing of the client's others */
		return;
	if (c->session)
		c->client->uses_names = true;
	if (wants_names(c) || !(user = malloc(sizeof(*user))))
		return;
	user->addr = c->req->peer->addr;
	mutex_lock(&mutex);
	if (table_find(&name_users, addr_bytes(&user->addr)) ||
	    !table_add(&name_users, &user->node, addr_bytes(&user->addr)))
		free(user);
	else if (table_count(&name_users) > MAX_ADDRESSES)
		forget(table_oldest(&name_users));
	any_name_user = true;
	mutex_unlock(&mutex);
}

static void put_number(struct xdr_out *out, uint32_t id)
{
	char digits[MAX_DIGITS], *first = digits + sizeof(digits);

	do
		*--first = (char)('0' + id % 10);
	while ((id /= 10) > 0);
	xdr_put_opaque(out, slice_make(first, (size_t)(digits + sizeof(digits) - first)));
}

/* An id that has no name, or whose name is slow to come, goes as its number. */
nfs4_status_t nfs4_put_owner(struct compound *c, enum idmap_kind kind, uint32_t id)
{
	struct slice name;
	int err = wants_names(c) ? idmap_name_of(c->req, kind, id, &name) : -ENOENT;

	if (err == -EPARKED)
		return NFS4_DEFER;
	if (err)
		put_number(c->out, id);
	else
		xdr_put_opaque(c->out, name);
	return NFS_OK;
}

static bool parse_number(struct slice text, uint32_t *id)
{
	uint64_t value = 0;

	if (text.len > MAX_DIGITS)
		return false;
	for (size_t i = 0; i < text.len; i++) {
		if (text.data[i] < '0' || text.data[i] > '9')
			return false;
		value = value * 10 + (text.data[i] - '0');
	}
	*id = (uint32_t)value;
	return value < UINT32_MAX;
}

/* Under Kerberos the client's numbers need not be ours, so only one that has no name will do. */
static nfs4_status_t check_number(struct compound *c, enum idmap_kind kind, uint32_t id)
{
	struct slice name;
	int err = c->req->cred.principal ? idmap_name_of(c->req, kind, id, &name) : -ENOENT;

	return err == -ENOENT ? NFS_OK : err ? nfs4_status(err) : NFS4ERR_BADOWNER;
}

nfs4_status_t nfs4_parse_owner(struct compound *c, enum idmap_kind kind, struct slice text,
			       uint32_t *id)
{
	int err;

	if (text.len == 0)
		return NFSERR_INVAL;
	if (parse_number(text, id))
		return check_number(c, kind, *id);
	err = idmap_id_of(c->req, kind, text, id);
	if (!err)
		note_use_of_names(c);
	return err == -ENOENT ? NFS4ERR_BADOWNER : nfs4_status(err);
}
