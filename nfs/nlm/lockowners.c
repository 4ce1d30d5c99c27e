/* A host's locks: what stands between its requests and the lock table. */
#include <stdlib.h>

#include "nfs/nlm/private.h"

enum {
	KEY_HEAD_SIZE = offsetof(struct nlm_claim_key, oh)
};

enum nlm_status nlm_status_from_errno(int err)
{
	switch (err) {
	case 0:
		return NLM4_GRANTED;
	case -EBUSY:
		return NLM4_DENIED;
	case -ENOLCK:
	case -ENOMEM:
		return NLM4_DENIED_NOLOCKS;
	case -EMFILE:
	case -ENFILE:
	case -EAGAIN: /* the only answer that makes a client try again */
		return NLM4_DENIED_GRACE_PERIOD;
	case -EROFS:
		return NLM4_ROFS;
	case -ESTALE:
	case -EBADHANDLE:
		return NLM4_STALE_FH;
	case -EFBIG:
		return NLM4_FBIG;
	default:
		return NLM4_FAILED;
	}
}

static struct slice make_key(struct nlm_claim_key *key, const struct fs_node *node,
			     const struct lock_owner *owner)
{
	key->id = fs_info(node)->id;
	key->svid = owner->pid;
	memcpy(key->oh, owner->name.data, owner->name.len);
	return slice_make(key, KEY_HEAD_SIZE + owner->name.len);
}

struct nlm_claim *nlm_claim_find(struct nlm_host *host, struct fs_node *node,
				 const struct lock_owner *owner)
{
	struct nlm_claim_key key;

	return container_or_null(table_find(&host->claims, make_key(&key, node, owner)),
				 struct nlm_claim, in_host);
}

static int add_claim(struct nlm_host *host, struct fs_node *node, const struct lock_owner *owner,
		     struct nlm_claim **result)
{
	struct nlm_claim_key buffer;
	struct slice key = make_key(&buffer, node, owner);
	struct nlm_claim *claim = malloc(sizeof(*claim) + key.len);
	int err;

	if (!claim)
		return -ENOMEM;
	*claim = (struct nlm_claim){ .host = host, .node = node, .owner = *owner };
	key.data = memcpy(claim->key, key.data, key.len);
	claim->owner.name.data = claim->key + KEY_HEAD_SIZE;

	err = lock_holder_get(node, owner, &claim->holder);
	if (!err && !table_add(&host->claims, &claim->in_host, key)) {
		lock_holder_put(claim->holder);
		err = -ENOMEM;
	}
	if (err)
		free(claim);
	else
		*result = claim;
	return err;
}

static void drop_claim(struct nlm_claim *claim)
{
	nlm_blocks_drop(claim);
	table_remove(&claim->host->claims, &claim->in_host);
	lock_holder_put(claim->holder);
	free(claim);
}

void nlm_claim_settle(struct nlm_claim *claim)
{
	if (LIST_EMPTY(&claim->blocks) && !lock_holder_has_locks(claim->holder))
		drop_claim(claim);
}

void nlm_claims_drop(struct nlm_host *host, bool only_retired)
{
	TABLE_FOREACH(node, &host->claims) {
		struct nlm_claim *claim = container_of(node, struct nlm_claim, in_host);

		if (!only_retired || fs_export_retired(fs_info(claim->node)->exp))
			drop_claim(claim);
	}
}

enum nlm_status nlm_lock(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args)
{
	struct nlm_claim *claim = nlm_claim_find(host, node, &args->owner);
	struct lock_conflict conflict;
	enum nlm_status status;
	int err = claim ? 0 : add_claim(host, node, &args->owner, &claim);

	if (err)
		return nlm_status_from_errno(err);
	err = lock_acquire(claim->holder, &args->range, &conflict);
	status = nlm_status_from_errno(err);
	if (!err) {
		nlm_blocks_note_lock(claim, &args->range);
	} else if (err == -EBUSY && args->block) {
		err = nlm_block_add(claim, node, args);
		status = err ? nlm_status_from_errno(err) : NLM4_BLOCKED;
	}
	nlm_claim_settle(claim);
	return status;
}

enum nlm_status nlm_unlock(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args)
{
	struct nlm_claim *claim = nlm_claim_find(host, node, &args->owner);
	int err;

	if (!claim)
		return NLM4_GRANTED;
	err = lock_release(claim->holder, &args->range);
	if (!err)
		nlm_blocks_note_unlock(claim, &args->range);
	nlm_claim_settle(claim);
	return nlm_status_from_errno(err);
}

/* If there was nothing to cancel the lock may be held, and NLM4_DENIED makes the client unlock. */
enum nlm_status nlm_cancel(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args)
{
	struct nlm_claim *claim = nlm_claim_find(host, node, &args->owner);

	if (!claim || !nlm_block_cancel(claim, &args->range))
		return NLM4_DENIED;
	nlm_claim_settle(claim);
	return NLM4_GRANTED;
}
