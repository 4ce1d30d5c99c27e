#include "nfs/common/kernel_users.h"

#include "rpc/util/mutex.h"

enum {
	MAX_USERS = 65536, /* Past this, the one that has been idle longest is forgotten. */
	PRECISION_MS = 1000,
};

struct user_key {
	uint64_t export_id;
	uint8_t address[sizeof(struct in6_addr)];
};

struct user {
	struct table_node node;
	struct user_key key;
	union net_addr addr;
	int64_t seen_at;
	char path[];
};

static struct mutex mutex = MUTEX_INIT(RANK_CACHE);
static struct table users; /* in the order of seen_at */

static struct user *user_new(const struct user_key *key, const union net_addr *addr,
			     const char *path)
{
	size_t size = strlen(path) + 1;
	struct user *user = malloc(sizeof(*user) + size);

	if (user) {
		*user = (struct user){ .key = *key, .addr = *addr };
		memcpy(user->path, path, size);
	}
	return user;
}

static struct user *take_out_locked(struct table_node *node)
{
	table_remove(&users, node);
	return container_of(node, struct user, node);
}

void nfs_kernel_user_note(const union net_addr *addr, const struct nfs_export *exp)
{
	struct user_key key = { .export_id = exp->subject };
	struct slice address = addr_bytes(addr);
	int64_t now = clock_ms();
	struct table_node *node;
	struct user *user;

	memcpy(key.address, address.data, address.len);
	mutex_lock(&mutex);
	node = table_find(&users, TABLE_KEY(key));
	if (!node || now - container_of(node, struct user, node)->seen_at >= PRECISION_MS) {
		if (!node && table_count(&users) == MAX_USERS)
			free(take_out_locked(table_oldest(&users)));
		user = node ? take_out_locked(node) : user_new(&key, addr, exp->config->path);
		if (user && table_add(&users, &user->node, TABLE_KEY(user->key)))
			user->seen_at = now;
		else
			free(user);
	}
	mutex_unlock(&mutex);
}

void nfs_kernel_users_each(void (*visit)(void *context, const union net_addr *addr,
					 const char *path, int64_t idle_ms),
			   void *context)
{
	mutex_lock(&mutex);
	TABLE_FOREACH(node, &users) {
		const struct user *user = container_of(node, struct user, node);

		visit(context, &user->addr, user->path, clock_ms() - user->seen_at);
	}
	mutex_unlock(&mutex);
}

static int save(struct snapshot_out *out)
{
	mutex_lock(&mutex);
	TABLE_FOREACH(node, &users) {
		const struct user *user = container_of(node, struct user, node);

		xdr_put_u64(&out->xdr, user->key.export_id);
		snapshot_put_addr(out, &user->addr);
		xdr_put_string(&out->xdr, user->path);
		snapshot_put_time(out, user->seen_at);
	}
	mutex_unlock(&mutex);
	return 0;
}

static int restore_user(struct snapshot_in *in)
{
	struct user_key key = { .export_id = xdr_get_u64(&in->xdr) };
	union net_addr addr = snapshot_get_addr(in);
	char path[PATH_MAX];
	struct user *user;
	bool added;

	memcpy(key.address, addr_bytes(&addr).data, addr_bytes(&addr).len);
	snapshot_get_string(in, path, sizeof(path));
	user = user_new(&key, &addr, path);
	if (!user)
		return -ENOMEM;
	user->seen_at = snapshot_get_time(in);
	mutex_lock(&mutex);
	added = table_add(&users, &user->node, TABLE_KEY(user->key));
	mutex_unlock(&mutex);
	if (!added)
		free(user);
	return added ? 0 : -ENOMEM;
}

static int restore(struct snapshot_in *in)
{
	int err = 0;

	while (!err && xdr_left(&in->xdr) > 0)
		err = restore_user(in);
	return err;
}

const struct snapshot_section kernel_users_section = { "users of kernel handles", 1,
						       .optional = true, .save = save,
						       .restore = restore };
