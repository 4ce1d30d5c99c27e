#include "nfs/exports/resolver.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "rpc/sched/thread.h"
#include "rpc/util/log.h"
#include "rpc/util/table.h"

enum {
	RESOLVER_THREADS = 8,
	RESOLVER_SCRATCH = 16 * KiB,
};

int names_look_up(const char *host, struct addrinfo **found)
{
	struct addrinfo hints = { .ai_flags = AI_CANONNAME, .ai_socktype = SOCK_STREAM };

	switch (getaddrinfo(host, NULL, &hints, found)) {
	case 0:
		return 0;
	case EAI_NONAME:
	case EAI_NODATA:
	case EAI_ADDRFAMILY:
		return -ENOENT;
	default:
		return -EAGAIN;
	}
}

/* A look-up cannot be cancelled, so its thread may outlive the caller's patience. */
struct probe {
	atomic_uint refs;
	sem_t done;
	int err;
	struct addrinfo *found;
	char host[];
};

static void probe_put(struct probe *probe)
{
	if (--probe->refs)
		return;
	if (probe->found)
		freeaddrinfo(probe->found);
	free(probe);
}

static void *probe_run(void *arg)
{
	struct probe *probe = arg;

	probe->err = names_look_up(probe->host, &probe->found);
	sem_post(&probe->done);
	probe_put(probe);
	return NULL;
}

int names_look_up_within(const char *host, unsigned int timeout_s, struct addrinfo **found)
{
	size_t size = strlen(host) + 1;
	struct probe *probe = calloc(1, sizeof(*probe) + size);
	struct timespec deadline;
	int err = -ETIMEDOUT;

	if (!probe)
		return -EAGAIN;
	probe->refs = 2;
	sem_init(&probe->done, 0, 0);
	memcpy(probe->host, host, size);
	if (thread_spawn(probe_run, probe)) {
		free(probe);
		return -EAGAIN;
	}
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += timeout_s;
	if (sem_timedwait(&probe->done, &deadline) == 0) {
		err = probe->err;
		*found = probe->found;
		probe->found = NULL;
	}
	probe_put(probe);
	return err;
}

static ssize_t resolve_addresses(struct slice key, void **value)
{
	struct addrinfo *found;
	union net_addr *addrs;
	size_t count = 1;
	int err = names_look_up((const char *)key.data, &found);

	if (err)
		return err;
	for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next)
		count++;
	*value = addrs = calloc(count, sizeof(*addrs));
	for (const struct addrinfo *each = found; addrs && each; each = each->ai_next)
		*addrs++ = addr_from(each->ai_addr);
	freeaddrinfo(found);
	return *value ? (ssize_t)(count * sizeof(*addrs)) : -ENOMEM;
}

bool names_include(const struct addrinfo *found, const union net_addr *addr)
{
	for (; found; found = found->ai_next) {
		union net_addr other = addr_from(found->ai_addr);

		if (slice_equal(addr_bytes(&other), addr_bytes(addr)))
			return true;
	}
	return false;
}

/* Whoever owns an address writes its reverse record, so a name counts only if it leads back. */
static int confirm(const char *name, const union net_addr *addr)
{
	struct addrinfo *found;
	union net_addr other;
	int err;

	if (addr_parse(name, &other))
		return -ENOENT;
	err = names_look_up(name, &found);
	if (err)
		return err;
	err = names_include(found, addr) ? 0 : -ENOENT;
	freeaddrinfo(found);
	return err;
}

static ssize_t resolve_names(struct slice key, void **value)
{
	char scratch[RESOLVER_SCRATCH], names[NAMES_MAX_BYTES];
	struct hostent host, *found;
	union net_addr addr;
	struct slice bytes;
	size_t len = 0;
	int reason = 0;

	if (!addr_parse((const char *)key.data, &addr))
		return -ENOENT;
	bytes = addr_bytes(&addr);
	gethostbyaddr_r(bytes.data, bytes.len, addr.sa.sa_family, &host, scratch, sizeof(scratch),
			&found, &reason);
	if (!found)
		return reason == HOST_NOT_FOUND || reason == NO_DATA ? -ENOENT : -EAGAIN;

	for (char *name = host.h_name, **alias = host.h_aliases; name; name = *alias++) {
		size_t size = strlen(name) + 1;
		int err = size <= sizeof(names) - len ? confirm(name, &addr) : -ENOENT;

		if (err == -EAGAIN)
			return err;
		if (!err) {
			memcpy(names + len, name, size);
			len += size;
		}
	}
	if (len == 0)
		return -ENOENT;
	*value = malloc(len);
	if (!*value)
		return -ENOMEM;
	memcpy(*value, names, len);
	return (ssize_t)len;
}

/*
 * Whether netgroup member @member is the host with @identity: its address, then its names. A
 * member may leave out the domain, but then it must lead to the address, or a host of the same
 * name in any domain would do.
 */
static int is_member(const char *member, struct slice identity)
{
	const char *address = (const char *)identity.data, *end = address + identity.len;
	size_t len = strlen(member);
	bool abbreviates = false;
	union net_addr addr;

	for (const char *name = address; name < end; name += strlen(name) + 1) {
		if (strcasecmp(name, member) == 0)
			return 0;
		abbreviates |= strncasecmp(name, member, len) == 0 && name[len] == '.';
	}
	return abbreviates && addr_parse(address, &addr) ? confirm(member, &addr) : -ENOENT;
}

/* Under the cursor's lock. Returns 0 if there are members to read. */
static int open_netgroup(const char *group)
{
	static struct table ever_found;
	struct slice name = slice_from_string(group);
	bool known = table_find(&ever_found, name);
	struct table_node *node;

	if (!setnetgrent(group)) {
		log_limited(
			LOG_WARNING,
			"netgroup %s is not found, so clients that it might restrict must retry; "
			"repair its source, or take it out of the exports",
			group);
		return known ? NAMES_GROUP_VANISHED : NAMES_GROUP_UNKNOWN;
	}
	node = known ? NULL : malloc(sizeof(*node) + name.len);
	if (node &&
	    !table_add(&ever_found, node, slice_make(memcpy(node + 1, group, name.len), name.len)))
		free(node);
	return 0;
}

/* Under the cursor's lock. */
static int find_member(struct slice identity)
{
	char scratch[RESOLVER_SCRATCH], *host, *user, *domain;
	int result = -ENOENT;

	while (result && getnetgrent_r(&host, &user, &domain, scratch, sizeof(scratch))) {
		int err = host ? is_member(host, identity) : -ENOENT;

		if (err != -ENOENT)
			result = err;
	}
	return result;
}

/* innetgr() is not used: it takes an empty host for everyone, where exports(5) ignores it. */
static ssize_t resolve_netgroup(struct slice key, void **value)
{
	static pthread_mutex_t cursor_lock = PTHREAD_MUTEX_INITIALIZER; /* libc has one cursor */
	const char *group = (const char *)key.data;
	size_t skip = strlen(group) + 1;
	int result;

	pthread_mutex_lock(&cursor_lock);
	result = open_netgroup(group) ?: find_member(slice_make(key.data + skip, key.len - skip));
	endnetgrent();
	pthread_mutex_unlock(&cursor_lock);
	if (result)
		return result;
	*value = calloc(1, 1);
	return *value ? 1 : -ENOMEM;
}

const struct upcall_ops names_ops[NAMES_QUESTIONS] = {
	[NAMES_ADDRESSES] = { "hosts", RESOLVER_THREADS, resolve_addresses },
	[NAMES_OF_ADDRESS] = { "names", RESOLVER_THREADS, resolve_names },
	[NAMES_IN_NETGROUP] = { "netgroups", 1, resolve_netgroup },
};
