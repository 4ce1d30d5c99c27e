/* The table of client hosts, and the limit and the use of each shared resource. */
#include "rpc/mem/peer_quota.h"

#include <sys/resource.h>

#include "rpc/mem/budget.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/settings.h"
#include "rpc/util/table.h"

enum {
	MAX_CLIENT_IDS = 65536,
	MAX_CALLOUTS = 32768,
	MAX_HANDSHAKES = 2048,

	RECOUNT_MS = 100,
	LITTLE_PART = 256,
	LITTLE_COUNT = 16, /* however small the limit */
};

struct peer_quota {
	struct table_node node;
	union net_addr addr;
	unsigned int refs; /* under hosts_mutex */
	atomic_size_t held[RPC_RESOURCES];
};

static struct mutex hosts_mutex = MUTEX_INIT(RANK_POOL_TABLE);
static struct table hosts;
static struct peer_quota unlisted = { .refs = 1 };
static atomic_bool waived;

static struct {
	_Alignas(CACHE_LINE) atomic_size_t used;
} totals[RPC_RESOURCES];

static struct peer_quota *host_new(const union net_addr *addr)
{
	struct peer_quota *host = calloc(1, sizeof(*host));

	if (!host)
		return NULL;
	host->addr = *addr;
	if (table_add(&hosts, &host->node, addr_bytes(&host->addr)))
		return host;
	free(host);
	return NULL;
}

struct peer_quota *peer_quota_at(const union net_addr *addr)
{
	struct peer_quota *host;

	mutex_lock(&hosts_mutex);
	host = container_or_null(table_find(&hosts, addr_bytes(addr)), struct peer_quota, node);
	host = host ?: host_new(addr) ?: &unlisted;
	host->refs++;
	mutex_unlock(&hosts_mutex);
	return host;
}

struct peer_quota *peer_quota_unlisted(void)
{
	return peer_quota_get(&unlisted);
}

void peer_quota_each_host(void (*visit)(const union net_addr *addr, void *arg), void *arg)
{
	mutex_lock(&hosts_mutex);
	TABLE_FOREACH(node, &hosts)
		visit(&container_of(node, struct peer_quota, node)->addr, arg);
	mutex_unlock(&hosts_mutex);
}

struct peer_quota *peer_quota_get(struct peer_quota *host)
{
	if (!host)
		return NULL;
	mutex_lock(&hosts_mutex);
	host->refs++;
	mutex_unlock(&hosts_mutex);
	return host;
}

void peer_quota_put(struct peer_quota *host)
{
	if (!host)
		return;
	mutex_lock(&hosts_mutex);
	if (--host->refs == 0) {
		for (size_t i = 0; i < RPC_RESOURCES; i++)
			assert(host->held[i] == 0);
		table_remove(&hosts, &host->node);
		free(host);
	}
	mutex_unlock(&hosts_mutex);
}

/* The other quarter is for the files that requests are using, and the server's own. */
static size_t descriptor_limit(void)
{
	static atomic_size_t limit;
	struct rlimit descriptors;

	if (!limit && getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
		limit = descriptors.rlim_cur / 4 * 3;
	return limit;
}

static size_t limit_of(enum rpc_resource resource)
{
	switch (resource) {
	case RPC_CONNECTIONS:
		return rpc_settings.max_connections;
	case RPC_DESCRIPTORS:
		return descriptor_limit();
	case RPC_CLIENT_IDS:
		return MAX_CLIENT_IDS;
	case RPC_CALLOUTS:
		return MAX_CALLOUTS;
	case RPC_HANDSHAKES:
		return MAX_HANDSHAKES;
	default:
		return rpc_settings.memory_budget;
	}
}

/* A little memory is enough to work with: a large call and a large reply, and small ones. */
static size_t a_little_of(enum rpc_resource resource)
{
	if (resource == RPC_BUFFERS)
		return 3 * RPC_MAX_PAYLOAD;
	return MAX(limit_of(resource) / LITTLE_PART, LITTLE_COUNT);
}

size_t rpc_watermark(enum rpc_resource resource, enum rpc_watermark mark)
{
	return limit_of(resource) * mark / WATERMARK_LIMIT;
}

bool rpc_resource_is_above(enum rpc_resource resource, enum rpc_watermark mark)
{
	return totals[resource].used > rpc_watermark(resource, mark);
}

/* The count is taken now and then, so that charging and crediting need not keep one. */
static size_t count_holders(enum rpc_resource resource)
{
	static struct {
		size_t count;
		int64_t valid_until;
	} holders[RPC_RESOURCES];
	int64_t now = clock_ms();
	size_t count = 0;

	mutex_lock(&hosts_mutex);
	if (now >= holders[resource].valid_until) {
		TABLE_FOREACH(node, &hosts)
			count += container_of(node, struct peer_quota, node)->held[resource] > 0;
		holders[resource].count = count;
		holders[resource].valid_until = now + RECOUNT_MS;
	}
	count = holders[resource].count;
	mutex_unlock(&hosts_mutex);
	return count;
}

size_t peer_quota_fair_share(enum rpc_resource resource)
{
	size_t holders = count_holders(resource);
	size_t share = rpc_watermark(resource, WATERMARK_SCARCE) / MAX(holders, 1);

	return MAX(share, a_little_of(resource));
}

size_t peer_quota_held(const struct peer_quota *host, enum rpc_resource resource)
{
	return host ? host->held[resource] : 0;
}

void peer_quota_waive(bool waive)
{
	waived = waive;
}

bool peer_quota_allows(const struct peer_quota *host, enum rpc_resource resource, size_t amount)
{
	size_t limit = limit_of(resource), total = totals[resource].used + amount;

	if (total <= rpc_watermark(resource, WATERMARK_RESERVE) && host != &unlisted)
		return true;
	return waived || (total <= limit &&
			  (!host || host->held[resource] + amount <= a_little_of(resource)));
}

bool peer_quota_holds_little(const struct peer_quota *host, enum rpc_resource resource)
{
	return !host || host->held[resource] < a_little_of(resource);
}

void peer_quota_charge(struct peer_quota *host, enum rpc_resource resource, size_t amount)
{
	totals[resource].used += amount;
	if (host)
		host->held[resource] += amount;
}

void peer_quota_credit(struct peer_quota *host, enum rpc_resource resource, size_t amount)
{
	totals[resource].used -= amount;
	if (host)
		host->held[resource] -= amount;
}

bool peer_quota_asks(const struct peer_quota *host, enum rpc_resource resource, size_t amount)
{
	static const struct {
		const char *what, *remedy;
	} words[] = {
		[RPC_CONNECTIONS] = { "connections", "; raise max_connections" },
		[RPC_DESCRIPTORS] = { "descriptors", "; raise LimitNOFILE" },
		[RPC_BUFFERS] = { "bytes of buffers", "; raise memory_budget_mib" },
		[RPC_STATE] = { "bytes of state", "; raise memory_budget_mib" },
		[RPC_CLIENT_IDS] = { "NFSv4 client ids", "" },
		[RPC_CALLOUTS] = { "calls to lock managers", "" },
		[RPC_HANDSHAKES] = { "TLS handshakes", "" },
	};

	if (peer_quota_allows(host, resource, amount))
		return true;
	if (host == &unlisted)
		log_limited(LOG_NOTICE, "refused more %s to the hosts that no export lists",
			    words[resource].what);
	else if (host)
		log_limited(LOG_WARNING,
			    "refused more %s to %s: it has %zu, and all hosts %zu of %zu%s",
			    words[resource].what, addr_host(&host->addr).text,
			    (size_t)host->held[resource], rpc_resource_used(resource),
			    limit_of(resource), words[resource].remedy);
	return false;
}

bool peer_quota_take(struct peer_quota *host, enum rpc_resource resource, size_t amount)
{
	if (!peer_quota_asks(host, resource, amount))
		return false;
	peer_quota_charge(host, resource, amount);
	return true;
}

size_t rpc_resource_used(enum rpc_resource resource)
{
	return totals[resource].used;
}
