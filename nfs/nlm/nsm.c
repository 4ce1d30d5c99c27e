#include "nfs/nlm/nsm.h"

#include <limits.h>
#include <unistd.h>

#include "nfs/base/settings.h"
#include "nfs/base/statedir.h"
#include "nfs/nlm/callback.h"
#include "nfs/nlm/nlm.h"
#include "rpc/proto/dispatch.h"
#include "rpc/util/log.h"

#define STATE_FILE "nsm"

enum {
	NSM_VERSION = 1,
	SM_NOTIFY = 6,
	STAT_SUCC = 0,
	STAT_FAIL = 1,

	NOTICE_SIZE = HOST_NAME_MAX + sizeof(struct addr_text) + 3 * XDR_UNIT,
	MAX_RETRY_MS = 10000,
	MAX_TRIES = 90, /* a quarter of an hour or more, as sm-notify(8) */
	TRIES_BEFORE_WARNING = 4,
};

static uint32_t our_state = 1; /* odd: the machine is up */
static SLIST_HEAD(, nlm_callback) planned;

static void put_notice(struct nlm_callback *notice, const char *name)
{
	xdr_truncate(&notice->args, 0);
	xdr_put_string(&notice->args, name);
	xdr_put_u32(&notice->args, our_state);
}

/*
 * Linux knows a server by the notice's source address, and others by the name that they mounted.
 * So a notice that has arrived with our host name is sent once more with the address.
 */
static int64_t notice_done(struct nlm_callback *notice, enum rpc_outcome outcome,
			   struct xdr_in *results)
{
	struct rpc_remote *remote = &notice->remote;
	uint64_t *arrivals = &notice->context[0];

	if (outcome == RPC_ANSWERED) {
		if ((*arrivals)++ || remote->source.sa.sa_family == AF_UNSPEC)
			return NLM_CALLBACK_FINISHED;
		log_limited(LOG_INFO, "told %s to reclaim its locks",
			    addr_host(&remote->addr).text);
		put_notice(notice, addr_host(&remote->source).text);
		return 0;
	}
	if (notice->tries == TRIES_BEFORE_WARNING && !*arrivals)
		log_limited(LOG_WARNING,
			    "cannot tell %s to reclaim its locks, and will keep trying; let this "
			    "server reach its rpcbind and its statd",
			    addr_host(&remote->addr).text);
	remote->datagram = !remote->datagram;
	return notice->tries < MAX_TRIES ? MIN(INT64_C(250) * notice->tries, MAX_RETRY_MS)
					 : NLM_CALLBACK_FINISHED;
}

int nsm_plan_notice(const union net_addr *addr, const union net_addr *called)
{
	static const struct nlm_callback_ops ops = { .done = notice_done };
	struct nlm_callback head = {
		.ops = &ops,
		.remote = { *addr, *called, .datagram = true },
		.program = NSM_PROGRAM,
		.version = NSM_VERSION,
		.procedure = SM_NOTIFY,
	};
	struct peer_quota *payer = peer_quota_at(addr);
	struct nlm_callback *notice = nlm_callback_new(&head, NOTICE_SIZE, payer);

	peer_quota_put(payer);
	if (!notice)
		return -ENOMEM;
	SLIST_INSERT_HEAD(&planned, notice, link);
	return 0;
}

void nsm_send_notices(void)
{
	char name[HOST_NAME_MAX + 1] = "";
	struct nlm_callback *notice;

	gethostname(name, sizeof(name) - 1);
	while ((notice = SLIST_FIRST(&planned))) {
		SLIST_REMOVE_HEAD(&planned, link);
		put_notice(notice, name);
		nlm_callback_send(notice);
	}
}

static enum rpc_verdict nsm_stat(struct rpc_req *req)
{
	xdr_get_opaque(&req->args, NLM_MAX_NAME);
	if (req->args.bad)
		return RPC_GARBAGE;
	xdr_put_u32(&req->reply, STAT_SUCC);
	xdr_put_u32(&req->reply, our_state);
	return RPC_REPLY;
}

/* This machine's own lockd asks, when it takes a lock as some other server's client. */
static enum rpc_verdict nsm_mon(struct rpc_req *req)
{
	log_limited(
		LOG_WARNING,
		"refused a monitor request from %s: a machine cannot both serve NFSv3 locks and "
		"take them as a client. Mount there with vers=4 or nolock, or set "
		"\"nlm = false;\" in rnfsd.conf",
		addr_host(&req->peer->addr).text);
	xdr_put_u32(&req->reply, STAT_FAIL);
	xdr_put_u32(&req->reply, our_state);
	return RPC_REPLY;
}

static enum rpc_verdict nsm_unmon(struct rpc_req *req)
{
	xdr_put_u32(&req->reply, our_state);
	return RPC_REPLY;
}

static enum rpc_verdict nsm_notify(struct rpc_req *req)
{
	struct slice name = xdr_get_opaque(&req->args, NLM_MAX_NAME);
	uint32_t state = xdr_get_u32(&req->args);

	if (req->args.bad)
		return RPC_GARBAGE;
	nlm_host_restarted(req->peer, name, state);
	return RPC_REPLY;
}

static int load_state(void)
{
	uint8_t body[STATEDIR_MAX_BODY];
	ssize_t len = statedir_read(STATE_FILE, body);

	if (len < 0 && len != -ENOENT)
		return (int)len;
	if (len == XDR_UNIT)
		our_state = load_be32(body);
	return 0;
}

static int store_state(uint32_t state)
{
	uint8_t body[XDR_UNIT];

	our_state = state;
	store_be32(body, state);
	return statedir_write(STATE_FILE, slice_make(body, sizeof(body)));
}

/* A client ignores a notice with the state that it last heard. */
static int advance_state(void)
{
	return load_state() ?: SLIST_EMPTY(&planned) ? 0 : store_state(our_state + 2);
}

int nsm_raise_state(uint32_t *state)
{
	int err = load_state();

	*state = MAX(our_state, *state | 1);
	return err ?: store_state(*state);
}

int nsm_start(void)
{
	/* SM_SIMU_CRASH is left out: no caller may make us drop every lock. */
	static const struct rpc_proc procs[] = {
		[0] = { "null", rpc_null, 0 },	     [1] = { "stat", nsm_stat, 0 },
		[2] = { "mon", nsm_mon, 0 },	     [3] = { "unmon", nsm_unmon, 0 },
		[4] = { "unmon_all", nsm_unmon, 0 }, [SM_NOTIFY] = { "notify", nsm_notify, 0 },
	};
	static const struct rpc_program program = {
		.name = "nsm1",
		.number = NSM_PROGRAM,
		.version = NSM_VERSION,
		.procs = procs,
		.nprocs = ARRAY_SIZE(procs),
	};

	rpc_program_add(&program);
	return advance_state();
}
