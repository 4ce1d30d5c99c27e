/*
 * COPY and CLONE within this server: RFC 7862, section 4, 15.2, 15.8, 15.9 and 15.13.
 *
 * A small copy is done in the request. A large one runs on a thread of its own, and the client
 * hears the outcome by CB_OFFLOAD or OFFLOAD_STATUS. Where that cannot be, the request copies a
 * part and the client asks for the rest. Either way, what is reported as copied is stable.
 */
#include "nfs/v4/ops/copy.h"

#include <stdlib.h>

#include "nfs/base/settings.h"
#include "nfs/fs/extent.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/state.h"
#include "rpc/rpc.h"

enum {
	STEP = 4 * MiB, /* between looks for a cancellation */
	BACKGROUND_ABOVE = 16 * MiB,
	MAX_IN_REQUEST = 64 * MiB,
	MAX_RUNNING = 16,
	MAX_PER_CLIENT = 256, /* running, or ended and remembered */
	NOTICE_SIZE = 256,
};

struct nfs4_copy {
	struct nfs4_client *client; /* a reference, while it runs */
	struct nfs4_principal starter;
	struct fs_caller caller;
	struct fs_copy range;
	struct fs_handle target;
	uint32_t id;
	uint64_t verifier;
	_Atomic uint64_t copied;
	atomic_bool cancelled;

	/* Under the client's lock. Until it has ended, only its thread may free it. */
	LIST_ENTRY(nfs4_copy) link;
	bool disowned;		      /* the client wants to hear no more of it */
	struct rpc_req_queue cancels; /* parked until it has ended */
	int64_t ended_at;
	nfs4_status_t status;

	gid_t groups[];
};

static atomic_uint running;

static void get_range(struct compound *c, struct nfs4_stateid stateids[2], struct fs_copy *range)
{
	stateids[0] = nfs4_get_stateid(c->in);
	stateids[1] = nfs4_get_stateid(c->in);
	*range = (struct fs_copy){ .from = c->saved.object.node, .to = c->current.object.node };
	range->from_offset = xdr_get_u64(c->in);
	range->to_offset = xdr_get_u64(c->in);
	range->len = xdr_get_u64(c->in);
}

/* The target comes last, so that the thread is left as the user who may write it. */
static nfs4_status_t authorise(struct compound *c, const struct nfs4_stateid stateids[2],
			       const struct fs_copy *range, uint64_t *source_size)
{
	struct fs_attr attr;
	nfs4_status_t status = nfs4_begin_io(c, &c->saved, &stateids[0], NFS4_SHARE_READ, &attr);

	if (status)
		return status;
	*source_size = attr.stx.stx_size;
	if (range->from_offset > *source_size || range->len > *source_size - range->from_offset)
		return NFSERR_INVAL;
	return nfs4_begin_io(c, &c->current, &stateids[1], NFS4_SHARE_WRITE, &attr);
}

nfs4_status_t nfs4_clone(struct compound *c)
{
	struct nfs4_stateid stateids[2];
	struct fs_copy range;
	uint64_t size;

	get_range(c, stateids, &range);
	return authorise(c, stateids, &range, &size)
		       ?: nfs4_status(fs_clone(&c->current.object.caller, &range));
}

/* An error after some progress is left for the client's next attempt to meet. */
static int run(struct nfs4_copy *copy)
{
	struct fs_copy step = copy->range;
	uint64_t first_verifier = 0, verifier;
	ssize_t copied = 0;
	int err;

	while (copy->copied < copy->range.len && !copy->cancelled) {
		step.len = MIN(copy->range.len - copy->copied, STEP);
		copied = fs_copy(&copy->caller, &step, copy->copied ? &verifier : &first_verifier);
		if (copied <= 0)
			break;
		step.from_offset += (uint64_t)copied;
		step.to_offset += (uint64_t)copied;
		copy->copied += (uint64_t)copied;
		if (rpc_settings.force_defer_times)
			usleep(rpc_settings.force_defer_ms *
			       1000); /* so that a test can catch it running */
	}
	if (copied < 0 && copy->copied == 0)
		return (int)copied;
	err = fs_commit(&copy->caller, step.to, &copy->verifier);
	return err ?: copy->copied > 0 && copy->verifier != first_verifier ? -EIO : 0;
}

static void put_response(struct xdr_out *out, const struct nfs4_stateid *callback_id,
			 uint64_t count, uint64_t verifier)
{
	xdr_put_u32(out, callback_id != NULL);
	if (callback_id)
		nfs4_put_stateid(out, callback_id);
	xdr_put_u64(out, count);
	xdr_put_u32(out, callback_id ? NFS_UNSTABLE : NFS_FILE_SYNC);
	xdr_put_u64(out, verifier);
}

static struct nfs4_stateid stateid_of(const struct nfs4_copy *copy)
{
	return (struct nfs4_stateid){ 1, copy->client->id, copy->id };
}

static void put_notice(struct xdr_out *out, const struct nfs4_copy *copy, nfs4_status_t status)
{
	struct nfs4_stateid stateid = stateid_of(copy);

	xdr_put_u32(out, OP_CB_OFFLOAD);
	xdr_put_opaque(out, fs_handle_bytes(&copy->target));
	nfs4_put_stateid(out, &stateid);
	xdr_put_u32(out, status);
	if (status)
		xdr_put_u64(out, 0);
	else
		put_response(out, NULL, copy->copied, copy->verifier);
}

static void forget(struct nfs4_copy *copy)
{
	LIST_REMOVE(copy, link);
	free(copy);
}

static void run_in_background(void *arg)
{
	struct nfs4_copy *copy = arg;
	struct nfs4_client *client = copy->client;
	struct fs_copy range = copy->range;
	nfs4_status_t status = nfs4_status(cred_assume(&copy->caller.cred) ?: run(copy));
	uint8_t notice[NOTICE_SIZE];
	struct xdr_out out = xdr_out_make(notice, sizeof(notice));
	struct rpc_req *cancel;
	bool cancelled;

	put_notice(&out, copy, status);
	pthread_mutex_lock(&client->lock);
	copy->ended_at = clock_ms();
	copy->status = status;
	cancelled = copy->disowned;
	TAILQ_FOREACH_SAFE(cancel, &copy->cancels, link)
		rpc_req_wake(cancel);
	if (client->dead)
		forget(copy);
	pthread_mutex_unlock(&client->lock);

	fs_node_put(range.from);
	fs_node_put(range.to);
	running--;
	if (!cancelled)
		nfs4_call_back(client, xdr_written(&out));
	nfs4_client_put(client);
}

static size_t count_copies(const struct nfs4_client *client)
{
	const struct nfs4_copy *copy;
	size_t count = 0;

	LIST_FOREACH(copy, &client->copies, link)
		count++;
	return count;
}

/* Takes @copy if it returns true. The thread waits for the client's lock before it can end. */
static bool start_in_background(struct compound *c, struct nfs4_copy *copy)
{
	struct nfs4_client *client = c->client;
	bool started = running++ < MAX_RUNNING;

	pthread_mutex_lock(&client->lock);
	copy->client = client;
	copy->starter = nfs4_caller(c);
	copy->id = nfs4_new_state_id(client);
	started = started && !client->dead && nfs4_backchannel_is_up(c->session) &&
		  c->session->back.auth.usable && count_copies(client) < MAX_PER_CLIENT &&
		  rpc_run_in_background(run_in_background, copy) == 0;
	if (started) {
		struct nfs4_stateid stateid = stateid_of(copy);

		nfs4_client_get(client);
		fs_node_get(copy->range.from);
		fs_node_get(copy->range.to);
		LIST_INSERT_HEAD(&client->copies, copy, link);
		put_response(c->out, &stateid, 0, 0);
	} else {
		running--;
	}
	pthread_mutex_unlock(&client->lock);
	return started;
}

static struct nfs4_copy *copy_new(const struct nfs_object *target, const struct fs_copy *range)
{
	const struct fs_cred *cred = &target->caller.cred;
	struct nfs4_copy *copy = calloc(1, sizeof(*copy) + cred->ngroups * sizeof(gid_t));

	if (!copy)
		return NULL;
	copy->caller = target->caller;
	for (size_t i = 0; i < cred->ngroups; i++)
		copy->groups[i] = cred->groups[i];
	copy->caller.cred.groups = copy->groups;
	copy->range = *range;
	TAILQ_INIT(&copy->cancels);
	copy->target = fs_info(target->node)->handle;
	return copy;
}

/* 15.2.3. The kernel would see an overlap only within one step. */
static bool is_same_file(const struct fs_copy *range)
{
	struct fs_inode_id from = fs_info(range->from)->id, to = fs_info(range->to)->id;

	return from.dev == to.dev && from.ino == to.ino;
}

nfs4_status_t nfs4_copy(struct compound *c)
{
	struct nfs4_stateid stateids[2];
	struct nfs4_copy *copy;
	struct fs_copy range;
	nfs4_status_t status;
	bool synchronous;
	uint64_t size;

	get_range(c, stateids, &range);
	xdr_get_bool(c->in); /* it is always consecutive */
	synchronous = xdr_get_bool(c->in);
	if (xdr_get_u32(c->in) > 0)
		return NFSERR_NOTSUPP; /* from another server */
	status = authorise(c, stateids, &range, &size);
	if (status)
		return status;
	if (is_same_file(&range))
		return NFSERR_INVAL;
	range.len = range.len ?: size - range.from_offset;
	copy = copy_new(&c->current.object, &range);
	if (!copy)
		return NFSERR_DELAY;

	synchronous = synchronous || range.len <= BACKGROUND_ABOVE || !start_in_background(c, copy);
	if (synchronous) {
		copy->range.len = MIN(range.len, MAX_IN_REQUEST);
		status = nfs4_status(run(copy));
		put_response(c->out, NULL, copy->copied, copy->verifier);
		free(copy);
	}
	xdr_put_bool(c->out, true);
	xdr_put_bool(c->out, synchronous);
	return status;
}

/* A copy is the business of whoever started it, and of those who may write its target. */
static bool may_direct(const struct compound *c, const struct nfs4_copy *copy, bool may_write)
{
	return nfs4_caller_answers_for(c, &copy->starter) ||
	       (may_write &&
		slice_equal(fs_handle_bytes(&copy->target),
			    fs_handle_bytes(&fs_info(c->current.object.node)->handle)));
}

/* Runs @action on the copy that the arguments name, under the client's lock. */
static nfs4_status_t with_copy(struct compound *c,
			       nfs4_status_t (*action)(struct compound *c, struct nfs4_copy *copy))
{
	const struct nfs_object *file = &c->current.object;
	bool may_write = file->node && fs_access(&file->caller, file->node, W_OK) > 0;
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	nfs4_status_t status = nfs4_lock_for_stateid(c, &c->current, &stateid);
	struct nfs4_copy *copy;

	if (status)
		return status;
	LIST_FOREACH(copy, &c->client->copies, link) {
		if (copy->id == stateid.id)
			break;
	}
	status = copy && may_direct(c, copy, may_write) ? action(c, copy) : NFS4ERR_BAD_STATEID;
	pthread_mutex_unlock(&c->client->lock);
	return status;
}

static nfs4_status_t put_status(struct compound *c, struct nfs4_copy *copy)
{
	xdr_put_u64(c->out, copy->copied);
	xdr_put_u32(c->out, copy->ended_at != 0);
	if (copy->ended_at)
		xdr_put_u32(c->out, copy->status);
	return NFS_OK;
}

nfs4_status_t nfs4_offload_status(struct compound *c)
{
	return with_copy(c, put_status);
}

/* Returns whether it had ended, and so is gone. */
static bool disown(struct nfs4_copy *copy)
{
	copy->cancelled = copy->disowned = true;
	if (!copy->ended_at)
		return false;
	forget(copy);
	return true;
}

/* The reply waits for the step under way, which could otherwise overwrite the client's next WRITE.
 */
static nfs4_status_t cancel_and_wait(struct compound *c, struct nfs4_copy *copy)
{
	if (disown(copy))
		return NFS_OK;
	rpc_req_park(c->req);
	TAILQ_INSERT_TAIL(&copy->cancels, c->req, link);
	return NFS4_DEFER;
}

nfs4_status_t nfs4_offload_cancel(struct compound *c)
{
	return with_copy(c, cancel_and_wait);
}

void nfs4_copies_cancel(struct nfs4_client *client, bool (*doomed)(const struct fs_node *node))
{
	struct nfs4_copy *copy;

	pthread_mutex_lock(&client->lock);
	LIST_FOREACH_SAFE(copy, &client->copies, link) {
		if (!doomed)
			disown(copy);
		else if (!copy->ended_at && (doomed(copy->range.from) || doomed(copy->range.to)))
			copy->cancelled = true;
	}
	pthread_mutex_unlock(&client->lock);
}

void nfs4_copies_expire(struct nfs4_client *client)
{
	int64_t oldest = clock_ms() - nfs_settings.lease_s * INT64_C(1000);
	struct nfs4_copy *copy;

	pthread_mutex_lock(&client->lock);
	LIST_FOREACH_SAFE(copy, &client->copies, link) {
		if (copy->ended_at && copy->ended_at < oldest)
			forget(copy);
	}
	pthread_mutex_unlock(&client->lock);
}
