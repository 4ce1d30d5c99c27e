/* Descriptors and objects are numbered from 1, and 0 stands for none. */
#include "rpc/util/snapshot.h"

#include <unistd.h>

enum {
	FDS_AT_A_TIME = 4096,
	MAX_OBJECTS = 1 << 28,
};

struct object {
	struct table_node node;
	const void *address;
	uint32_t number;
};

void snapshot_put_fd(struct snapshot_out *out, int fd)
{
	if (fd >= 0 && out->fd_count % FDS_AT_A_TIME == 0) {
		int *fds = reallocarray(out->fds, out->fd_count + FDS_AT_A_TIME, sizeof(*fds));

		if (!fds) {
			out->xdr.overflow = true;
			return;
		}
		out->fds = fds;
	}
	if (fd >= 0)
		out->fds[out->fd_count++] = fd;
	xdr_put_u32(&out->xdr, fd >= 0 ? (uint32_t)out->fd_count : 0);
}

int snapshot_get_fd(struct snapshot_in *in)
{
	uint32_t number = xdr_get_bounded(&in->xdr, in->fd_count);
	int fd;

	if (number == 0)
		return -1;
	fd = in->fds[number - 1];
	in->fds[number - 1] = -1;
	return fd;
}

void snapshot_put_time(struct snapshot_out *out, int64_t ms)
{
	xdr_put_u64(&out->xdr, (uint64_t)ms);
}

int64_t snapshot_get_time(struct snapshot_in *in)
{
	uint64_t ms = xdr_get_u64(&in->xdr);

	return ms ? (int64_t)(ms + (uint64_t)in->age_ms) : 0;
}

void snapshot_put_addr(struct snapshot_out *out, const union net_addr *addr)
{
	bool known = addr->sa.sa_family != AF_UNSPEC;

	xdr_put_opaque(&out->xdr, known ? addr_bytes(addr) : slice_from_string(""));
	xdr_put_u32(&out->xdr, known ? addr_port(addr) : 0);
	xdr_put_u32(&out->xdr, addr->sa.sa_family == AF_INET6 ? addr->in6.sin6_scope_id : 0);
}

union net_addr snapshot_get_addr(struct snapshot_in *in)
{
	struct slice host = xdr_get_opaque(&in->xdr, sizeof(struct in6_addr));
	uint16_t port = htons((uint16_t)xdr_get_bounded(&in->xdr, UINT16_MAX));
	uint32_t scope = xdr_get_u32(&in->xdr);
	union net_addr addr = { .in6 = { 0 } };

	if (host.len == sizeof(addr.in.sin_addr)) {
		addr.in = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port };
		memcpy(&addr.in.sin_addr, host.data, host.len);
	} else if (host.len == sizeof(addr.in6.sin6_addr)) {
		addr.in6 = (struct sockaddr_in6){ AF_INET6, port, .sin6_scope_id = scope };
		memcpy(&addr.in6.sin6_addr, host.data, host.len);
	}
	return addr;
}

void snapshot_get_string(struct snapshot_in *in, char *text, size_t size)
{
	struct slice bytes = xdr_get_opaque(&in->xdr, size - 1);

	memcpy(text, bytes.data, bytes.len);
	text[bytes.len] = '\0';
}

static uint32_t hash_of(const void *address)
{
	return (uint32_t)((uintptr_t)address * HASH_GOLDEN >> 32);
}

static uint32_t number_of(const struct snapshot_out *out, const void *address)
{
	struct table_node *node =
		table_find_hashed(&out->objects, TABLE_KEY(address), hash_of(address));

	return node ? container_of(node, struct object, node)->number : 0;
}

void snapshot_put_definition(struct snapshot_out *out, const void *address)
{
	struct object *object = malloc(sizeof(*object));
	uint32_t number = (uint32_t)table_count(&out->objects) + 1;

	if (object)
		*object = (struct object){ .address = address, .number = number };
	if (!object || !table_add_hashed(&out->objects, &object->node, TABLE_KEY(object->address),
					 hash_of(address))) {
		free(object);
		out->xdr.overflow = true;
	}
	xdr_put_u32(&out->xdr, number);
}

void snapshot_define(struct snapshot_in *in, void *object)
{
	size_t number = xdr_get_bounded(&in->xdr, MAX_OBJECTS);

	if (number >= in->object_count) {
		size_t count = 2 * number + 1;
		void **objects = reallocarray(in->objects, count, sizeof(*objects));

		if (!objects) {
			xdr_fail(&in->xdr);
			return;
		}
		while (in->object_count < count)
			objects[in->object_count++] = NULL;
		in->objects = objects;
	}
	if (number > 0)
		in->objects[number] = object;
}

void snapshot_put_reference(struct snapshot_out *out, const void *object)
{
	xdr_put_u32(&out->xdr, number_of(out, object));
}

void *snapshot_get_reference(struct snapshot_in *in)
{
	uint32_t number = xdr_get_u32(&in->xdr);

	return number < in->object_count ? in->objects[number] : NULL;
}

bool snapshot_has_defined(const struct snapshot_out *out, const void *object)
{
	return number_of(out, object) != 0;
}

void snapshot_out_fini(struct snapshot_out *out)
{
	struct table_node *node = table_oldest(&out->objects), *next;

	table_clear(&out->objects);
	for (; node; node = next) {
		next = table_next(node);
		free(container_of(node, struct object, node));
	}
	free(out->fds);
}

void snapshot_in_fini(struct snapshot_in *in)
{
	for (size_t i = 0; i < in->fd_count; i++) {
		if (in->fds[i] >= 0)
			close(in->fds[i]);
	}
	free(in->fds);
	free(in->objects);
}
