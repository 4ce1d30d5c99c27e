#include "nfs/common/payload.h"

#include "nfs/common/limits.h"
#include "rpc/mem/pipe.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"

/* Below this, a copy costs less than two splices. */
#define SPLICE_MIN (32 * KiB)

/* The length goes out only after the pipe is full, so a truncation cannot leave a short record. */
static ssize_t put_spliced(struct rpc_req *req, struct fs_node *node, uint64_t offset, size_t len)
{
	struct rpc_pipe *pipe = fs_fits_pipe(offset, len) ? rpc_payload_pipe(req) : NULL;
	ssize_t got = pipe ? fs_read_to_pipe(node, offset, pipe, len) : -ENOBUFS;

	if (got > 0) {
		xdr_put_u32(&req->reply, (uint32_t)got);
		rpc_payload_splice(req, pipe);
	} else if (pipe) {
		rpc_pipe_put(pipe);
	}
	return got;
}

static ssize_t put_copied(struct rpc_req *req, struct fs_node *node, const struct nfs_read *read,
			  size_t len)
{
	struct xdr_out *out = &req->reply;
	ssize_t got = rpc_reply_reserve(req, XDR_UNIT + xdr_padded(len) + read->after);

	if (!got)
		got = fs_read(node, read->offset, out->base + out->len + XDR_UNIT, len);
	if (got >= 0) {
		xdr_put_u32(out, (uint32_t)got);
		if (read->inline_only)
			xdr_claim(out, (size_t)got);
		else
			rpc_payload_claim(req, (size_t)got);
	}
	return got;
}

static size_t room_for(const struct rpc_req *req, const struct nfs_read *read)
{
	size_t other = XDR_UNIT + read->after, room = rpc_reply_room(req);

	if (!read->inline_only)
		return rpc_payload_room(req, other);
	return room > other ? (room - other) & ~(XDR_UNIT - 1) : 0;
}

int nfs_put_file_data(struct rpc_req *req, const struct nfs_object *file, struct nfs_read *read)
{
	/* Stopping at the size that goes out with the data keeps the two consistent. */
	size_t wanted = read->offset < read->size ? MIN(read->count, read->size - read->offset) : 0;
	size_t len = MIN(wanted, room_for(req, read));
	ssize_t got = nfs_limit_data(req, file, len);

	if (got)
		return (int)got;
	if (wanted > 0 && len == 0)
		return -ETOOSMALL;
	if (read->may_splice && len >= SPLICE_MIN)
		got = put_spliced(req, file->node, read->offset, len);
	if (got <= 0)
		got = put_copied(req, file->node, read, len);
	if (got < 0)
		return (int)got;
	read->count = (uint32_t)got;
	read->eof = (size_t)got < len || read->offset + (uint64_t)got >= read->size;
	return 0;
}

int nfs_put_link_text(struct rpc_req *req, const struct nfs_object *link)
{
	char text[PATH_MAX];
	ssize_t len = fs_readlink(&link->caller, link->node, text);
	uint8_t *at;
	int err;

	if (len < 0)
		return (int)len;
	if ((size_t)len > rpc_payload_room(req, XDR_UNIT))
		return -ENAMETOOLONG;
	err = rpc_reply_reserve(req, XDR_UNIT + xdr_padded((size_t)len));
	if (err)
		return err;
	xdr_put_u32(&req->reply, (uint32_t)len);
	at = rpc_payload_claim(req, (size_t)len);
	if (at)
		memcpy(at, text, (size_t)len);
	return 0;
}

struct syncer_task {
	struct rpc_task task;
	struct fs_node *node;
};

static void start_syncer(struct rpc_task *task)
{
	struct syncer_task *syncer = container_of(task, struct syncer_task, task);

	fs_start_syncer(syncer->node);
	free(syncer);
}

/* Once the loop has run the rest of its batch, the first sync can cover those WRITEs too. */
static void start_syncer_after_batch(struct rpc_req *req, struct fs_node *node)
{
	struct syncer_task *syncer = malloc(sizeof(*syncer));

	if (!syncer) {
		fs_start_syncer(fs_node_get(node));
		return;
	}
	syncer->node = fs_node_get(node);
	rpc_loop_post(req->xprt->loop, &syncer->task, start_syncer);
}

int nfs_write(struct rpc_req *req, const struct nfs_object *file, uint64_t offset,
	      struct slice data, bool stable)
{
	struct fs_write *write = &nfs_req_state(req)->write;
	int err = nfs_limit_data(req, file, data.len)
			  ?: fs_write(&file->caller, file->node, offset, data, stable, write);

	if (write->needs_syncer) {
		write->needs_syncer = false;
		start_syncer_after_batch(req, file->node);
	}
	return err;
}
