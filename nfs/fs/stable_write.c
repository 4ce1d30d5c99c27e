/*
 * Stable WRITEs, which wait for their sync as parked requests rather than on a thread each.
 *
 * The first to park on a file starts a syncer, once the loop has run the rest of its batch. Each of
 * its syncs answers all who were waiting when it began.
 *
 * Parked WRITEs hold their client's slots, which a hung disk must not keep from other exports. So
 * when a sync is overdue, those who wait for it run again from the start. Then, as past the limits,
 * a WRITE blocks like any other change, and so meets its export's gate.
 */
#include "nfs/fs/private.h"
#include "rpc/rpc.h"
#include "rpc/sched/xprt.h"

#define MAX_PARKED_BYTES (16 * MiB) /* of one volume */
#define REQUEST_BYTES	 (8 * KiB)  /* what a call holds besides its data */

enum {
	OVERDUE_TICKS = 3 /* two whole seconds */
};

static struct stable_export *stable_of(const struct fs_node *node)
{
	return &node->info.exp->stable;
}

static size_t weight_of(const struct fs_write *write)
{
	return REQUEST_BYTES + (size_t)write->result;
}

/* False if no one is waiting, which ends the syncer. */
static bool cover_waiting(struct fs_node *node)
{
	struct stable_export *stable = stable_of(node);
	bool any;

	pthread_mutex_lock(&stable->lock);
	node->covered = node->parked;
	node->parked = NULL;
	node->sync_ticks = 0;
	node->has_syncer = any = node->covered != NULL;
	if (!any) {
		LIST_REMOVE(node, in_syncing);
		stable->syncers--;
	}
	pthread_mutex_unlock(&stable->lock);
	return any;
}

static void answer_covered(struct fs_node *node, int err)
{
	struct stable_export *stable = stable_of(node);
	struct fs_write *covered;

	pthread_mutex_lock(&stable->lock);
	covered = node->covered;
	node->covered = NULL;
	pthread_mutex_unlock(&stable->lock);

	for (struct fs_write *write; (write = covered);) {
		covered = write->next;
		stable->parked_bytes -= weight_of(write);
		write->result = write_outcome(node, write, err);
		rpc_req_wake(write->req);
	}
}

static void run_syncer(void *node)
{
	while (cover_waiting(node))
		answer_covered(node, sync_node(node));
	fs_node_put(node);
}

/* With no thread to be had, the client is told to try again: a WRITE can be repeated. */
static void start_syncer(struct rpc_task *task)
{
	struct fs_node *node = container_of(task, struct fs_node, syncer_task);

	if (rpc_run_in_background(run_syncer, node) == 0)
		return;
	while (cover_waiting(node))
		answer_covered(node, -EAGAIN);
	fs_node_put(node);
}

static bool has_room(const struct stable_export *stable)
{
	return !stable->overdue && stable->parked_bytes <= MAX_PARKED_BYTES &&
	       stable->syncers < rpc_settings.max_blocked;
}

bool stable_park(struct fs_node *node, struct rpc_req *req, struct fs_write *write)
{
	struct stable_export *stable = stable_of(node);
	bool first;

	pthread_mutex_lock(&stable->lock);
	if (!has_room(stable)) {
		pthread_mutex_unlock(&stable->lock);
		return false;
	}
	stable->parked_bytes += weight_of(write);
	write->req = req;
	rpc_req_park(req);
	write->next = node->parked;
	node->parked = write;
	first = !node->has_syncer;
	if (first) {
		node->has_syncer = true;
		LIST_INSERT_HEAD(&stable->syncing, node, in_syncing);
		stable->syncers++;
	}
	pthread_mutex_unlock(&stable->lock);

	if (first)
		rpc_loop_post(req->xprt->loop, &fs_node_get(node)->syncer_task, start_syncer);
	return true;
}

static void send_back(struct stable_export *stable, struct fs_write **list)
{
	for (struct fs_write *write; (write = *list);) {
		struct rpc_req *req = write->req;

		*list = write->next;
		stable->parked_bytes -= weight_of(write);
		write->req = NULL;
		rpc_req_wake(req);
	}
}

void stable_tick(struct fs_export *exp)
{
	struct stable_export *stable = &exp->stable;
	struct fs_node *node;

	pthread_mutex_lock(&stable->lock);
	stable->overdue = false;
	LIST_FOREACH(node, &stable->syncing, in_syncing) {
		if (++node->sync_ticks < OVERDUE_TICKS)
			continue;
		stable->overdue = true;
		send_back(stable, &node->covered);
		send_back(stable, &node->parked);
	}
	pthread_mutex_unlock(&stable->lock);
}

bool fs_write_resumes(struct fs_write *write)
{
	bool parked = write->req != NULL;

	write->req = NULL;
	return parked;
}
