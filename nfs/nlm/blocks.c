/*
 * Blocked locks. A block waits in the lock table, takes its lock when that comes free, and then
 * lasts until the client has been told:
 *
 *   waiting -> granting -> accepted, or overtaken by the client's own request: the lock stays
 *                       -> cancelled: the lock is taken back
 *                       -> refused or never reached -> the lock is taken back in the background
 *
 * A grant that may have arrived is never taken back unasked, since the client may be relying on
 * it. Clients also repeat a blocked request now and then, which makes up for any lost grant.
 */
#include "nfs/nlm/blocks.h"

#include <unistd.h>

#include "nfs/base/settings.h"
#include "rpc/util/log.h"

enum {
	MAX_WAIT_MS = 24 * 60 * 60 * 1000, /* since the client last asked */
	MAX_RETRY_MS = 8000,
	MAX_TRIES = 12, /* over a minute, and so longer than clients leave between requests */
	COOKIE_SIZE = 16,
	GRANT_FIXED_SIZE = COOKIE_SIZE + HOST_NAME_MAX + FS_HANDLE_MAX + 12 * XDR_UNIT,
};

static lock_wake_fn on_wake;

struct nlm_block *nlm_block_find(struct nlm_lockowner *lockowner, const struct lock_range *range)
{
	struct nlm_block *block;

	LIST_FOREACH(block, &lockowner->blocks, in_lockowner) {
		if (lock_range_equal(&block->range, range))
			break;
	}
	return block;
}

static void unlink_block(struct nlm_block *block)
{
	struct nlm_lockowner *lockowner = block->lockowner;

	if (block->state == BLOCK_GRANTING)
		TAILQ_REMOVE(&lockowner->host->grants, block, in_grants);
	else
		lock_cancel_wait(lockowner->node, &lockowner->owner, &block->range);
	LIST_REMOVE(block, in_lockowner);
	lockowner->host->blocks--;
}

static void free_block(struct nlm_block *block)
{
	unlink_block(block);
	free(block->before);
	free(block);
}

static void free_block_and_idle_owner(struct nlm_block *block)
{
	struct nlm_lockowner *lockowner = block->lockowner;

	free_block(block);
	nlm_lockowner_free_if_idle(lockowner);
}

int nlm_block_wait(const struct nlm_block *block)
{
	const struct nlm_lockowner *lockowner = block->lockowner;

	return lock_wait(lockowner->node, &lockowner->owner, &block->range, MAX_WAIT_MS, on_wake);
}

/* A refused upgrade must leave the shared lock that it started from. */
static void restore_ranges(struct nlm_transaction *transaction, const struct nlm_block *block)
{
	struct lock_range rest = block->range;

	for (size_t i = 0; i < block->nbefore; i++) {
		const struct lock_range *had = &block->before[i];

		if (had->first > rest.first)
			nlm_transaction_change(
				transaction,
				(struct lock_range){ rest.first, had->first - 1, false }, false);
		nlm_transaction_change(transaction, *had, true);
		if (had->last == rest.last)
			return;
		rest.first = had->last + 1;
	}
	nlm_transaction_change(transaction, rest, false);
}

/* Frees @block, and takes back the lock if it has one. */
static void withdraw(struct nlm_transaction *transaction, struct nlm_block *block)
{
	unlink_block(block);
	if (block->state != BLOCK_WAITING && !block->relied_on)
		restore_ranges(transaction, block);
	free(block->before);
	free(block);
}

/* Returns the block with its host open, or NULL. */
static struct nlm_block *open_grant(uint64_t host_number, uint64_t id)
{
	struct nlm_host *host = nlm_host_open_number(host_number);
	struct nlm_block *block;

	if (!host)
		return NULL;
	TAILQ_FOREACH(block, &host->grants, in_grants) {
		if (block->id == id)
			return block;
	}
	nlm_host_close(host);
	return NULL;
}

static void end_grant(struct nlm_block *block, bool keep_lock)
{
	if (keep_lock || block->relied_on || nlm_block_wait(block) != 0) {
		free_block_and_idle_owner(block);
		return;
	}
	TAILQ_REMOVE(&block->lockowner->host->grants, block, in_grants);
	block->state = BLOCK_REFUSED;
}

/* A client that took an earlier copy refuses the next, as it is no longer waiting. */
static void take_answer(struct nlm_block *block, uint32_t status)
{
	end_grant(block, status == NLM4_GRANTED || block->copies > 1);
}

static bool grant_wanted(struct nlm_callback *grant)
{
	struct nlm_block *block = open_grant(grant->context[0], grant->context[1]);

	if (!block)
		return false;
	block->copies++;
	nlm_host_close(block->lockowner->host);
	return true;
}

/* Decodes an nlm4_res. */
static bool get_answer(struct xdr_in *results, uint32_t *status)
{
	xdr_get_opaque(results, NLM_MAX_NETOBJ);
	*status = xdr_get_u32(results);
	return !results->bad;
}

static int64_t grant_done(struct nlm_callback *grant, enum rpc_outcome outcome,
			  struct xdr_in *results)
{
	struct nlm_block *block = open_grant(grant->context[0], grant->context[1]);
	int64_t delay_ms = NLM_CALLBACK_FINISHED;
	struct nlm_host *host;
	uint32_t status;

	if (!block)
		return NLM_CALLBACK_FINISHED;
	if (outcome == RPC_UNSENT && grant->tries == 1)
		log_limited(LOG_WARNING,
			    "cannot tell %s that it has a lock, so it will be slow to notice; let "
			    "this server reach its rpcbind and its lock manager",
			    addr_host(&grant->remote.addr).text);
	host = block->lockowner->host;
	if (results && get_answer(results, &status))
		take_answer(block, status);
	else if (grant->tries == MAX_TRIES)
		end_grant(block, block->copies > 0);
	else
		delay_ms = MIN(INT64_C(500) << grant->tries, MAX_RETRY_MS);
	nlm_host_close(host);
	return delay_ms;
}

void nlm_grant_answered(const struct rpc_peer *peer, struct slice cookie, uint32_t status)
{
	struct nlm_block *block;
	struct nlm_host *host;

	if (cookie.len != COOKIE_SIZE)
		return;
	block = open_grant(load_be64(cookie.data), load_be64(cookie.data + sizeof(uint64_t)));
	if (!block)
		return;
	host = block->lockowner->host;
	if (nlm_host_trusts(host, peer))
		take_answer(block, status);
	nlm_host_close(host);
}

/* Encodes an nlm4_testargs. The cookie leads back to the block, and cannot be guessed. */
static void put_grant(struct nlm_callback *grant, const struct nlm_block *block)
{
	const struct lock_owner *owner = &block->lockowner->owner;
	struct xdr_out *out = &grant->args;
	char name[HOST_NAME_MAX + 1] = "";

	gethostname(name, sizeof(name) - 1);
	grant->context[0] = owner->client;
	grant->context[1] = block->id;
	xdr_put_u32(out, COOKIE_SIZE);
	xdr_put_u64(out, grant->context[0]);
	xdr_put_u64(out, grant->context[1]);
	xdr_put_bool(out, block->range.exclusive);
	xdr_put_string(out, name);
	xdr_put_opaque(out, fs_handle_bytes(&block->handle));
	xdr_put_opaque(out, owner->name);
	xdr_put_u32(out, owner->pid);
	nlm_put_range(out, &block->range);
}

static struct nlm_callback *new_grant(const struct nlm_block *block)
{
	static const struct nlm_callback_ops ops = { grant_wanted, grant_done };
	const struct nlm_host *host = block->lockowner->host;
	struct nlm_callback head = {
		.ops = &ops,
		.remote = { host->peer.addr, host->peer.called, host->datagram },
		.program = NLM_PROGRAM,
		.version = NLM_VERSION,
		.procedure = block->by_message ? NLM_GRANTED_MSG : NLM_GRANTED,
		.one_way = block->by_message,
	};

	return nlm_callback_new(&head, GRANT_FIXED_SIZE + block->lockowner->owner.name.len,
				host->quota);
}

static bool has_lock_in(const struct nlm_block *block, const struct lock_range *range)
{
	return block->state != BLOCK_WAITING && block->range.first <= range->last &&
	       range->first <= block->range.last;
}

/* The owner now has @range as well, which taking back an earlier grant must not undo. */
static void rely_on_grants(struct nlm_lockowner *lockowner, const struct lock_range *range)
{
	struct nlm_block *block;

	LIST_FOREACH(block, &lockowner->blocks, in_lockowner)
		block->relied_on |= has_lock_in(block, range);
}

static int take_lock(struct nlm_transaction *transaction, struct nlm_block *block)
{
	free(block->before);
	return lock_holder_copy(transaction->holder, &block->range, &block->before, &block->nbefore)
		       ?: nlm_transaction_change(transaction, block->range, true);
}

/* If the lock cannot be had for any reason but a conflict, the client's next request learns why. */
static void try_grant(struct nlm_transaction *transaction, struct nlm_block *block)
{
	struct nlm_callback *grant = new_grant(block);
	int err = grant ? take_lock(transaction, block) : -ENOMEM;

	if (err) {
		if (grant)
			nlm_callback_free(grant);
		if (transaction->lockowner && (err != -EBUSY || nlm_block_wait(block) != 0))
			free_block(block);
		return;
	}
	rely_on_grants(block->lockowner, &block->range);
	lock_cancel_wait(block->lockowner->node, &block->lockowner->owner, &block->range);
	block->state = BLOCK_GRANTING;
	arc4random_buf(&block->id, sizeof(block->id));
	TAILQ_INSERT_TAIL(&transaction->host->grants, block, in_grants);
	put_grant(grant, block);
	nlm_callback_send(grant);
}

/* If the grant cannot be sent, the client's next request finds that it has the lock. */
void nlm_block_grant_again(struct nlm_block *block)
{
	struct nlm_callback *grant = new_grant(block);

	TAILQ_INSERT_TAIL(&block->lockowner->host->grants, block, in_grants);
	if (!grant)
		return;
	put_grant(grant, block);
	nlm_callback_send(grant);
}

static void take_turn(struct nlm_block *block)
{
	struct nlm_transaction transaction;

	if (nlm_transaction_begin(&transaction, block->lockowner, NULL) != 0) {
		if (nlm_block_wait(block) != 0)
			free_block_and_idle_owner(block);
		return;
	}
	if (block->state == BLOCK_WAITING)
		try_grant(&transaction, block);
	else
		withdraw(&transaction, block);
	nlm_transaction_end(&transaction);
}

static void on_wake(struct fs_node *node, const struct lock_owner *owner,
		    const struct lock_range *range, bool timed_out)
{
	struct nlm_host *host = nlm_host_open_number(owner->client);
	struct nlm_lockowner *lockowner = host ? nlm_lockowner_find(host, node, owner) : NULL;
	struct nlm_block *block = lockowner ? nlm_block_find(lockowner, range) : NULL;

	if (block && block->state != BLOCK_GRANTING) {
		if (timed_out)
			free_block_and_idle_owner(block);
		else
			take_turn(block);
	}
	if (host)
		nlm_host_close(host);
}

struct nlm_block *nlm_block_new(struct nlm_lockowner *lockowner, const struct lock_range *range)
{
	struct nlm_block *block =
		lockowner->host->blocks < LOCK_MAX_WAITERS ? malloc(sizeof(*block)) : NULL;

	if (!block)
		return NULL;
	*block = (struct nlm_block){ .lockowner = lockowner, .range = *range };
	LIST_INSERT_HEAD(&lockowner->blocks, block, in_lockowner);
	lockowner->host->blocks++;
	return block;
}

int nlm_block_add(struct nlm_lockowner *lockowner, struct fs_node *node,
		  const struct nlm_args *args)
{
	struct nlm_block *block = nlm_block_find(lockowner, &args->range);
	int err;

	/* The owner has been refused this range, so an earlier grant of it no longer holds. */
	if (block && block->state != BLOCK_WAITING) {
		free_block(block);
		block = NULL;
	}
	block = block ?: nlm_block_new(lockowner, &args->range);
	if (!block)
		return -ENOLCK;
	block->handle = fs_client_handle(node);
	block->by_message = args->by_message;
	err = nlm_block_wait(block);
	if (err)
		free_block(block);
	return err;
}

bool nlm_block_cancel(struct nlm_transaction *transaction, const struct lock_range *range)
{
	struct nlm_block *block = nlm_block_find(transaction->lockowner, range);

	if (!block)
		return false;
	withdraw(transaction, block);
	return true;
}

void nlm_blocks_note_lock(struct nlm_lockowner *lockowner, const struct lock_range *range)
{
	struct nlm_block *block = nlm_block_find(lockowner, range);

	rely_on_grants(lockowner, range);
	if (block)
		free_block(block);
}

/* A grant of what has been unlocked is no longer true, and must not be sent. */
void nlm_blocks_note_unlock(struct nlm_lockowner *lockowner, const struct lock_range *range)
{
	struct nlm_block *block;

	LIST_FOREACH_SAFE(block, &lockowner->blocks, in_lockowner) {
		if (has_lock_in(block, range))
			free_block(block);
	}
}

void nlm_blocks_drop(struct nlm_lockowner *lockowner)
{
	struct nlm_block *block;

	LIST_FOREACH_SAFE(block, &lockowner->blocks, in_lockowner)
		free_block(block);
}
