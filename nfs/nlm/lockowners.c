/* A host's lock owners: what stands between its requests and the lock table. */
#include "nfs/fs/delegation.h"
#include "nfs/nlm/private.h"

struct nlm_lockowner *nlm_lockowner_find(struct nlm_host *host, struct fs_node *node,
					 const struct lock_owner *owner)
{
	struct nlm_owner_key key;

	return container_or_null(table_find(&host->lockowners, nlm_owner_key(&key, node, owner)),
				 struct nlm_lockowner, in_host);
}

int nlm_lockowner_add(struct nlm_host *host, struct fs_node *node, const struct lock_owner *owner,
		      struct nlm_lockowner **result)
{
	struct nlm_owner_key buffer;
	struct slice key = nlm_owner_key(&buffer, node, owner);
	struct nlm_lockowner *lockowner = malloc(sizeof(*lockowner) + key.len);
	int err;

	if (!lockowner)
		return -ENOMEM;
	*lockowner = (struct nlm_lockowner){ .host = host, .node = node, .owner = *owner };
	key.data = memcpy(lockowner->key, key.data, key.len);
	lockowner->owner.name.data = lockowner->key + offsetof(struct nlm_owner_key, oh);

	err = lock_holder_get(node, owner, &lockowner->holder);
	if (!err && !table_add(&host->lockowners, &lockowner->in_host, key)) {
		lock_holder_revoke(lockowner->holder);
		err = -ENOMEM;
	}
	if (err)
		free(lockowner);
	else
		*result = lockowner;
	return err;
}

static void free_lockowner(struct nlm_lockowner *lockowner)
{
	nlm_blocks_drop(lockowner);
	table_remove(&lockowner->host->lockowners, &lockowner->in_host);
	lock_holder_revoke(lockowner->holder);
	free(lockowner);
}

void nlm_lockowner_free_if_idle(struct nlm_lockowner *lockowner)
{
	if (!lockowner->in_transaction && LIST_EMPTY(&lockowner->blocks) &&
	    !lock_holder_has_locks(lockowner->holder))
		free_lockowner(lockowner);
}

size_t nlm_lockowners_drop(struct nlm_host *host, const struct nlm_selection *selection)
{
	size_t dropped = 0;

	TABLE_FOREACH(entry, &host->lockowners) {
		struct nlm_lockowner *lockowner =
			container_of(entry, struct nlm_lockowner, in_host);

		if (nlm_selects(selection, lockowner->node, lockowner->state)) {
			free_lockowner(lockowner);
			dropped++;
		}
	}
	return dropped;
}

int nlm_transaction_begin(struct nlm_transaction *transaction, struct nlm_lockowner *lockowner,
			  struct waiter *waiter)
{
	int err = lock_begin(lockowner->holder, waiter);

	if (err)
		return err;
	lockowner->in_transaction = true;
	*transaction = (struct nlm_transaction){ lockowner->host, lockowner,
						 lock_holder_hold(lockowner->holder) };
	return 0;
}

int nlm_transaction_change(struct nlm_transaction *transaction, struct lock_range range, bool held)
{
	struct lock_holder *holder = transaction->holder;
	struct lock_conflict conflict;
	int err;

	mutex_unlock(&transaction->host->mutex);
	err = held ? lock_add(holder, &range, &conflict) : lock_remove(holder, &range);
	mutex_lock(&transaction->host->mutex);
	if (!lock_holder_is_revoked(holder))
		return err;
	transaction->lockowner = NULL;
	return -ESTALE;
}

void nlm_transaction_end(struct nlm_transaction *transaction)
{
	struct lock_holder *holder = transaction->holder;

	lock_end(holder);
	if (transaction->lockowner) {
		transaction->lockowner->in_transaction = false;
		nlm_lockowner_free_if_idle(transaction->lockowner);
	}
	if (!lock_holder_is_revoked(holder)) {
		lock_holder_put_async(holder);
		return;
	}
	/* The owner's last lock has gone, so the file is released before the reply. */
	mutex_unlock(&transaction->host->mutex);
	lock_holder_put(holder);
	mutex_lock(&transaction->host->mutex);
}

/*
 * An UNLOCK or CANCEL begins here even if its owner has nothing, so that it waits behind a LOCK
 * that is parked on the file. Otherwise that LOCK would take a lock that its client has given up.
 */
static int begin_request(struct nlm_transaction *transaction, struct nlm_host *host,
			 struct fs_node *node, const struct nlm_args *args, struct waiter *waiter)
{
	struct nlm_lockowner *lockowner = nlm_lockowner_find(host, node, &args->owner);
	int err = lockowner ? 0 : nlm_lockowner_add(host, node, &args->owner, &lockowner);

	if (err)
		return err;
	err = nlm_transaction_begin(transaction, lockowner, waiter);
	if (err)
		nlm_lockowner_free_if_idle(lockowner);
	return err;
}

static bool must_retry(int err)
{
	return err == -EPARKED || err == -EAGAIN;
}

static int lock_or_block(struct nlm_transaction *transaction, struct fs_node *node,
			 const struct nlm_args *args)
{
	int err = nlm_transaction_change(transaction, args->range, true);

	if (!err)
		nlm_blocks_note_lock(transaction->lockowner, &args->range);
	if (err != -EBUSY || !args->block)
		return err;
	return nlm_block_add(transaction->lockowner, node, args) ?: -ELOCKBLOCKED;
}

int nlm_lock(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
	     struct waiter *waiter)
{
	struct nlm_transaction transaction;
	int err;

	/* An unexport that came since the handle was resolved has already been past this host. */
	if (fs_export_retired(fs_info(node)->exp))
		return -ESTALE;
	err = begin_request(&transaction, host, node, args, waiter);
	if (err)
		return err;
	/* Only a later state counts, since an old request can arrive late. */
	transaction.lockowner->state = MAX(transaction.lockowner->state, args->state);
	/* A delegation may have been granted until the file had a lock owner. */
	err = fs_recall_conflicts(&(struct fs_caller){ .waiter = waiter }, node,
				  args->range.exclusive ? W_OK : R_OK);
	err = err ?: lock_or_block(&transaction, node, args);
	nlm_transaction_end(&transaction);
	return err;
}

int nlm_unlock(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
	       struct waiter *waiter)
{
	struct nlm_transaction transaction;
	int err = begin_request(&transaction, host, node, args, waiter);

	/* An owner that cannot even be made holds nothing. */
	if (err)
		return must_retry(err) ? err : 0;
	err = nlm_transaction_change(&transaction, args->range, false);
	if (!transaction.lockowner)
		err = 0;
	else if (!err)
		nlm_blocks_note_unlock(transaction.lockowner, &args->range);
	nlm_transaction_end(&transaction);
	return err;
}

int nlm_cancel(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
	       struct waiter *waiter)
{
	struct nlm_transaction transaction;
	int err = begin_request(&transaction, host, node, args, waiter);

	if (err)
		return must_retry(err) ? err : -EBUSY;
	err = nlm_block_cancel(&transaction, &args->range) ? 0 : -EBUSY;
	nlm_transaction_end(&transaction);
	return err;
}
