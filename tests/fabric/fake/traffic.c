/*
 * Work requests and completions. A thread of its own plays the adapters, so memory that is freed
 * or deregistered between a post and its completion is found out.
 */
#include "tests/fabric/fake/private.h"

void works_init(struct works *works)
{
	TAILQ_INIT(&works->list);
}

static void works_add(struct works *works, struct work *work)
{
	TAILQ_INSERT_TAIL(&works->list, work, link);
	works->count++;
}

static struct work *works_remove(struct works *works, struct work *work)
{
	if (work) {
		TAILQ_REMOVE(&works->list, work, link);
		rule(TAILQ_FIRST(&works->list) != work); /* the static analyzer cannot tell */
		works->count--;
	}
	return work;
}

static struct work *works_take(struct works *works)
{
	return works_remove(works, TAILQ_FIRST(&works->list));
}

void works_drop(struct works *works, const struct pair *of)
{
	struct work *work;

	TAILQ_FOREACH_SAFE(work, &works->list, link) {
		if (!of || work->pair == of)
			free(works_remove(works, work));
	}
}

void works_disown(struct works *works, const struct pair *of)
{
	struct work *work;

	TAILQ_FOREACH(work, &works->list, link) {
		if (work->pair == of)
			work->pair = NULL;
	}
}

static bool is_read(const struct work *work)
{
	return work->wr.opcode == IBV_WR_RDMA_READ;
}

static bool is_iwarp(const struct pair *pair)
{
	return adapter_of(pair->qp.context)->spec.fabric == RDMA_FABRIC_IWARP;
}

static struct region *find_region(struct ibv_pd *pd, uint32_t key)
{
	struct region *region;

	LIST_FOREACH(region, &domain_of(pd)->regions, link) {
		if (region->mr.lkey == key && !region->invalidated)
			break;
	}
	return region;
}

/* NULL unless a region of @pd grants @access to all of @sge. */
static void *reach(struct ibv_pd *pd, struct ibv_sge sge, unsigned int access)
{
	struct region *region = find_region(pd, sge.lkey);
	uint64_t offset = region ? sge.addr - (uintptr_t)region->mr.addr : 0;

	if (!region || (region->access & access) != access || offset > region->mr.length ||
	    sge.length > region->mr.length - offset)
		return NULL;
	return (void *)(uintptr_t)sge.addr;
}

static void complete(struct pair *pair, struct work *work, enum ibv_wc_status status)
{
	struct completions *queue = completions_of(pair->qp.send_cq);

	rule(queue->done.count < queue->cq.cqe);
	work->pair = pair;
	work->wc.wr_id = work->wr.wr_id;
	work->wc.status = status;
	work->wc.qp_num = pair->qp.qp_num;
	works_add(&queue->done, work);
	if (queue->armed)
		mailbox_put(mailbox_of(queue->cq.channel), &queue->cq);
	queue->armed = false;
}

void fake_fail_pair(struct pair *pair)
{
	struct work *work;

	TAILQ_FOREACH_SAFE(work, &pair->on_the_wire.list, link) {
		if (is_read(work))
			complete(pair, works_remove(&pair->on_the_wire, work), IBV_WC_WR_FLUSH_ERR);
	}
	works_drop(&pair->on_the_wire, NULL);
	while ((work = works_take(&pair->sends)) || (work = works_take(&pair->receives)))
		complete(pair, work, IBV_WC_WR_FLUSH_ERR);
	if (pair->qp.state != IBV_QPS_ERR && pair->qp.srq)
		mailbox_put(&adapter_of(pair->qp.context)->async, pair)->async =
			(struct ibv_async_event){ { .qp = &pair->qp },
						  IBV_EVENT_QP_LAST_WQE_REACHED };
	pair->qp.state = IBV_QPS_ERR;
	fake_announce_work();
}

static struct works *receives_of(struct pair *pair)
{
	return pair->qp.srq ? &shared_of(pair->qp.srq)->receives : &pair->receives;
}

static enum ibv_wc_status send_to(struct pair *peer, const struct work *send, const void *data)
{
	struct work *receive = works_take(receives_of(peer));
	void *to;

	if (!receive)
		return IBV_WC_RNR_RETRY_EXC_ERR;
	fake.census.shared_slots -= !!peer->qp.srq;
	if (send->sge.length > receive->sge.length) {
		complete(peer, receive, IBV_WC_LOC_LEN_ERR);
		fake_fail_pair(peer);
		return IBV_WC_REM_INV_REQ_ERR;
	}
	to = reach(peer->qp.pd, receive->sge, IBV_ACCESS_LOCAL_WRITE);
	rule(to);
	memcpy(to, data, send->sge.length);
	receive->wc.byte_len = send->sge.length;
	if (send->wr.opcode == IBV_WR_SEND_WITH_INV) {
		struct region *region = find_region(peer->qp.pd, send->wr.invalidate_rkey);

		if (region)
			region->invalidated = true;
		receive->wc.wc_flags = IBV_WC_WITH_INV;
		receive->wc.invalidated_rkey = send->wr.invalidate_rkey;
	}
	complete(peer, receive, IBV_WC_SUCCESS);
	return IBV_WC_SUCCESS;
}

static enum ibv_wc_status execute(struct pair *pair, struct work *work)
{
	bool read = is_read(work);
	unsigned int sink = IBV_ACCESS_LOCAL_WRITE | (is_iwarp(pair) ? IBV_ACCESS_REMOTE_WRITE : 0);
	struct ibv_sge there = { work->wr.wr.rdma.remote_addr, work->sge.length,
				 work->wr.wr.rdma.rkey };
	void *local = work->data, *remote;

	if (!pair->peer || pair->peer->qp.state == IBV_QPS_ERR)
		return IBV_WC_RETRY_EXC_ERR;
	if (work->sge.length > 0 && !work->copied)
		local = reach(pair->qp.pd, work->sge, read ? sink : 0);
	rule(local);
	if (!read && work->wr.opcode != IBV_WR_RDMA_WRITE)
		return send_to(pair->peer, work, local);
	if (there.length == 0)
		return IBV_WC_SUCCESS;

	remote = reach(pair->peer->qp.pd, there,
		       read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
	if (!remote)
		return IBV_WC_REM_ACCESS_ERR;
	memcpy(read ? local : remote, read ? remote : local, there.length);
	return IBV_WC_SUCCESS;
}

/* Whether the next work request can start. If so, it is taken from a stall's allowance. */
static bool may_start(struct pair *pair)
{
	uint32_t length = TAILQ_FIRST(&pair->sends.list)->sge.length;

	/* The server lets the client retry a Send that finds no Receive, except on iWARP. */
	if (!fake_is_server(pair->qp.context))
		return !pair->peer || pair->peer->qp.state == IBV_QPS_ERR || is_iwarp(pair) ||
		       receives_of(pair->peer)->count > 0;
	if (fake.delayed && !has_habit(pair->qp.context, FAKE_COMPLETES_EARLY))
		return false;
	if (!fake.stalled)
		return true;
	if (fake.allowance <= length)
		return false;
	fake.allowance -= length;
	return true;
}

static void finish(struct pair *pair, struct work *work)
{
	enum ibv_wc_status status = execute(pair, work);

	if (status != IBV_WC_SUCCESS || pair->signal_all || work->wr.send_flags & IBV_SEND_SIGNALED)
		complete(pair, work, status);
	else
		free(work);
	if (status != IBV_WC_SUCCESS)
		fake_fail_pair(pair);
}

/* Returns what goes on the wire in the place of @work, which may have completed. */
static struct work *hand_to_tcp(struct pair *pair, struct work *work)
{
	bool signalled = work->wr.send_flags & IBV_SEND_SIGNALED;
	const void *data = work->data;
	struct work *copy;

	if (is_read(work) || (!signalled && work->sge.length >= 4 * KiB))
		return work;
	if (!work->copied && work->sge.length > 0)
		data = reach(pair->qp.pd, work->sge, 0);
	rule(data);
	copy = fake_allocate(sizeof(*copy) + work->sge.length);
	*copy = *work;
	copy->copied = true;
	copy->wr.send_flags &= ~IBV_SEND_SIGNALED;
	memcpy(copy->data, data, work->sge.length);
	if (signalled)
		complete(pair, work, IBV_WC_SUCCESS);
	else
		free(work);
	return copy;
}

static void advance(struct pair *pair)
{
	while (pair->sends.count > 0 && may_start(pair)) {
		struct work *work = works_take(&pair->sends);

		if (has_habit(pair->qp.context, FAKE_COMPLETES_EARLY))
			works_add(&pair->on_the_wire, hand_to_tcp(pair, work));
		else
			finish(pair, work);
	}
	while (pair->on_the_wire.count > 0 && !fake.delayed)
		finish(pair, works_take(&pair->on_the_wire));
}

void *fake_run_wire(void *arg)
{
	struct pair *pair;
	LOCKED;

	for (;;) {
		LIST_FOREACH(pair, &fake.pairs, link)
			advance(pair);
		fake_await_work();
	}
}

void fake_cut_cables(void)
{
	struct pair *pair;
	LOCKED;

	LIST_FOREACH(pair, &fake.pairs, link)
		pair->peer = NULL;
}

static void queue_send(struct pair *pair, const struct ibv_send_wr *wr)
{
	struct ibv_sge sge = wr->num_sge ? *wr->sg_list : (struct ibv_sge){ 0 };
	size_t copied = wr->send_flags & IBV_SEND_INLINE ? sge.length : 0;
	struct work *work = fake_allocate(sizeof(*work) + copied);
	const struct work *earlier;

	rule(wr->num_sge == (sge.length > 0) && copied <= pair->cap.max_inline_data);
	rule(sge.length <= adapter_of(pair->qp.context)->spec.max_message);
	rule(pair->posted - pair->reclaimed < pair->cap.max_send_wr);
	TAILQ_FOREACH(earlier, &pair->on_the_wire.list, link)
		rule(!is_read(earlier) ||
		     pair->posted + 1 - earlier->position < pair->cap.max_send_wr);
	rule(wr->opcode != IBV_WR_SEND_WITH_INV ||
	     !adapter_of(pair->qp.context)->spec.no_invalidation);
	work->wr = *wr;
	work->sge = sge;
	work->copied = copied > 0;
	work->position = ++pair->posted;
	if (copied)
		memcpy(work->data, (void *)(uintptr_t)sge.addr, copied);
	works_add(&pair->sends, work);
	if (fake_is_server(pair->qp.context)) {
		fake.census.signalled += !!(wr->send_flags & IBV_SEND_SIGNALED);
		fake.census.inline_sends += copied > 0;
	}
}

/* 0, or the error with which the provider refuses @wr. */
static int refusal(const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	if (fake_fault("ibv_post_send"))
		return errno;
	if (qp->state == IBV_QPS_ERR && has_habit(qp->context, FAKE_REFUSES_POSTS_AFTER_ERROR))
		return EINVAL;
	if (wr->opcode == IBV_WR_SEND_WITH_INV &&
	    has_habit(qp->context, FAKE_REFUSES_SEND_WITH_INV))
		return EINVAL;
	return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct pair *pair = pair_of(qp);
	int err = 0;
	LOCKED;

	rule(qp->state != IBV_QPS_INIT);
	fake.census.posts += fake_is_server(qp->context);
	for (; wr && !(err = refusal(qp, wr)); wr = wr->next)
		queue_send(pair, wr);
	fake_announce_work();
	if (qp->state == IBV_QPS_ERR && has_habit(qp->context, FAKE_LOSES_POSTS_AFTER_ERROR))
		works_drop(&pair->sends, NULL);
	else if (qp->state == IBV_QPS_ERR)
		fake_fail_pair(pair);
	if (!err)
		return 0;
	*bad = wr;
	fake.census.refused_posts++;
	return has_habit(qp->context, FAKE_NEGATIVE_ERRORS) ? -err : err;
}

static void queue_receives(struct works *receives, int depth, const struct ibv_recv_wr *wr)
{
	for (; wr; wr = wr->next) {
		struct work *work = fake_allocate(sizeof(*work));

		rule(receives->count < depth && wr->num_sge == 1);
		work->wr.wr_id = wr->wr_id;
		work->sge = *wr->sg_list;
		works_add(receives, work);
	}
	fake_announce_work();
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct pair *pair = pair_of(qp);
	LOCKED;

	*bad = wr;
	if (fake_fault("ibv_post_recv"))
		return has_habit(qp->context, FAKE_NEGATIVE_ERRORS) ? -errno : errno;
	queue_receives(&pair->receives, (int)pair->cap.max_recv_wr, wr);
	return 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct shared *shared = shared_of(srq);
	LOCKED;

	*bad = wr;
	if (fake_fault("ibv_post_srq_recv"))
		return errno;
	fake.census.shared_slots -= shared->receives.count;
	queue_receives(&shared->receives, shared->depth, wr);
	fake.census.shared_slots += shared->receives.count;
	return 0;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	struct works *done = &completions_of(cq)->done;
	struct work *work;
	int count = 0;
	LOCKED;

	if (fake_fault("ibv_poll_cq"))
		return -1;
	TAILQ_FOREACH_SAFE(work, &done->list, link) {
		if (count == most)
			break;
		wcs[count++] = work->wc;
		if (work->pair)
			work->pair->reclaimed = MAX(work->pair->reclaimed, work->position);
		fake.census.send_completions += work->position && fake_is_server(cq->context);
		free(works_remove(done, work));
	}
	return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	LOCKED;
	if (fake_fault("ibv_req_notify_cq"))
		return errno;
	completions_of(cq)->armed = true;
	return 0;
}

const struct ibv_context_ops fake_ops = {
	.post_send = post_send,
	.post_recv = post_recv,
	.post_srq_recv = post_srq_recv,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
};
