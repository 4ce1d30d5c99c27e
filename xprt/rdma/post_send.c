/*
 * Posting from a loop's thread, whose credentials are those of its last caller.
 *
 * A real adapter is told of new work by a store to its own memory, which any thread can do. The
 * software providers, rxe and siw, queue the work and then tell the kernel with write(), which
 * fails with EACCES unless the thread's credentials are the very ones that opened the device. The
 * kernel takes the same command from any thread by ioctl(), the way that libibverbs sends every
 * other one. So no post needs a change of thread.
 */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "rpc/util/log.h"
#include "xprt/rdma/conn.h"

static struct ib_uverbs_attr attribute(uint16_t id, size_t len, uint64_t data)
{
	return (struct ib_uverbs_attr){
		.attr_id = id, .len = (uint16_t)len, .flags = UVERBS_ATTR_F_MANDATORY, .data = data
	};
}

static int ring_by_ioctl(struct ibv_qp *qp)
{
	enum {
		ATTRS = 3
	};
	bool iwarp = qp->context->device->transport_type == IBV_TRANSPORT_IWARP;
	struct ib_uverbs_post_send command = { .qp_handle = qp->handle,
					       .wqe_size = sizeof(struct ib_uverbs_send_wr) };
	struct ib_uverbs_post_send_resp response;
	union {
		struct ib_uverbs_ioctl_hdr call;
		uint8_t room[sizeof(struct ib_uverbs_ioctl_hdr) +
			     ATTRS * sizeof(struct ib_uverbs_attr)];
	} u = { .call = { .length = sizeof(u),
			  .object_id = UVERBS_OBJECT_DEVICE,
			  .method_id = UVERBS_METHOD_INVOKE_WRITE,
			  .num_attrs = ATTRS,
			  .driver_id = iwarp ? RDMA_DRIVER_SIW : RDMA_DRIVER_RXE } };

	u.call.attrs[0] =
		attribute(UVERBS_ATTR_WRITE_CMD, sizeof(uint64_t), IB_USER_VERBS_CMD_POST_SEND);
	u.call.attrs[1] = attribute(UVERBS_ATTR_CORE_IN, sizeof(command), (uintptr_t)&command);
	u.call.attrs[2] = attribute(UVERBS_ATTR_CORE_OUT, sizeof(response), (uintptr_t)&response);
	return ioctl(qp->context->cmd_fd, RDMA_VERBS_IOCTL, &u) ? -errno : 0;
}

/* Providers return an errno, or its negative; Soft-iWARP's doorbell returns -1 and sets errno. */
static int post(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **refused)
{
	int err;

	*refused = NULL;
	err = RDMA_VERB(ibv_post_send(qp, chain, refused));
	if (err == -1 && errno)
		err = errno;
	if (err == EACCES && !*refused)
		return ring_by_ioctl(qp);
	return -abs(err);
}

/* Invalidation is only a favor to the client (RFC 8797, section 4.1), so a plain Send will do. */
int rdma_post_chain(struct rdma_device *device, struct ibv_qp *qp, struct ibv_send_wr *chain)
{
	struct ibv_send_wr *refused;
	int err = post(qp, chain, &refused);

	if (!err || !refused || refused->opcode != IBV_WR_SEND_WITH_INV)
		return err;
	for (struct ibv_send_wr *wr = refused; wr; wr = wr->next) {
		if (wr->opcode == IBV_WR_SEND_WITH_INV)
			wr->opcode = IBV_WR_SEND;
	}
	err = post(qp, refused, &refused);
	if (!err && !atomic_exchange(&device->lacks_send_with_inv, true))
		log_limited(LOG_INFO,
			    "rdma: %s: its driver refuses Send With Invalidate; doing without",
			    device->verbs->device->name);
	return err;
}
