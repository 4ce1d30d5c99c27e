/*
 * Hosts, and their records in the state directory.
 *
 * A host is recorded before its first lock, and forgotten a while after its last. NLM has no way
 * to say that reclaiming is over, so any record costs the next start a whole grace period.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "nfs/base/settings.h"
#include "nfs/base/statedir.h"
#include "nfs/nlm/nsm.h"
#include "nfs/nlm/private.h"
#include "nfs/state/grace.h"
#include "rpc/rpc.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"

#define RECORD_PREFIX "nlm."

enum {
	MAX_HOSTS = 16384,
	MAX_HOSTS_PER_ADDRESS = 256,
	MAX_IDLE_S = 10,
	SWEEP_EVERY_MS = 1000,
};

/* What identifies a host, in XDR. Its record is just that. */
struct identity {
	uint8_t bytes[2 * sizeof(struct addr_text) + NLM_MAX_NAME + 8 * XDR_UNIT];
	size_t len;
};

struct record_name {
	char text[sizeof(RECORD_PREFIX) + 16];
};

static pthread_mutex_t hosts_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table hosts;
static bool sweep_planned;
static atomic_uint reclaimers; /* hosts on record at the start, and not evicted since */

static void plan_sweep(void);
static bool forget_absent(void);

static struct grace_participant party = { .forget_absent = forget_absent };

static struct identity identify(const struct rpc_peer *peer, struct slice name)
{
	struct identity identity;
	struct xdr_out out = xdr_out_make(identity.bytes, sizeof(identity.bytes));

	xdr_put_string(&out, addr_host(&peer->addr).text);
	xdr_put_string(&out, peer->called.sa.sa_family ? addr_host(&peer->called).text : "");
	xdr_put_bool(&out, peer->reserved_port);
	xdr_put_opaque(&out, name);
	identity.len = out.len;
	return identity;
}

static uint64_t number_for(const struct rpc_peer *peer, struct slice name)
{
	struct identity identity = identify(peer, name);

	return fs_stable_hash(slice_from_string("nlm"), slice_make(identity.bytes, identity.len));
}

static struct record_name record_name(uint64_t number)
{
	struct record_name name;

	snprintf(name.text, sizeof(name.text), RECORD_PREFIX "%016" PRIx64, number);
	return name;
}

static bool is_at(const struct nlm_host *host, const union net_addr *addr)
{
	return slice_equal(addr_bytes(&host->addr), addr_bytes(addr));
}

/* These two are under the table's mutex. */

static bool has_room_for(const union net_addr *addr)
{
	size_t count = 0;

	TABLE_FOREACH(node, &hosts)
		count += is_at(container_of(node, struct nlm_host, in_table), addr);
	if (count < MAX_HOSTS_PER_ADDRESS && table_count(&hosts) < MAX_HOSTS)
		return true;
	log_limited(LOG_WARNING,
		    "refused a lock from %s: at most %d hosts may hold locks, %d at one address",
		    addr_host(addr).text, MAX_HOSTS, MAX_HOSTS_PER_ADDRESS);
	return false;
}

static struct nlm_host *add_host(uint64_t number, const struct rpc_peer *peer, struct slice name)
{
	struct nlm_host *host = has_room_for(&peer->addr) ? malloc(sizeof(*host) + name.len) : NULL;

	if (!host)
		return NULL;
	*host = (struct nlm_host){
		.number = number,
		.addr = peer->addr,
		.called = peer->called,
		.reserved_port = peer->reserved_port,
		.name = slice_make(host->name_bytes, name.len),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
	};
	memcpy(host->name_bytes, name.data, name.len);
	TAILQ_INIT(&host->grants);
	if (!table_add(&hosts, &host->in_table, TABLE_KEY(host->number))) {
		free(host);
		return NULL;
	}
	host->machine = peer_quota_at(&host->addr);
	plan_sweep();
	return host;
}

/* Creates it if there is a @peer. */
static struct nlm_host *open_host(uint64_t number, const struct rpc_peer *peer, struct slice name)
{
	struct nlm_host *host;

	pthread_mutex_lock(&hosts_mutex);
	host = container_or_null(table_find(&hosts, TABLE_KEY(number)), struct nlm_host, in_table);
	if (!host && peer)
		host = add_host(number, peer, name);
	if (host)
		host->refs++;
	pthread_mutex_unlock(&hosts_mutex);
	if (host)
		pthread_mutex_lock(&host->mutex);
	return host;
}

struct nlm_host *nlm_host_open(const struct rpc_req *req, struct slice name, bool create)
{
	struct nlm_host *host =
		open_host(number_for(req->peer, name), create ? req->peer : NULL, name);

	if (host) {
		host->datagram = req->xprt->ops->flags & XPRT_DATAGRAM;
		host->used_at = clock_ms();
	}
	return host;
}

struct nlm_host *nlm_host_open_number(uint64_t number)
{
	return open_host(number, NULL, slice_make(NULL, 0));
}

static bool owns_nothing(const struct nlm_host *host)
{
	return table_count(&host->claims) == 0 && host->shares == 0;
}

/* With no other reference, no one else can be using its fields. */
static void put_host(struct nlm_host *host)
{
	pthread_mutex_lock(&hosts_mutex);
	if (--host->refs == 0 && !host->recorded && owns_nothing(host)) {
		table_remove(&hosts, &host->in_table);
		peer_quota_put(host->machine);
		free(host);
	}
	pthread_mutex_unlock(&hosts_mutex);
}

void nlm_host_close(struct nlm_host *host)
{
	pthread_mutex_unlock(&host->mutex);
	put_host(host);
}

/* A reference to the next host after @host, or the first; only those at @addr, if that is given. */
static struct nlm_host *host_after(const struct nlm_host *host, const union net_addr *addr)
{
	struct nlm_host *next = NULL;

	pthread_mutex_lock(&hosts_mutex);
	for (struct table_node *node = host ? host->in_table.hh.next : hosts.head; node && !next;
	     node = node->hh.next) {
		next = container_of(node, struct nlm_host, in_table);
		if (addr && !is_at(next, addr))
			next = NULL;
	}
	if (next)
		next->refs++;
	pthread_mutex_unlock(&hosts_mutex);
	return next;
}

static void each_host(const union net_addr *addr, void (*visit)(struct nlm_host *host, void *arg),
		      void *arg)
{
	for (struct nlm_host *host = host_after(NULL, addr), *next; host; host = next) {
		pthread_mutex_lock(&host->mutex);
		visit(host, arg);
		next = host_after(host, addr);
		nlm_host_close(host);
	}
}

int nlm_host_record(struct nlm_host *host)
{
	if (!host->recorded) {
		struct rpc_peer peer = { host->addr, host->called, host->reserved_port };
		struct identity identity = identify(&peer, host->name);
		int err = statedir_write(record_name(host->number).text,
					 slice_make(identity.bytes, identity.len));

		if (err)
			return err;
	}
	host->recorded = true;
	host->awaited = false;
	return 0;
}

static bool forget(struct nlm_host *host)
{
	if (host->recorded && statedir_remove(record_name(host->number).text) == 0)
		host->recorded = false;
	return !host->recorded;
}

static void forget_if_idle(struct nlm_host *host, void *unused)
{
	int64_t idle_ms = MIN(nfs_settings.lease_s, MAX_IDLE_S) * INT64_C(1000);

	if (!host->may_reclaim && table_count(&host->claims) == 0 &&
	    clock_ms() - host->used_at >= idle_ms)
		forget(host);
}

static void end_sweep(void)
{
	pthread_mutex_lock(&hosts_mutex);
	sweep_planned = false;
	if (table_count(&hosts))
		plan_sweep();
	pthread_mutex_unlock(&hosts_mutex);
}

static void sweep(void *unused)
{
	each_host(NULL, forget_if_idle, NULL);
	end_sweep();
}

static void on_sweep_timer(evutil_socket_t fd, short events, void *unused)
{
	if (rpc_run_in_background(sweep, NULL))
		end_sweep();
}

/* Under the table's mutex. */
static void plan_sweep(void)
{
	sweep_planned = sweep_planned || rpc_timer_once(SWEEP_EVERY_MS, on_sweep_timer, NULL);
}

static void free_everything(struct nlm_host *host, const char *reason)
{
	if (!owns_nothing(host))
		log_limited(LOG_INFO, "freed the locks of %.*s at %s: %s", (int)host->name.len,
			    host->name.data, addr_host(&host->addr).text, reason);
	nlm_claims_drop(host, false);
	nlm_shares_drop(host, false);
}

/* Only a later state counts, since an old request can arrive late. */
void nlm_host_note_state(struct nlm_host *host, uint32_t state)
{
	if (state <= host->state)
		return;
	if (host->state)
		free_everything(host, "its request shows that it has restarted");
	host->state = state;
}

/* An SM_NOTIFY or a FREE_ALL. */
struct notice {
	const struct rpc_peer *peer;
	struct slice name;
	uint32_t state; /* or 0 */
	bool name_known;
};

static size_t first_label(struct slice name)
{
	const uint8_t *dot = memchr(name.data, '.', name.len);

	return dot ? (size_t)(dot - name.data) : name.len;
}

/* A status monitor may add the domain that its lock manager left out. */
static bool is_named(const struct nlm_host *host, struct slice name)
{
	size_t len = first_label(name);

	return len == first_label(host->name) &&
	       strncasecmp((const char *)name.data, (const char *)host->name.data, len) == 0;
}

static void look_for_name(struct nlm_host *host, void *arg)
{
	struct notice *notice = arg;

	notice->name_known |= is_named(host, notice->name);
}

static void apply_notice(struct nlm_host *host, void *arg)
{
	const struct notice *notice = arg;

	if (notice->name_known && !is_named(host, notice->name))
		return;
	if (host->reserved_port && !notice->peer->reserved_port) {
		log_limited(LOG_NOTICE, "ignored a restart notice from %s: illegal port",
			    addr_endpoint(&notice->peer->addr).text);
		return;
	}
	/* It may have taken locks since the restart that this tells of. */
	if (notice->state && notice->state == host->state)
		return;
	free_everything(host, "it says that it has restarted");
	host->state = notice->state;
}

/* The name only chooses among the hosts at the sender's address, and only if it is one of them. */
void nlm_host_restarted(const struct rpc_peer *peer, struct slice name, uint32_t state)
{
	struct notice notice = { .peer = peer, .name = name, .state = state };

	each_host(&peer->addr, look_for_name, &notice);
	each_host(&peer->addr, apply_notice, &notice);
}

bool nlm_evict(uint64_t number)
{
	struct nlm_host *host = nlm_host_open_number(number);
	bool last_reclaimer;

	if (!host)
		return false;
	/* The record goes first: no one may be given a lock that this host could still reclaim. */
	if (!forget(host)) {
		nlm_host_close(host);
		return false;
	}
	free_everything(host, "it was evicted");
	last_reclaimer = host->may_reclaim && --reclaimers == 0;
	host->may_reclaim = host->awaited = false;
	nlm_host_close(host);
	if (last_reclaimer)
		grace_leave(&party);
	return true;
}

struct describer {
	void (*visit)(const struct nlm_host_info *host, void *arg);
	void *arg;
};

static void describe(struct nlm_host *host, void *arg)
{
	const struct describer *describer = arg;
	struct nlm_host_info info = {
		.number = host->number,
		.addr = host->addr,
		.name = host->name,
		.datagram = host->datagram,
		.awaited = host->awaited,
	};

	describer->visit(&info, describer->arg);
}

void nlm_each_host(void (*visit)(const struct nlm_host_info *host, void *arg), void *arg)
{
	each_host(NULL, describe, &(struct describer){ visit, arg });
}

static void drop_retired(struct nlm_host *host, void *unused)
{
	nlm_claims_drop(host, true);
	nlm_shares_drop(host, true);
}

static void on_unexport(void)
{
	each_host(NULL, drop_retired, NULL);
}

static void end_reclaiming(struct nlm_host *host, void *forgotten)
{
	if (host->awaited && !forget(host))
		*(bool *)forgotten = false;
	else
		host->may_reclaim = host->awaited = false;
}

static bool forget_absent(void)
{
	bool forgotten = true;

	each_host(NULL, end_reclaiming, &forgotten);
	return forgotten;
}

static bool get_address(struct xdr_in *in, union net_addr *addr)
{
	struct addr_text address = { "" };
	struct slice text = xdr_get_opaque(in, sizeof(address.text) - 1);

	memcpy(address.text, text.data, text.len);
	return addr_parse(address.text, addr);
}

static int load_host(const char *file, struct slice record)
{
	struct xdr_in in = xdr_in_make(record);
	struct rpc_peer peer = { 0 };
	bool valid = get_address(&in, &peer.addr);
	struct nlm_host *host;
	struct slice name;
	uint64_t number;

	get_address(&in, &peer.called);
	peer.reserved_port = xdr_get_bool(&in);
	name = xdr_get_opaque(&in, NLM_MAX_NAME);
	number = number_for(&peer, name);
	/* Its interface is gone, or the server has a new identity and so its handles are stale. */
	if (!valid || in.bad || strcmp(file, record_name(number).text) != 0) {
		log_warn("dropping the unusable lock record %s; its client will lose its locks",
			 file);
		return statedir_remove(file);
	}

	host = open_host(number, &peer, name);
	if (!host)
		return -ENOMEM;
	host->recorded = host->may_reclaim = host->awaited = true;
	reclaimers++;
	nlm_host_close(host);
	return nsm_plan_notice(&peer.addr, &peer.called);
}

static int load_record(const char *file)
{
	uint8_t body[STATEDIR_MAX_BODY];
	ssize_t len = statedir_read(file, body);

	return len < 0 ? (int)len : load_host(file, slice_make(body, (size_t)len));
}

int nlm_hosts_start(void)
{
	static struct nfs_export_watcher watcher = { .on_unexport = on_unexport };
	int err = statedir_each(RECORD_PREFIX, load_record);

	nfs_exports_watch(&watcher);
	if (reclaimers)
		grace_join(&party);
	return err;
}
