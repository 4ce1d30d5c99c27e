#include "nfs/common/payload.h"

#include "nfs/common/limits.h"
#include "rpc/mem/pipe.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"

/* Below this, a copy costs less than two splices. */
#define SPLICE_MIN (32 * KiB)

struct start_task {
	struct rpc_task task;
	struct fs_node *node;
	void (*start)(struct fs_node *node);
};

static void run_start(struct rpc_task *task)
{
	struct start_task *starter = container_of(task, struct start_task, task);

	starter->start(starter->node);
	free(starter);
}

/* Once the loop has run the rest of its batch, one sync or submission can cover those calls too. */
static void start_after_batch(struct rpc_req *req, struct fs_node *node,
			      void (*start)(struct fs_node *node))
{
	struct start_task *starter = malloc(sizeof(*starter));

	if (!starter) {
		start(fs_node_get(node));
		return;
	}
	starter->node = fs_node_get(node);
	starter->start = start;
	rpc_loop_post(req->xprt->loop, &starter->task, run_start);
}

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

/* Reads into the reply, where the data will follow its length. */
static ssize_t read_into_reply(struct rpc_req *req, const struct nfs_object *file,
			       const struct nfs_read *read, size_t len, bool direct)
{
	size_t whole_blocks = roundup(len, FS_DIRECT_ALIGNMENT);
	struct fs_read *state = &nfs_req_state(req)->read;
	int err = direct ? rpc_reply_align(req, XDR_UNIT, whole_blocks + read->after,
					   FS_DIRECT_ALIGNMENT)
			 : -ENOSPC;
	bool aligned = !err;
	uint8_t *place;

	if (err == -ENOSPC)
		err = rpc_reply_reserve(req, XDR_UNIT + xdr_padded(len) + read->after);
	if (err)
		return err;
	place = req->reply.base + req->reply.len + XDR_UNIT;
	if (aligned)
		return fs_read_direct(&file->caller, file->node, read->attr, read->offset, place,
				      len, state);
	return fs_read(&file->caller, file->node, read->offset, place, len, state);
}

static ssize_t put_copied(struct rpc_req *req, const struct nfs_object *file,
			  const struct nfs_read *read, size_t len, bool direct)
{
	struct fs_read *state = &nfs_req_state(req)->read;
	ssize_t got = read_into_reply(req, file, read, len, direct);
	struct xdr_out *out = &req->reply;

	if (state->needs_start) {
		state->needs_start = false;
		start_after_batch(req, file->node, fs_start_reads);
	}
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
	bool direct = file->entry->direct_read && read->offset % FS_DIRECT_ALIGNMENT == 0;
	/* Stopping at the size that goes out with the data keeps the two consistent. */
	uint64_t size = read->attr->stx.stx_size;
	size_t wanted = read->offset < size ? MIN(read->count, size - read->offset) : 0;
	size_t len = MIN(wanted, room_for(req, read));
	ssize_t got = nfs_limit_data(req, file, len);

	if (got)
		return (int)got;
	if (wanted > 0 && len == 0)
		return -ETOOSMALL;
	if (read->may_splice && !direct && len >= SPLICE_MIN)
		got = put_spliced(req, file->node, read->offset, len);
	if (got <= 0)
		got = put_copied(req, file, read, len, direct && len > 0);
	if (got < 0)
		return (int)got;
	read->count = (uint32_t)got;
	read->eof = (size_t)got < len || read->offset + (uint64_t)got >= size;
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

int nfs_write(struct rpc_req *req, const struct nfs_object *file, uint64_t offset,
	      struct slice data, bool stable)
{
	struct fs_write *write = &nfs_req_state(req)->write;
	int err = nfs_limit_data(req, file, data.len)
			  ?: fs_write(&file->caller, file->node, offset, data, stable, write);

	if (write->needs_syncer) {
		write->needs_syncer = false;
		start_after_batch(req, file->node, fs_start_syncer);
	}
	return err;
}
