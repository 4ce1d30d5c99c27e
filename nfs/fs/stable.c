/*
 * Stable WRITEs, which wait for their sync as parked requests rather than on a thread each.
 *
 * The first to park on a file starts a syncer, once the loop has run the rest of its batch. Each of
 * its syncs answers all who were waiting when it began. Past the limits, which only a very slow or
 * hung disk reaches, a WRITE blocks like any other change, and so meets its export's gate.
 */
#include "nfs/fs/private.h"
#include "rpc/rpc.h"
#include "rpc/xprt.h"

#define MAX_PARKED_BYTES (16 * MiB) /* of one volume */
#define REQUEST_BYTES	 (8 * KiB)  /* what a call holds besides its data */

static size_t weight_of(const struct fs_write *write)
{
	return REQUEST_BYTES + (size_t)write->result;
}

static struct fs_write *take_waiting(struct fs_node *node)
{
	struct fs_write *waiting;

	pthread_mutex_lock(&node->sync_lock);
	waiting = node->parked;
	node->parked = NULL;
	node->has_syncer = waiting != NULL;
	pthread_mutex_unlock(&node->sync_lock);
	return waiting;
}

static void answer(struct fs_node *node, struct fs_write *waiting, int err)
{
	for (struct fs_write *write; (write = waiting);) {
		waiting = write->next;
		node->info.volume->parked_bytes -= weight_of(write);
		write->result = write_outcome(node, write, err);
		rpc_req_wake(write->req);
	}
}

static void end_syncer(struct fs_node *node)
{
	node->info.volume->syncers--;
	fs_node_put(node);
}

static void run_syncer(void *node)
{
	for (struct fs_write *waiting; (waiting = take_waiting(node));)
		answer(node, waiting, sync_node(node));
	end_syncer(node);
}

/* With no thread to be had, the client is told to try again: a WRITE can be repeated. */
static void start_syncer(struct rpc_task *task)
{
	struct fs_node *node = container_of(task, struct fs_node, syncer_task);

	if (rpc_run_in_background(run_syncer, node) == 0)
		return;
	for (struct fs_write *waiting; (waiting = take_waiting(node));)
		answer(node, waiting, -EAGAIN);
	end_syncer(node);
}

bool stable_park(struct fs_node *node, struct rpc_req *req, struct fs_write *write)
{
	struct fs_volume *volume = node->info.volume;
	bool first;

	if (volume->parked_bytes > MAX_PARKED_BYTES || volume->syncers >= rpc_settings.max_blocked)
		return false;
	volume->parked_bytes += weight_of(write);
	write->req = req;
	rpc_req_park(req);

	pthread_mutex_lock(&node->sync_lock);
	write->next = node->parked;
	node->parked = write;
	first = !node->has_syncer;
	node->has_syncer = true;
	pthread_mutex_unlock(&node->sync_lock);

	if (first) {
		volume->syncers++;
		rpc_loop_post(req->xprt->loop, &fs_node_get(node)->syncer_task, start_syncer);
	}
	return true;
}

bool fs_write_resumes(struct fs_write *write)
{
	bool parked = write->req != NULL;

	write->req = NULL;
	return parked;
}
