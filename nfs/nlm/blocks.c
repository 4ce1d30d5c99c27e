/*
 * Blocked locks. A block waits in the lock table, takes its lock when that comes free, and then
 * lasts until the client has been told:
 *
 *   waiting -> granting -> accepted, or overtaken by the client's own request: the lock stays
 *                       -> refused, cancelled or never reached: the lock is taken back
 *
 * A grant that may have arrived is never taken back unasked, since the client may be relying on
 * it. Clients also repeat a blocked request now and then, which makes up for any lost grant.
 */
#include <stdlib.h>
#include <unistd.h>

#include "nfs/base/settings.h"
#include "nfs/nlm/private.h"
#include "rpc/util/log.h"

enum {
	MAX_WAIT_MS = 24 * 60 * 60 * 1000, /* since the client last asked */
	MAX_RETRY_MS = 8000,
	MAX_TRIES = 12, /* over a minute, and so longer than clients leave between requests */
	COOKIE_SIZE = 16,
	GRANT_FIXED_SIZE = COOKIE_SIZE + HOST_NAME_MAX + FS_HANDLE_MAX + 12 * XDR_UNIT,
};

struct nlm_block {
	struct nlm_claim *claim;
	LIST_ENTRY(nlm_block) in_claim;
	struct lock_range range;
	struct fs_handle handle; /* as the client knows the file */
	bool by_message;

	/* Once granting. */
	uint64_t id; /* not 0 */
	TAILQ_ENTRY(nlm_block) in_grants;
	unsigned int copies;	   /* sent, or about to be */
	bool relied_on;		   /* by a later lock of the same owner */
	struct lock_range *before; /* what the owner had of the range */
	size_t nbefore;
};

static struct nlm_block *find_block(struct nlm_claim *claim, const struct lock_range *range)
{
	struct nlm_block *block;

	LIST_FOREACH(block, &claim->blocks, in_claim) {
		if (lock_range_equal(&block->range, range))
			break;
	}
	return block;
}

static void free_block(struct nlm_block *block)
{
	struct nlm_claim *claim = block->claim;

	if (block->id)
		TAILQ_REMOVE(&claim->host->grants, block, in_grants);
	else
		lock_cancel_wait(claim->node, &claim->owner, &block->range);
	LIST_REMOVE(block, in_claim);
	claim->host->blocks--;
	free(block->before);
	free(block);
}

static void free_and_settle(struct nlm_block *block)
{
	struct nlm_claim *claim = block->claim;

	free_block(block);
	nlm_claim_settle(claim);
}

/* A refused upgrade must leave the shared lock that it started from. */
static void take_back(const struct nlm_block *block)
{
	struct lock_holder *holder = block->claim->holder;
	struct lock_range gap = block->range;
	struct lock_conflict conflict;

	if (block->relied_on)
		return;
	for (size_t i = 0; i < block->nbefore; i++) {
		const struct lock_range *had = &block->before[i];

		if (had->first > gap.first)
			lock_release(holder,
				     &(struct lock_range){ gap.first, had->first - 1, false });
		lock_acquire(holder, had, &conflict);
		if (had->last == gap.last)
			return;
		gap.first = had->last + 1;
	}
	lock_release(holder, &gap);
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

/* A client that took an earlier copy refuses the next, as it is no longer waiting. */
static bool keeps_lock(const struct nlm_block *block, uint32_t answer)
{
	return answer == NLM4_GRANTED || block->copies > 1;
}

static void close_grant(struct nlm_block *block, bool keep_lock)
{
	struct nlm_host *host = block->claim->host;

	if (!keep_lock)
		take_back(block);
	free_and_settle(block);
	nlm_host_close(host);
}

static bool grant_wanted(struct callout *callout)
{
	struct nlm_block *block = open_grant(callout->subject[0], callout->subject[1]);

	if (!block)
		return false;
	block->copies++;
	nlm_host_close(block->claim->host);
	return true;
}

static int64_t grant_done(struct callout *callout, enum callout_outcome outcome)
{
	struct nlm_block *block = open_grant(callout->subject[0], callout->subject[1]);

	if (!block)
		return CALLOUT_FINISHED;
	if (outcome == CALLOUT_ANSWERED) {
		close_grant(block, keeps_lock(block, callout->status));
		return CALLOUT_FINISHED;
	}
	if (outcome == CALLOUT_UNSENT && callout->tries == 1)
		log_limited(LOG_WARNING,
			    "cannot tell %s that it has a lock, so it will be slow to notice; let "
			    "this server reach its rpcbind and its lock manager",
			    addr_host(&callout->target.addr).text);
	if (callout->tries == MAX_TRIES) {
		close_grant(block, block->copies > 0);
		return CALLOUT_FINISHED;
	}
	nlm_host_close(block->claim->host);
	return MIN(INT64_C(500) << callout->tries, MAX_RETRY_MS);
}

void nlm_grant_answered(struct slice cookie, uint32_t status)
{
	struct nlm_block *block = cookie.len == COOKIE_SIZE ? open_grant(load_be64(cookie.data),
									 load_be64(cookie.data + 8))
							    : NULL;

	if (block)
		close_grant(block, keeps_lock(block, status));
}

/* An nlm4_testargs. The cookie leads back to the block, and cannot be guessed. */
static void put_grant(struct callout *callout, const struct nlm_block *block)
{
	struct xdr_out *out = &callout->args;
	char name[HOST_NAME_MAX + 1] = "";

	gethostname(name, sizeof(name) - 1);
	callout->subject[0] = block->claim->host->number;
	callout->subject[1] = block->id;
	xdr_put_u32(out, COOKIE_SIZE);
	xdr_put_u64(out, callout->subject[0]);
	xdr_put_u64(out, callout->subject[1]);
	xdr_put_bool(out, block->range.exclusive);
	xdr_put_string(out, name);
	xdr_put_opaque(out, fs_handle_bytes(&block->handle));
	xdr_put_opaque(out, block->claim->owner.name);
	xdr_put_u32(out, block->claim->owner.pid);
	nlm_put_range(out, &block->range);
}

static struct callout *new_grant(const struct nlm_block *block)
{
	static const struct callout_ops ops = { grant_wanted, grant_done, .returns_status = true };
	const struct nlm_host *host = block->claim->host;
	struct callout_target target = { host->addr,  host->called,   NLM_PROGRAM,
					 NLM_VERSION, host->datagram, block->by_message };

	return callout_new(&ops, &target, block->by_message ? NLM_GRANTED_MSG : NLM_GRANTED,
			   GRANT_FIXED_SIZE + block->claim->owner.name.len);
}

static bool is_granting_in(const struct nlm_block *block, const struct lock_range *range)
{
	return block->id && block->range.first <= range->last && range->first <= block->range.last;
}

/* The owner now has @range as well, which taking back an earlier grant must not undo. */
static void rely_on_grants(struct nlm_claim *claim, const struct lock_range *range)
{
	struct nlm_block *block;

	LIST_FOREACH(block, &claim->blocks, in_claim)
		block->relied_on |= is_granting_in(block, range);
}

static int try_grant(struct nlm_block *block)
{
	struct nlm_claim *claim = block->claim;
	struct callout *callout = new_grant(block);
	struct lock_conflict conflict;
	int err;

	if (!callout)
		return -ENOMEM;
	free(block->before);
	err = lock_holder_copy(claim->holder, &block->range, &block->before, &block->nbefore)
		      ?: lock_acquire(claim->holder, &block->range, &conflict);
	if (err) {
		callout_free(callout);
		return err;
	}
	rely_on_grants(claim, &block->range);
	arc4random_buf(&block->id, sizeof(block->id));
	block->id |= 1;
	TAILQ_INSERT_TAIL(&claim->host->grants, block, in_grants);
	put_grant(callout, block);
	callout_send(callout);
	return 0;
}

static lock_wake_fn on_wake;

static int start_waiting(const struct nlm_block *block)
{
	const struct nlm_claim *claim = block->claim;

	return lock_wait(claim->node, &claim->owner, &block->range, MAX_WAIT_MS, on_wake);
}

static void on_wake(struct fs_node *node, const struct lock_owner *owner,
		    const struct lock_range *range, bool timed_out)
{
	struct nlm_host *host = nlm_host_open_number(owner->client);
	struct nlm_claim *claim = host ? nlm_claim_find(host, node, owner) : NULL;
	struct nlm_block *block = claim ? find_block(claim, range) : NULL;

	if (block && !block->id) {
		int err = timed_out ? -ETIMEDOUT : try_grant(block);

		if (err == -EBUSY)
			err = start_waiting(block);
		if (err)
			free_and_settle(block);
	}
	if (host)
		nlm_host_close(host);
}

int nlm_block_add(struct nlm_claim *claim, struct fs_node *node, const struct nlm_args *args)
{
	struct nlm_block *block = find_block(claim, &args->range);
	int err;

	if (!block) {
		if (claim->host->blocks == LOCK_MAX_WAITERS || !(block = malloc(sizeof(*block))))
			return -ENOLCK;
		*block = (struct nlm_block){ .claim = claim, .range = args->range };
		LIST_INSERT_HEAD(&claim->blocks, block, in_claim);
		claim->host->blocks++;
	}
	block->handle = fs_info(node)->handle;
	block->by_message = args->by_message;
	err = start_waiting(block);
	if (err)
		free_block(block);
	return err;
}

bool nlm_block_cancel(struct nlm_claim *claim, const struct lock_range *range)
{
	struct nlm_block *block = find_block(claim, range);

	if (!block)
		return false;
	if (block->id)
		take_back(block);
	free_block(block);
	return true;
}

void nlm_blocks_note_lock(struct nlm_claim *claim, const struct lock_range *range)
{
	struct nlm_block *block = find_block(claim, range);

	rely_on_grants(claim, range);
	if (block)
		free_block(block);
}

/* A grant of what has been unlocked is no longer true, and must not be sent. */
void nlm_blocks_note_unlock(struct nlm_claim *claim, const struct lock_range *range)
{
	struct nlm_block *block;

	LIST_FOREACH_SAFE(block, &claim->blocks, in_claim) {
		if (is_granting_in(block, range))
			free_block(block);
	}
}

void nlm_blocks_drop(struct nlm_claim *claim)
{
	struct nlm_block *block;

	LIST_FOREACH_SAFE(block, &claim->blocks, in_claim)
		free_block(block);
}
