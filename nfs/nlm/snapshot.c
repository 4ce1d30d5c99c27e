/* The status monitor's number stays as it is, and only hosts that are awaited are told of it. */
#include "nfs/nlm/snapshot.h"

#include "nfs/base/settings.h"
#include "nfs/nlm/blocks.h"

static void put_block(struct xdr_out *out, const struct nlm_block *block)
{
	lock_put_range(out, &block->range);
	xdr_put_u32(out, block->state);
	xdr_put_opaque(out, fs_handle_bytes(&block->handle));
	xdr_put_bool(out, block->by_message);
	xdr_put_u64(out, block->id);
	xdr_put_u32(out, block->copies);
	xdr_put_bool(out, block->relied_on);
	xdr_put_u32(out, (uint32_t)block->nbefore);
	for (size_t i = 0; i < block->nbefore; i++)
		lock_put_range(out, &block->before[i]);
}

/* Without a @lockowner, the block is dropped. */
static int restore_block(struct xdr_in *in, struct nlm_lockowner *lockowner)
{
	struct lock_range range = lock_get_range(in);
	struct nlm_block dropped, *block = lockowner ? nlm_block_new(lockowner, &range) : &dropped;

	if (!block)
		return -ENOMEM;
	block->state = xdr_get_bounded(in, BLOCK_REFUSED);
	block->handle = fs_handle_from_bytes(xdr_get_opaque(in, FS_HANDLE_MAX));
	block->by_message = xdr_get_bool(in);
	block->id = xdr_get_u64(in);
	block->copies = xdr_get_u32(in);
	block->relied_on = xdr_get_bool(in);
	block->nbefore = xdr_get_bounded(in, LOCK_MAX_RANGES);
	block->before = calloc(block->nbefore + 1, sizeof(*block->before));
	if (!block->before)
		return -ENOMEM;
	for (size_t i = 0; i < block->nbefore; i++)
		block->before[i] = lock_get_range(in);
	if (!lockowner)
		free(block->before);
	else if (block->state == BLOCK_GRANTING)
		nlm_block_grant_again(block);
	return 0;
}

static void put_owner(struct snapshot_out *out, const struct fs_node *node,
		      const struct lock_owner *owner)
{
	snapshot_put_reference(out, node);
	xdr_put_u32(&out->xdr, owner->pid);
	xdr_put_opaque(&out->xdr, owner->name);
}

/* Returns the owner's node, or NULL if that is no longer exported. */
static struct fs_node *get_owner(struct snapshot_in *in, const struct nlm_host *host,
				 struct lock_owner *owner)
{
	struct fs_node *node = snapshot_get_reference(in);

	*owner = (struct lock_owner){ LOCK_NLM, host->number, xdr_get_u32(&in->xdr),
				      .host = host->quota };
	owner->name = xdr_get_opaque(&in->xdr, NLM_MAX_NETOBJ);
	return node;
}

static void put_lockowner(struct snapshot_out *out, const struct nlm_lockowner *lockowner)
{
	const struct nlm_block *block;

	put_owner(out, lockowner->node, &lockowner->owner);
	xdr_put_u32(&out->xdr, lockowner->state);
	lock_holder_save(out, lockowner->holder);
	LIST_FOREACH(block, &lockowner->blocks, in_lockowner) {
		xdr_put_bool(&out->xdr, true);
		put_block(&out->xdr, block);
	}
	xdr_put_bool(&out->xdr, false);
}

static int restore_lockowner(struct snapshot_in *in, struct nlm_host *host)
{
	struct nlm_lockowner *lockowner = NULL;
	struct lock_holder *holder;
	struct lock_owner owner;
	struct fs_node *node = get_owner(in, host, &owner);
	uint32_t state = xdr_get_u32(&in->xdr);
	int err = lock_holder_restore(in, node, &owner, &holder);

	if (!err && node)
		err = nlm_lockowner_add(host, node, &owner, &lockowner);
	if (lockowner) {
		lockowner->state = state;
		lock_holder_put_async(holder);
	}
	while (!err && xdr_get_bool(&in->xdr))
		err = restore_block(&in->xdr, lockowner);
	return err;
}

static void put_share(const struct nlm_share_info *share, const struct lock_owner *owner, void *arg)
{
	struct snapshot_out *out = arg;

	xdr_put_bool(&out->xdr, true);
	put_owner(out, share->node, owner);
	xdr_put_u32(&out->xdr, share->access);
	xdr_put_u32(&out->xdr, share->deny);
}

static int restore_share(struct snapshot_in *in, struct nlm_host *host)
{
	struct nlm_args args = { 0 };
	struct fs_node *node = get_owner(in, host, &args.owner);

	args.share_access = xdr_get_u32(&in->xdr);
	args.share_deny = xdr_get_u32(&in->xdr);
	return node ? nlm_share(host, node, &args, NULL) : 0;
}

static void save_host(struct nlm_host *host, void *arg)
{
	struct snapshot_out *out = arg;

	snapshot_put_addr(out, &host->peer.addr);
	snapshot_put_addr(out, &host->peer.called);
	xdr_put_bool(&out->xdr, host->peer.reserved_port);
	xdr_put_opaque(&out->xdr, host->name);
	xdr_put_bool(&out->xdr, host->datagram);
	snapshot_put_time(out, host->used_at);
	xdr_put_u32(&out->xdr, host->notified_state);
	xdr_put_bool(&out->xdr, host->may_be_on_record);
	xdr_put_bool(&out->xdr, host->is_on_record);
	xdr_put_bool(&out->xdr, host->reclaim_pending);
	file_list_save(out, host->files);
	TABLE_FOREACH(entry, &host->lockowners) {
		xdr_put_bool(&out->xdr, true);
		put_lockowner(out, container_of(entry, struct nlm_lockowner, in_host));
	}
	xdr_put_bool(&out->xdr, false);
	nlm_host_each_share(host, put_share, out);
	xdr_put_bool(&out->xdr, false);
}

static int restore_host(struct snapshot_in *in)
{
	struct rpc_peer peer = { .addr = snapshot_get_addr(in) };
	struct nlm_host *host;
	int err;

	peer.called = snapshot_get_addr(in);
	peer.reserved_port = xdr_get_bool(&in->xdr);
	host = nlm_host_open(&peer, xdr_get_opaque(&in->xdr, NLM_MAX_NAME), NLM_RESTORE);
	if (!host)
		return -ENOMEM;
	host->datagram = xdr_get_bool(&in->xdr);
	host->used_at = snapshot_get_time(in);
	host->notified_state = xdr_get_u32(&in->xdr);
	host->may_be_on_record = xdr_get_bool(&in->xdr);
	host->is_on_record = xdr_get_bool(&in->xdr);
	host->reclaim_pending = xdr_get_bool(&in->xdr);
	err = nlm_host_restore_files(in, host);
	while (!err && xdr_get_bool(&in->xdr))
		err = restore_lockowner(in, host);
	while (!err && xdr_get_bool(&in->xdr))
		err = restore_share(in, host);
	nlm_host_close(host);
	return err;
}

static int save(struct snapshot_out *out)
{
	nlm_hosts_each(NULL, save_host, out);
	return 0;
}

static int restore(struct snapshot_in *in)
{
	int err = 0;

	if (!nfs_settings.v3 || !nfs_settings.nlm)
		return snapshot_skip(in);
	while (!err && xdr_left(&in->xdr) > 0)
		err = restore_host(in);
	return err;
}

const struct snapshot_section nlm_section = { "nlm", 1, .save = save, .restore = restore };

int nlm_restore_waiter(struct fs_node *node, const struct lock_owner *owner,
		       const struct lock_range *range)
{
	struct nlm_host *host = nlm_host_open_number(owner->client);
	struct nlm_lockowner *lockowner = host ? nlm_lockowner_find(host, node, owner) : NULL;
	struct nlm_block *block = lockowner ? nlm_block_find(lockowner, range) : NULL;
	int err = block ? nlm_block_wait(block) : 0;

	if (host)
		nlm_host_close(host);
	return err;
}
