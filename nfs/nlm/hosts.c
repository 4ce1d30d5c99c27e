/* The table of hosts. A host stays in it while it is in use, owns anything or may be on record. */
#include "nfs/nlm/private.h"
#include "rpc/util/log.h"

enum {
	MAX_HOSTS = 16384,
	RESERVED_HOSTS = MAX_HOSTS / 8, /* only for an address's first host */
	MAX_HOSTS_PER_ADDRESS = 256,
};

static struct mutex hosts_mutex = MUTEX_INIT(RANK_CLIENT_TABLE);
static struct table hosts;

struct nlm_identity nlm_identify(const struct rpc_peer *peer, struct slice name)
{
	struct nlm_identity identity;
	struct xdr_out out = xdr_out_make(identity.bytes, sizeof(identity.bytes));

	xdr_put_string(&out, addr_host(&peer->addr).text);
	xdr_put_string(&out, peer->called.sa.sa_family ? addr_host(&peer->called).text : "");
	xdr_put_bool(&out, peer->reserved_port);
	xdr_put_opaque(&out, name);
	identity.len = out.len;
	return identity;
}

uint64_t nlm_host_number(const struct rpc_peer *peer, struct slice name)
{
	struct nlm_identity identity = nlm_identify(peer, name);

	return fs_stable_hash(slice_from_string("nlm"), slice_make(identity.bytes, identity.len));
}

static bool is_at(const struct nlm_host *host, const union net_addr *addr)
{
	return slice_equal(addr_bytes(&host->peer.addr), addr_bytes(addr));
}

bool nlm_host_trusts(const struct nlm_host *host, const struct rpc_peer *peer)
{
	return is_at(host, &peer->addr) && (peer->reserved_port || !host->peer.reserved_port);
}

/*
 * Under the table's mutex. The hosts of unreserved ports are counted apart, so that a machine's
 * users cannot shut out its kernel.
 */
static bool has_room_for(const struct rpc_peer *peer)
{
	size_t alike = 0;

	TABLE_FOREACH(entry, &hosts) {
		const struct nlm_host *host = container_of(entry, struct nlm_host, in_table);

		alike +=
			host->peer.reserved_port == peer->reserved_port && is_at(host, &peer->addr);
	}
	if (alike < MAX_HOSTS_PER_ADDRESS &&
	    table_count(&hosts) < (alike ? MAX_HOSTS - RESERVED_HOSTS : MAX_HOSTS))
		return true;
	log_limited(LOG_WARNING,
		    "refused a lock from %s: at most %d hosts may hold locks, %d at one address",
		    addr_host(&peer->addr).text, MAX_HOSTS, MAX_HOSTS_PER_ADDRESS);
	return false;
}

/* Under the table's mutex. */
static struct nlm_host *add_host(uint64_t number, const struct rpc_peer *peer, struct slice name)
{
	struct nlm_host *host = malloc(sizeof(*host) + name.len);

	if (!host)
		return NULL;
	*host = (struct nlm_host){
		.number = number,
		.peer = *peer,
		.name = slice_make(host->name_bytes, name.len),
		.mutex = MUTEX_INIT(RANK_CLIENT),
	};
	memcpy(host->name_bytes, name.data, name.len);
	TAILQ_INIT(&host->grants);
	if (!table_add(&hosts, &host->in_table, TABLE_KEY(host->number))) {
		free(host);
		return NULL;
	}
	host->quota = peer_quota_at(&peer->addr);
	return host;
}

static struct nlm_host *find_host(uint64_t number)
{
	return container_or_null(table_find(&hosts, TABLE_KEY(number)), struct nlm_host, in_table);
}

/* Trades the table's mutex for that of @host, which may be NULL. */
static struct nlm_host *enter_host(struct nlm_host *host)
{
	if (host)
		host->refs++;
	mutex_unlock(&hosts_mutex);
	if (host)
		mutex_lock(&host->mutex);
	return host;
}

struct nlm_host *nlm_host_open(const struct rpc_peer *peer, struct slice name,
			       enum nlm_if_absent if_absent)
{
	uint64_t number = nlm_host_number(peer, name);
	struct nlm_host *host;

	mutex_lock(&hosts_mutex);
	host = find_host(number);
	if (!host && (if_absent == NLM_RESTORE || (if_absent == NLM_CREATE && has_room_for(peer))))
		host = add_host(number, peer, name);
	return enter_host(host);
}

struct nlm_host *nlm_host_open_number(uint64_t number)
{
	mutex_lock(&hosts_mutex);
	return enter_host(find_host(number));
}

/* Under the table's mutex. With no other reference, no one else can be using the host's fields. */
static void put_host(struct nlm_host *host)
{
	if (--host->refs > 0 || host->may_be_on_record || table_count(&host->lockowners) ||
	    table_count(&host->shares))
		return;
	table_remove(&hosts, &host->in_table);
	peer_quota_put(host->quota);
	free(host);
}

void nlm_host_close(struct nlm_host *host)
{
	mutex_unlock(&host->mutex);
	mutex_lock(&hosts_mutex);
	put_host(host);
	mutex_unlock(&hosts_mutex);
}

void nlm_hosts_each(const union net_addr *addr, void (*visit)(struct nlm_host *host, void *arg),
		    void *arg)
{
	mutex_lock(&hosts_mutex);
	for (struct table_node *entry = table_oldest(&hosts); entry;) {
		struct nlm_host *host = container_of(entry, struct nlm_host, in_table);
		bool chosen = !addr || is_at(host, addr);

		if (chosen) {
			visit(enter_host(host), arg);
			mutex_unlock(&host->mutex);
			mutex_lock(&hosts_mutex);
		}
		entry = table_next(entry);
		if (chosen)
			put_host(host);
	}
	mutex_unlock(&hosts_mutex);
}

void nlm_host_drop(struct nlm_host *host, const struct nlm_selection *selection, const char *reason)
{
	size_t dropped = nlm_lockowners_drop(host, selection) + nlm_shares_drop(host, selection);

	if (dropped && reason)
		log_limited(LOG_INFO, "freed the locks of %.*s at %s: %s", (int)host->name.len,
			    host->name.data, addr_host(&host->peer.addr).text, reason);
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
		.addr = host->peer.addr,
		.name = host->name,
		.datagram = host->datagram,
		.awaited = host->reclaim_pending,
	};

	describer->visit(&info, describer->arg);
}

void nlm_each_host(void (*visit)(const struct nlm_host_info *host, void *arg), void *arg)
{
	nlm_hosts_each(NULL, describe, &(struct describer){ visit, arg });
}

static void drop_unexported(struct nlm_host *host, void *unused)
{
	nlm_host_drop(host, &(struct nlm_selection){ .only_unexported = true }, NULL);
}

static void on_unexport(void)
{
	nlm_hosts_each(NULL, drop_unexported, NULL);
}

void nlm_hosts_start(void)
{
	static struct nfs_export_watcher watcher = { .on_unexport = on_unexport };

	nfs_exports_watch(&watcher);
}
