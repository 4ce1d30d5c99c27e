#include "nfs/exports/resolver.h"

#include <stdlib.h>

#include "nfs/exports/host_sources.h"
#include "nfs/exports/netgroup.h"
#include "nfs/exports/timed_call.h"

enum {
	RESOLVER_THREADS = 8,
};

int names_look_up(const char *host, struct addrinfo **found)
{
	struct addrinfo hints = { .ai_flags = AI_CANONNAME, .ai_socktype = SOCK_STREAM };

	might_block();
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

struct timed_look_up {
	struct timed_call call;
	int err;
	struct addrinfo *found;
	char host[];
};

static void timed_look_up_run(struct timed_call *call)
{
	struct timed_look_up *look_up = container_of(call, struct timed_look_up, call);

	look_up->err = names_look_up(look_up->host, &look_up->found);
}

static void timed_look_up_release(struct timed_call *call)
{
	struct timed_look_up *look_up = container_of(call, struct timed_look_up, call);

	if (look_up->found)
		freeaddrinfo(look_up->found);
	free(look_up);
}

int names_look_up_within(const char *host, unsigned int timeout_s, struct addrinfo **found)
{
	size_t size = strlen(host) + 1;
	struct timed_look_up *look_up = calloc(1, sizeof(*look_up) + size);
	int err;

	if (!look_up)
		return -EAGAIN;
	look_up->call =
		(struct timed_call){ .run = timed_look_up_run, .release = timed_look_up_release };
	memcpy(look_up->host, host, size);
	err = timed_call_run(&look_up->call, timeout_s * INT64_C(1000));
	if (!err) {
		err = look_up->err;
		*found = look_up->found;
		look_up->found = NULL;
	}
	timed_call_put(&look_up->call);
	return err;
}

static ssize_t find_addresses(const char *host, void **value)
{
	struct addrinfo *found;
	union net_addr *addrs;
	size_t count = 1;
	int err = names_look_up(host, &found);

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

int names_confirm(const char *name, const union net_addr *addr)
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

static ssize_t find_names(const union net_addr *addr, void **value)
{
	char scratch[NAMES_SCRATCH], names[NAMES_MAX_BYTES];
	struct hostent host, *found;
	struct slice bytes = addr_bytes(addr);
	size_t len = 0;
	int reason = 0;

	might_block();
	gethostbyaddr_r(bytes.data, bytes.len, addr->sa.sa_family, &host, scratch, sizeof(scratch),
			&found, &reason);
	if (!found)
		return reason == HOST_NOT_FOUND || reason == NO_DATA ? -ENOENT : -EAGAIN;

	for (char *name = host.h_name, **alias = host.h_aliases; name; name = *alias++) {
		size_t size = strlen(name) + 1;
		int err = size <= sizeof(names) - len ? names_confirm(name, addr) : -ENOENT;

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

/* Turns a "no" into -EAGAIN if a source that might know better is down. */
static ssize_t doubt(ssize_t outcome, const struct host_question *question)
{
	return outcome == -ENOENT && host_source_is_down(question) ? -EAGAIN : outcome;
}

static ssize_t ask_addresses(struct slice key, bool was_known, void **value)
{
	struct host_question question = { .name = (const char *)key.data, .was_known = was_known };

	return doubt(find_addresses(question.name, value), &question);
}

static ssize_t ask_names(struct slice key, bool was_known, void **value)
{
	union net_addr addr;
	struct host_question question = { .addr = &addr, .was_known = was_known };

	if (!addr_parse((const char *)key.data, &addr))
		return -ENOENT;
	return doubt(find_names(&addr, value), &question);
}

static ssize_t resolve_addresses(struct slice key, void **value)
{
	return ask_addresses(key, false, value);
}

static ssize_t refresh_addresses(struct slice key, struct slice last, void **value)
{
	return ask_addresses(key, true, value);
}

static ssize_t resolve_names(struct slice key, void **value)
{
	return ask_names(key, false, value);
}

static ssize_t refresh_names(struct slice key, struct slice last, void **value)
{
	return ask_names(key, true, value);
}

const struct upcall_ops names_ops[NAMES_QUESTIONS] = {
	[NAMES_ADDRESSES] = { "hosts", RESOLVER_THREADS, resolve_addresses, refresh_addresses },
	[NAMES_OF_ADDRESS] = { "names", RESOLVER_THREADS, resolve_names, refresh_names },
	[NAMES_IN_NETGROUP] = { "netgroups", 1, netgroup_resolve },
};
