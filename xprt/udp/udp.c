/*
 * RPC over UDP. Each request carries its own addresses, and its reply leaves from the address
 * that was called: a client behind a firewall, or with a connected socket, accepts no other.
 *
 * A datagram that there is no room for is dropped, and its sender will try again.
 */
#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdlib.h>
#include <unistd.h>

#include "xprt/socket/socket.h"
#include "xprt/udp/udp.h"

enum {
	MAX_PAYLOAD = 32 * KiB,
	MAX_DATAGRAM = 65507,
	SOCKET_BUFFER = 4 * MiB,
	BATCH = 16,
	BATCHES_PER_TURN = 16,
};

struct pktinfo_control {
	_Alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

struct udp_req {
	struct rpc_req req;
	struct rpc_peer peer;
	struct pktinfo_control control; /* as received: it names the address called */
	size_t control_len;
};

struct udp_socket {
	struct xprt xprt;
	struct rpc_task join_task;
	int fd;
	struct event readable;
	struct rpc_req_queue output;
	uint8_t scratch[BATCH][MAX_DATAGRAM + 1];
};

/* Keeps the source address, and leaves the way out to routing unless the address needs a link. */
static void turn_pktinfo_around(struct msghdr *message, union net_addr *called)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	struct in_pktinfo *info;
	struct in6_pktinfo *info6;

	if (!header)
		return;
	if (header->cmsg_level == IPPROTO_IP) {
		info = (struct in_pktinfo *)(void *)CMSG_DATA(header);
		info->ipi_ifindex = 0;
		called->in = (struct sockaddr_in){ AF_INET, .sin_addr = info->ipi_spec_dst };
		return;
	}
	info6 = (struct in6_pktinfo *)(void *)CMSG_DATA(header);
	if (IN6_IS_ADDR_MULTICAST(&info6->ipi6_addr))
		info6->ipi6_addr = in6addr_any;
	else if (!IN6_IS_ADDR_LINKLOCAL(&info6->ipi6_addr))
		info6->ipi6_ifindex = 0;
	called->in6 = (struct sockaddr_in6){ AF_INET6, .sin6_addr = info6->ipi6_addr,
					     .sin6_scope_id = info6->ipi6_ifindex };
	*called = addr_from(&called->sa); /* an adopted socket may take IPv4 too */
}

static void admit(struct udp_socket *udp, struct msghdr *message, size_t len)
{
	struct rpc_req *req = xprt_may_admit(&udp->xprt) ? rpc_req_new(&udp->xprt) : NULL;
	struct udp_req *context = (struct udp_req *)req;
	uint8_t *call;

	if (!req)
		return;
	if (len > sizeof(req->small_call) &&
	    rpc_buf_get(udp->xprt.pool, &udp->xprt.account, len, &req->call_buf)) {
		rpc_req_free(req);
		return;
	}
	call = req->call_buf ? req->call_buf->data : req->small_call;
	memcpy(call, message->msg_iov->iov_base, len);
	req->call = slice_make(call, len);
	req->reply_limit = MAX_DATAGRAM;

	context->peer = socket_peer(message->msg_name);
	turn_pktinfo_around(message, &context->peer.called);
	context->control = *(struct pktinfo_control *)message->msg_control;
	context->control_len = message->msg_controllen;
	req->peer = &context->peer;
	xprt_submit(req);
}

/* Returns whether the batch was full. */
static bool receive_batch(struct udp_socket *udp)
{
	struct pktinfo_control controls[BATCH];
	struct mmsghdr messages[BATCH];
	union net_addr senders[BATCH];
	struct iovec iov[BATCH];
	int count;

	for (int i = 0; i < BATCH; i++) {
		iov[i] = (struct iovec){ udp->scratch[i], sizeof(udp->scratch[i]) };
		messages[i].msg_hdr = (struct msghdr){
			.msg_name = &senders[i],
			.msg_namelen = sizeof(senders[i]),
			.msg_iov = &iov[i],
			.msg_iovlen = 1,
			.msg_control = &controls[i],
			.msg_controllen = sizeof(controls[i]),
		};
	}
	count = recvmmsg(udp->fd, messages, BATCH, 0, NULL);
	for (int i = 0; i < count; i++) {
		if (!(messages[i].msg_hdr.msg_flags & MSG_TRUNC))
			admit(udp, &messages[i].msg_hdr, messages[i].msg_len);
	}
	return count == BATCH;
}

/* What stays in the socket is served in order of arrival, where no scheduler can reorder it. */
static void on_readable(evutil_socket_t fd, short events, void *udp)
{
	for (int i = 0; i < BATCHES_PER_TURN && receive_batch(udp); i++)
		continue;
}

static void udp_send(struct xprt *xprt, struct rpc_req *req)
{
	TAILQ_INSERT_TAIL(&container_of(xprt, struct udp_socket, xprt)->output, req, link);
}

/* Returns how many replies are done with. One that cannot be sent is lost, as on the wire. */
static int send_batch(struct udp_socket *udp)
{
	struct mmsghdr messages[BATCH];
	struct iovec iov[BATCH];
	unsigned int count = 0;
	struct rpc_req *req;
	int sent;

	TAILQ_FOREACH(req, &udp->output, link) {
		struct udp_req *context = (struct udp_req *)req;

		iov[count] = (struct iovec){ req->reply.base, req->reply.len };
		messages[count].msg_hdr = (struct msghdr){
			.msg_name = &context->peer.addr,
			.msg_namelen = addr_size(&context->peer.addr),
			.msg_iov = &iov[count],
			.msg_iovlen = 1,
			.msg_control = &context->control,
			.msg_controllen = context->control_len,
		};
		if (++count == BATCH)
			break;
	}
	sent = sendmmsg(udp->fd, messages, count, 0);
	return MAX(sent, 1);
}

static void udp_flush(struct xprt *xprt)
{
	struct udp_socket *udp = container_of(xprt, struct udp_socket, xprt);
	struct rpc_req *req;
	int done = 0;

	TAILQ_FOREACH_SAFE(req, &udp->output, link) {
		if (done == 0)
			done = send_batch(udp);
		done--;
		TAILQ_REMOVE(&udp->output, req, link);
		rpc_req_free(req);
	}
}

static void join_loop(struct rpc_task *task)
{
	struct udp_socket *udp = container_of(task, struct udp_socket, join_task);

	event_assign(&udp->readable, rpc_loop_base(udp->xprt.loop), udp->fd, EV_READ | EV_PERSIST,
		     on_readable, udp);
	event_add(&udp->readable, NULL);
}

static int udp_adopt(int fd)
{
	struct udp_socket *udp = calloc(1, sizeof(*udp));
	struct rpc_loop *loop = rpc_loop_pick();

	if (!udp) {
		close(fd);
		return -ENOMEM;
	}
	if (socket_set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1))
		socket_set(fd, IPPROTO_IP, IP_PKTINFO, 1);
	/* The kernel cuts these down to net.core.rmem_max and wmem_max. */
	socket_set(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER);
	socket_set(fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER);

	xprt_init(&udp->xprt, &udp_ops, loop, rpc_loop_pool(loop), NULL);
	udp->fd = fd;
	TAILQ_INIT(&udp->output);
	rpc_loop_post(loop, &udp->join_task, join_loop);
	return 0;
}

static int udp_listen(const union net_addr *addr)
{
	int fd = socket_bind(addr, SOCK_DGRAM);

	return fd < 0 ? fd : udp_adopt(fd);
}

/* A socket is never closed and never stops reading, so it needs no other ops. */
const struct xprt_ops udp_ops = {
	.kind = XPRT_UDP,
	.flags = XPRT_DATAGRAM,
	.req_size = sizeof(struct udp_req),
	.max_payload = MAX_PAYLOAD,
	.listen = udp_listen,
	.adopt = udp_adopt,
	.send = udp_send,
	.flush = udp_flush,
};
