#include "nfs/fs/delegation.h"
#include "nfs/fs/hidden.h"
#include "nfs/fs/private.h"
#include "rpc/util/settings.h"

enum {
	MAX_INODES = 4, /* that one change touches */
	MODE_TURN_TIMEOUT_MS = 2000,
};

static bool (*holds_back)(const struct fs_inode *inode, uint32_t volume);

static struct wait_reason for_testing = { .name = "forced_change" };
static struct waitq forced_waiters = WAITQ_INIT(forced_waiters, &for_testing);

/* Whatever else a foreign caller changed, it would do with the rights of the file's owner. */
static bool changes_only_data(const struct change *change)
{
	const struct fs_sattr *sattr = change->sattr;

	if (change->op != CHANGE_SETATTR)
		return change->op == CHANGE_WRITE;
	return sattr->valid == FS_SET_SIZE ||
	       (sattr->valid == (FS_SET_SIZE | FS_SET_MTIME) && sattr->mtime.tv_nsec == UTIME_NOW);
}

static bool leads_to_hidden(const struct fs_inode *inode)
{
	return inode && fs_leads_to_hidden(inode->id);
}

void change_hold_back(bool (*is_held_back)(const struct fs_inode *inode, uint32_t volume))
{
	holds_back = is_held_back;
}

static bool must_wait(const struct change *change)
{
	const struct fs_node *near = change->node ?: change->from.dir;
	uint32_t volume = near ? fs_info(near)->volume : 0;

	if (!holds_back || change->op == CHANGE_LEND_MODE)
		return false;
	return (change->inode && holds_back(change->inode, volume)) ||
	       (change->replaced && holds_back(change->replaced, volume));
}

static int refusal_of(const struct change *change)
{
	if (change->caller->read_only)
		return -EROFS;
	if (unlikely(cred_is_foreign(&change->caller->cred)) && !changes_only_data(change))
		return -EACCES;
	if (change->from.dir &&
	    (leads_to_hidden(change->inode) || leads_to_hidden(change->replaced)))
		return -EACCES;
	return must_wait(change) ? -EAGAIN : 0;
}

/* Under --force-defer, a request is parked once at its first change, and woken at once. */
static int force_park(struct waiter *waiter)
{
	if (!unlikely(rpc_settings.force_defer_times) || !waiter ||
	    waiter->wait.queue == &forced_waiters)
		return 0;
	waitq_park(&forced_waiters, waiter, WAIT_FOREVER);
	waitq_wake_all(&forced_waiters, 0);
	return -EPARKED;
}

static bool sets_mode(const struct change *change)
{
	return change->op == CHANGE_LEND_MODE || change->op == CHANGE_SET_ACL ||
	       (change->op == CHANGE_SETATTR && change->sattr->valid & FS_SET_MODE);
}

/* On a server that lends itself modes, changes of one file's mode take turns. */
static bool needs_mode_turn(const struct change *change)
{
	return sets_mode(change) && !cred_overrides_modes();
}

static int take_mode_turn(struct fs_inode *inode, struct waiter *waiter)
{
	int err = 0;

	/* The disk may hang, and a parked request keeps one of its client's slots. */
	if (waiter && waitq_take_result(&inode->mode_waiters, waiter) == -ETIMEDOUT)
		return -EAGAIN;
	mutex_lock(&inode->mutex);
	while (inode->mode_is_changing && !waiter)
		inode_sleep(inode, &inode->mode_waiters);
	if (inode->mode_is_changing)
		err = waitq_park(&inode->mode_waiters, waiter, MODE_TURN_TIMEOUT_MS);
	inode->mode_is_changing = true;
	mutex_unlock(&inode->mutex);
	return err;
}

static void end_mode_turn(struct fs_inode *inode)
{
	mutex_lock(&inode->mutex);
	inode->mode_is_changing = false;
	waitq_wake_all(&inode->mode_waiters, 0);
	mutex_unlock(&inode->mutex);
}

/* Lists each inode that @change touches once, and returns their number. */
static size_t inodes_of(const struct change *change, struct fs_inode *inodes[MAX_INODES])
{
	size_t count = 0;

	if (change->inode)
		inodes[count++] = change->inode;
	if (change->replaced)
		inodes[count++] = change->replaced;
	if (change->from.dir)
		inodes[count++] = fs_inode_of(change->from.dir);
	if (change->to.dir &&
	    (!change->from.dir || fs_inode_of(change->from.dir) != fs_inode_of(change->to.dir)))
		inodes[count++] = fs_inode_of(change->to.dir);
	return count;
}

static void note_begun(struct fs_inode *inode, const struct fs_caller *caller)
{
	if (caller->client)
		change_attr_note_client(inode, caller->client);
	inode_note_changed(inode);
}

/* The change has been counted as in progress, so no delegation is granted behind this check. */
static int await_turn(const struct change *change, struct fs_inode *const *inodes, size_t count)
{
	int err = 0;

	/* A mode that the server lends itself is put back, and so concerns no client. */
	for (size_t i = 0; !err && i < count && change->op != CHANGE_LEND_MODE; i++)
		err = delegations_admit_change(change->caller, inodes[i]);
	if (!err && needs_mode_turn(change))
		err = take_mode_turn(change->inode, change->caller->waiter);
	return err;
}

/* Whether @change is a holder's own, and of a kind that the kernel counts against the lease. */
static bool pauses_lease(const struct change *change, const struct fs_inode *inode)
{
	return unlikely(inode->delegated) && change->op != CHANGE_WRITE;
}

static bool unlinks(const struct change *change, const struct fs_inode *inode)
{
	return inode == (change->op == CHANGE_REMOVE ? change->inode : change->replaced);
}

static const struct change_observer *observer_of(const struct change *change)
{
	return unlikely(change->caller->observer) && change->op != CHANGE_WRITE
		       ? change->caller->observer
		       : NULL;
}

/* Returns 0 with the thread acting for the caller. */
static int admit(const struct change *change)
{
	const struct change_observer *observer = observer_of(change);
	int err = refusal_of(change) ?: caller_assume(change->caller, NULL, 0);

	if (observer && err)
		observer->end(change, err);
	return err ?: observer ? observer->begin(change) : 0;
}

int change_begin(const struct change *change)
{
	const struct fs_caller *caller = change->caller;
	struct fs_inode *inodes[MAX_INODES];
	int err = admit(change) ?: force_park(caller->waiter);
	size_t count = err ? 0 : inodes_of(change, inodes);

	for (size_t i = 0; i < count; i++)
		inodes[i]->changes.in_progress++;
	err = err ?: await_turn(change, inodes, count);
	for (size_t i = 0; i < count; i++) {
		if (err) {
			inodes[i]->changes.in_progress--;
			continue;
		}
		note_begun(inodes[i], caller);
		if (pauses_lease(change, inodes[i]))
			delegations_pause(inodes[i], unlinks(change, inodes[i]));
	}
	return err;
}

void change_set_node(struct change *change, const struct fs_node *node)
{
	struct fs_inode *inode = fs_inode_of(node);

	change->node = node;
	change->inode = inode;
	inode->is_new = true;
	note_begun(inode, change->caller);
	inode->changes.in_progress++;
}

static void publish(struct inode_changes *changes, const struct fs_caller *caller, int64_t now)
{
	advance_time(&changes->last_ended_ns, now);
	atomic_store_explicit(&changes->last_request, caller->waiter, memory_order_release);
	changes->count++;
}

void change_end(const struct change *change, bool changed, int result)
{
	struct fs_inode *inodes[MAX_INODES];
	int64_t now = clock_ns();

	if (observer_of(change))
		observer_of(change)->end(change, MIN(result, 0));
	for (size_t count = inodes_of(change, inodes); count > 0; count--) {
		struct inode_changes *changes = &inodes[count - 1]->changes;

		if (changed)
			publish(changes, change->caller, now);
		if (pauses_lease(change, inodes[count - 1]))
			delegations_resume(inodes[count - 1]);
		changes->in_progress--;
	}
	if (needs_mode_turn(change))
		end_mode_turn(change->inode);
	if (change->op == CHANGE_WRITE && change->inode->write_holder)
		delegations_count_write(change->inode);
	if (sets_mode(change) && unlikely(change->inode->write_holder))
		delegations_check_mode(change->inode);
}
