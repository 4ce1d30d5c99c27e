#include "nfs/fs/private.h"

enum {
	READINGS = 8
};

/* A batch runs on one thread, so it would gain nothing from the readings of another. */
static _Thread_local struct attr_reading readings[READINGS];

const struct attr_reading *attr_batch_find(struct rpc_batch_epoch batch, const struct fs_node *node)
{
	const struct attr_reading *reading = &readings[node->serial % READINGS];

	if (reading->node_serial != node->serial || !batch.began_ns ||
	    reading->batch.began_ns != batch.began_ns || reading->batch.serial != batch.serial ||
	    inode_changed_since(node->info.inode, reading->at.monotonic_ns))
		return NULL;
	return reading;
}

void attr_batch_add(struct rpc_batch_epoch batch, const struct fs_node *node, struct fs_instant at,
		    const struct statx *stx)
{
	struct attr_reading *reading = &readings[node->serial % READINGS];

	/* Other file systems may answer each user differently. */
	if (!node->mnt->is_local)
		return;
	reading->node_serial = node->serial;
	reading->batch = batch;
	reading->at = at;
	reading->stx = *stx;
}
