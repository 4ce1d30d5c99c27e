/* A host's DOS shares, each of which is one of the file's share reservations. */
#include "nfs/state/shares.h"

#include "nfs/fs/background.h"
#include "nfs/nlm/private.h"

enum {
	MAX_SHARES = 32768, /* for each host */
};

struct nlm_share {
	struct share share;
	struct table_node in_host;
	struct fs_node *node; /* pinned */
	struct peer_quota *quota;
	struct fs_work disposal;
	uint8_t key[];
};

static struct nlm_share *find_share(struct nlm_host *host, struct slice key)
{
	return container_or_null(table_find(&host->shares, key), struct nlm_share, in_host);
}

static struct nlm_share *add_share(struct nlm_host *host, struct fs_node *node, struct slice key)
{
	struct nlm_share *share;

	if (table_count(&host->shares) == MAX_SHARES ||
	    !peer_quota_asks(host->quota, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS) ||
	    !(share = malloc(sizeof(*share) + key.len)))
		return NULL;
	key.data = memcpy(share->key, key.data, key.len);
	if (!table_add(&host->shares, &share->in_host, key)) {
		free(share);
		return NULL;
	}
	share_init(&share->share, NULL, host->number);
	share->node = fs_node_pin(node);
	share->quota = peer_quota_get(host->quota);
	peer_quota_charge(share->quota, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
	return share;
}

static void dispose(struct fs_work *work)
{
	struct nlm_share *share = container_of(work, struct nlm_share, disposal);

	fs_node_unpin(share->node);
	peer_quota_credit(share->quota, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
	peer_quota_put(share->quota);
	free(share);
}

static void remove_share(struct nlm_host *host, struct nlm_share *share)
{
	share_reduce(&share->share, 0, 0);
	table_remove(&host->shares, &share->in_host);
	fs_run_in_background(fs_info(share->node)->exp, &share->disposal, dispose);
}

static int try_share(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
		     struct share_blocker *blocker)
{
	struct nlm_owner_key buffer;
	struct slice key = nlm_owner_key(&buffer, node, &args->owner);
	struct nlm_share *existing = find_share(host, key), *share;
	int err;

	/* An unexport that came since the handle was resolved has already been past this host. */
	if (fs_export_retired(fs_info(node)->exp))
		return -ESTALE;
	share = existing ?: add_share(host, node, key);
	if (!share)
		return -ENOLCK;
	err = share_replace(&share->share, node, args->share_access, args->share_deny, blocker);
	if (err && !existing)
		remove_share(host, share);
	return err;
}

int nlm_share(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
	      struct waiter *waiter)
{
	struct share_blocker blocker;
	int err;

	while ((err = try_share(host, node, args, &blocker)) == -EBUSY) {
		mutex_unlock(&host->mutex);
		err = share_expire_blocker(&blocker, waiter);
		mutex_lock(&host->mutex);
		if (err)
			break;
	}
	return err;
}

void nlm_unshare(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args)
{
	struct nlm_owner_key key;
	struct nlm_share *share = find_share(host, nlm_owner_key(&key, node, &args->owner));

	if (share)
		remove_share(host, share);
}

size_t nlm_shares_drop(struct nlm_host *host, const struct nlm_selection *selection)
{
	size_t before = table_count(&host->shares);

	TABLE_FOREACH(entry, &host->shares) {
		struct nlm_share *share = container_of(entry, struct nlm_share, in_host);

		if (nlm_selects(selection, share->node, 0))
			remove_share(host, share);
	}
	return before - table_count(&host->shares);
}

void nlm_host_each_share(struct nlm_host *host,
			 void (*visit)(const struct nlm_share_info *share,
				       const struct lock_owner *owner, void *arg),
			 void *arg)
{
	const size_t name_at = offsetof(struct nlm_owner_key, oh);

	TABLE_FOREACH(entry, &host->shares) {
		const struct nlm_share *share = container_of(entry, struct nlm_share, in_host);
		struct nlm_share_info info = { host->number, share->node, share->share.access,
					       share->share.deny };
		struct lock_owner owner = { LOCK_NLM, host->number,
					    .name = slice_make(share->key + name_at,
							       entry->hh.keylen - name_at) };

		visit(&info, &owner, arg);
	}
}

struct describer {
	void (*visit)(const struct nlm_share_info *share, void *arg);
	void *arg;
};

static void describe_share(const struct nlm_share_info *share, const struct lock_owner *owner,
			   void *arg)
{
	const struct describer *describer = arg;

	describer->visit(share, describer->arg);
}

static void describe_shares(struct nlm_host *host, void *describer)
{
	nlm_host_each_share(host, describe_share, describer);
}

void nlm_each_share(void (*visit)(const struct nlm_share_info *share, void *arg), void *arg)
{
	nlm_hosts_each(NULL, describe_shares, &(struct describer){ visit, arg });
}
