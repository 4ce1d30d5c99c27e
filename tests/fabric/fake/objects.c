/* The verbs that query, make and destroy. Nothing may be destroyed while it is in use. */
#include "tests/fabric/fake/private.h"

#undef ibv_query_port
#undef ibv_reg_mr

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct buffer list = { 0 };
	struct link *link;
	LOCKED;

	LIST_FOREACH(link, &fake.links, link) {
		if (!link->removed)
			buffer_append(&list, &link->server.verbs.device, sizeof(void *));
	}
	buffer_append(&list, &(void *){ NULL }, sizeof(void *));
	return (struct ibv_device **)list.data;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	const struct fake_spec *spec = &adapter_of(context)->spec;
	LOCKED;

	*device_attr = (struct ibv_device_attr){
		.max_qp_wr = spec->max_qp_wr,
		.max_cqe = spec->max_cqe,
		.max_srq = !spec->no_srq,
		.max_srq_wr = spec->max_srq_wr,
		.max_qp_init_rd_atom = spec->max_reads,
		.max_sge = 1,
		.max_sge_rd = 1,
		.phys_port_cnt = 1,
		.device_cap_flags = spec->no_invalidation ? 0 : IBV_DEVICE_MEM_MGT_EXTENSIONS,
	};
	return fake_fault(__func__);
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	LOCKED;
	((struct ibv_port_attr *)port_attr)->max_msg_sz = adapter_of(context)->spec.max_message;
	return fake_fault(__func__);
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	LOCKED;
	entry->gid_type = adapter_of(context)->spec.fabric == RDMA_FABRIC_ROCE_V1
				  ? IBV_GID_TYPE_ROCE_V1
				  : IBV_GID_TYPE_ROCE_V2;
	return fake_fault("ibv_query_gid_ex");
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	LOCKED;
	struct letter *letter =
		fake_fault(__func__) ? NULL : mailbox_take(&adapter_of(context)->async);

	if (!letter)
		return -1;
	*event = letter->async;
	free(letter);
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct domain *domain;
	LOCKED;

	if (fake_fault(__func__))
		return NULL;
	domain = fake_new(sizeof(*domain));
	domain->pd.context = context;
	return &domain->pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	struct domain *domain = domain_of(pd);
	LOCKED;

	rule(domain->users == 0 && LIST_EMPTY(&domain->regions));
	fake_free(domain);
	return 0;
}

static bool is_exposed(const struct region *region)
{
	return fake_is_server(region->mr.context) &&
	       region->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	static uint32_t last_key;
	struct region *region;
	LOCKED;

	rule(length > 0 && iova == (uintptr_t)addr);
	if (fake_fault("ibv_reg_mr"))
		return NULL;
	region = fake_new(sizeof(*region));
	last_key++;
	region->mr = (struct ibv_mr){ pd->context, pd, addr, length, 0, last_key, last_key };
	region->access = access;
	rule(!is_exposed(region) || adapter_of(pd->context)->spec.fabric == RDMA_FABRIC_IWARP);
	fake.census.exposed += is_exposed(region);
	fake.census.registrations += fake_is_server(pd->context);
	if (is_exposed(region))
		LIST_INSERT_HEAD(&fake.exposed, region, exposed_link);
	LIST_INSERT_HEAD(&domain_of(pd)->regions, region, link);
	return &region->mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct region *region = container_of(mr, struct region, mr);
	LOCKED;

	fake.census.exposed -= is_exposed(region);
	if (is_exposed(region))
		LIST_REMOVE(region, exposed_link);
	LIST_REMOVE(region, link);
	fake_free(region);
	return 0;
}

bool fake_peer_can_write(const void *address)
{
	const struct region *region;
	LOCKED;

	LIST_FOREACH(region, &fake.exposed, exposed_link) {
		if ((uintptr_t)address - (uintptr_t)region->mr.addr < region->mr.length)
			return true;
	}
	return false;
}

int fake_most_writers(void)
{
	const struct region *region;
	int most = 0;
	LOCKED;

	LIST_FOREACH(region, &fake.exposed, exposed_link)
		most = MAX(most, domain_of(region->mr.pd)->users);
	return most;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *channel;
	LOCKED;

	if (fake_fault(__func__))
		return NULL;
	channel = fake_new(sizeof(*channel));
	mailbox_init(&channel->mailbox);
	channel->channel.fd = channel->mailbox.fd;
	return &channel->channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	LOCKED;
	rule(channel->refcnt == 0);
	mailbox_fini(mailbox_of(channel));
	fake_free(channel);
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	struct completions *queue;
	LOCKED;

	rule(cqe <= adapter_of(context)->spec.max_cqe && comp_vector < context->num_comp_vectors);
	if (fake_fault(__func__))
		return NULL;
	queue = fake_new(sizeof(*queue));
	queue->cq = (struct ibv_cq){ .context = context, .channel = channel, .cqe = cqe };
	works_init(&queue->done);
	channel->refcnt++;
	return &queue->cq;
}

/* As ibv_open_device(3) says of hardware that has been removed. */
static bool refuses_to_destroy(const struct ibv_context *verbs)
{
	const struct adapter *adapter = adapter_of(verbs);

	return adapter->server && container_of(adapter, struct link, server)->removed &&
	       !getenv("RDMAV_ALLOW_DISASSOC_DESTROY");
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct completions *queue = completions_of(cq);
	LOCKED;

	rule(queue->users == 0 && queue->unacknowledged == 0);
	if (refuses_to_destroy(cq->context))
		return EIO;
	works_drop(&queue->done, NULL);
	mailbox_purge(mailbox_of(cq->channel), cq);
	cq->channel->refcnt--;
	fake_free(queue);
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	LOCKED;
	struct letter *letter = fake_fault(__func__) ? NULL : mailbox_take(mailbox_of(channel));

	if (!letter)
		return -1;
	*cq = letter->about;
	completions_of(*cq)->unacknowledged++;
	free(letter);
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	LOCKED;
	completions_of(cq)->unacknowledged -= (int)nevents;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	const struct fake_spec *spec = &adapter_of(pd->context)->spec;
	struct shared *shared;
	LOCKED;

	rule(!spec->no_srq && (int)srq_init_attr->attr.max_wr <= spec->max_srq_wr);
	if (fake_fault(__func__))
		return NULL;
	shared = fake_new(sizeof(*shared));
	shared->srq = (struct ibv_srq){ .context = pd->context, .pd = pd };
	shared->depth = (int)srq_init_attr->attr.max_wr;
	works_init(&shared->receives);
	domain_of(pd)->users++;
	fake.census.shared_queues++;
	return &shared->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct shared *shared = shared_of(srq);
	LOCKED;

	rule(shared->users == 0);
	fake.census.shared_slots -= shared->receives.count;
	fake.census.shared_queues--;
	works_drop(&shared->receives, NULL);
	domain_of(srq->pd)->users--;
	fake_free(shared);
	return 0;
}

static void use_queues(struct ibv_qp *qp, int change)
{
	domain_of(qp->pd)->users += change;
	completions_of(qp->send_cq)->users += change;
	if (qp->srq)
		shared_of(qp->srq)->users += change;
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	static uint32_t last_number;
	const struct fake_spec *spec = &adapter_of(id->verbs)->spec;
	struct ibv_qp_cap cap = qp_init_attr->cap;
	struct pair *pair;
	LOCKED;

	rule(pd->context == id->verbs && qp_init_attr->send_cq == qp_init_attr->recv_cq);
	rule((int)MAX(cap.max_send_wr, cap.max_recv_wr) <= spec->max_qp_wr);
	rule(cap.max_send_sge <= 1 && cap.max_recv_sge <= 1);
	if (has_habit(id->verbs, FAKE_INLINE_RETURNS_LESS))
		cap.max_inline_data = MIN(cap.max_inline_data, (uint32_t)spec->max_inline);
	if ((int)cap.max_inline_data > spec->max_inline) {
		if (!has_habit(id->verbs, FAKE_INLINE_SETS_NO_ERRNO))
			errno = EINVAL;
		return -1;
	}
	if (fake_fault(__func__))
		return -1;
	qp_init_attr->cap = cap;
	pair = fake_new(sizeof(*pair));
	pair->qp = (struct ibv_qp){ .context = id->verbs,
				    .qp_context = qp_init_attr->qp_context,
				    .pd = pd,
				    .send_cq = qp_init_attr->send_cq,
				    .srq = qp_init_attr->srq,
				    .qp_num = ++last_number,
				    .state = IBV_QPS_INIT };
	pair->cap = cap;
	pair->signal_all = qp_init_attr->sq_sig_all;
	works_init(&pair->sends);
	works_init(&pair->receives);
	works_init(&pair->on_the_wire);
	use_queues(&pair->qp, 1);
	LIST_INSERT_HEAD(&fake.pairs, pair, link);
	id->qp = &pair->qp;
	return 0;
}

/* Most providers discard the pair's completions, shared Receives and all. */
void rdma_destroy_qp(struct rdma_cm_id *id)
{
	struct pair *pair = pair_of(id->qp);
	LOCKED;

	if (pair->peer)
		pair->peer->peer = NULL;
	works_drop(&pair->sends, NULL);
	works_drop(&pair->receives, NULL);
	works_drop(&pair->on_the_wire, NULL);
	if (has_habit(id->verbs, FAKE_KEEPS_COMPLETIONS))
		works_disown(&completions_of(pair->qp.send_cq)->done, pair);
	else
		works_drop(&completions_of(pair->qp.send_cq)->done, pair);
	mailbox_purge(&adapter_of(id->verbs)->async, pair);
	use_queues(&pair->qp, -1);
	LIST_REMOVE(pair, link);
	fake_free(pair);
	id->qp = NULL;
	fake_announce_work();
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	LOCKED;
	if (fake_fault(__func__))
		return errno;
	if (attr_mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR)
		fake_fail_pair(pair_of(qp));
	return 0;
}
