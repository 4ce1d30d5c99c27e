/*
 * A watcher lends each loop a table of its own, and takes it back when the time is up. While it is
 * lent only the driver touches it, so counting takes no mutex and no memory.
 */
#include "rpc/stats/traffic.h"

#include <unistd.h>

#include "rpc/util/table.h"

#define WAITING_AFTER_NS (100 * NS_PER_MS)

enum {
	SLOTS = 8192,
	MAX_PROBES = 16,
	TABLE_ROWS = SLOTS + 1, /* the last takes what finds no slot */
};

struct traffic_table {
	enum rpc_traffic_keys keys;
	struct rpc_traffic *rows;
	struct loop_observer observer;
};

static bool is_free(const struct rpc_traffic *row)
{
	return row->calls == 0 && row->waiting == 0;
}

static void make_key(struct rpc_traffic_key *key, enum rpc_traffic_keys keys,
		     const struct call_info *call)
{
	memset(key, 0, sizeof(*key));
	if (keys & TRAFFIC_BY_CLIENT) {
		memcpy(&key->client, &call->client, addr_size(&call->client));
		addr_set_port(&key->client, 0);
	}
	if (keys & TRAFFIC_BY_USER)
		key->user = call->user;
	if (keys & TRAFFIC_BY_OPERATION) {
		key->program = call->program;
		key->operation = call->operation;
	}
	if (keys & (TRAFFIC_BY_EXPORT | TRAFFIC_BY_FILE))
		key->subject = call->subject;
	if (keys & TRAFFIC_BY_FILE) {
		key->device = call->device;
		key->inode = call->inode;
	}
}

static int by_key(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct rpc_traffic_key));
}

static void add_to_row(struct rpc_traffic *row, const struct rpc_traffic *more)
{
	row->calls += more->calls;
	row->bytes_in += more->bytes_in;
	row->bytes_out += more->bytes_out;
	row->total_ns += more->total_ns;
	row->held_ns += more->held_ns;
	row->longest_ns = MAX(row->longest_ns, more->longest_ns);
	row->waiting += more->waiting;
	row->held_by = more->held_by ?: row->held_by;
}

static struct rpc_traffic *row_for(const struct traffic_table *table, const struct call_info *call)
{
	struct rpc_traffic_key key;
	uint64_t hash;

	make_key(&key, table->keys, call);
	hash = table_hash(TABLE_KEY(key));
	for (size_t probe = 0; probe < MAX_PROBES; probe++) {
		struct rpc_traffic *row = &table->rows[(hash + probe) % SLOTS];

		if (is_free(row))
			memcpy(&row->key, &key, sizeof(key));
		if (by_key(&row->key, &key) == 0)
			return row;
	}
	table->rows[SLOTS].key.is_others = true;
	return &table->rows[SLOTS];
}

static void count_call(struct loop_observer *observer, const struct rpc_req *req, size_t bytes_out)
{
	struct call_info call = call_info_ended(req, bytes_out);
	struct rpc_traffic one = {
		.calls = 1,
		.bytes_in = call.bytes_in,
		.bytes_out = bytes_out,
		.total_ns = call.total_ns,
		.held_ns = call.held_ns,
		.longest_ns = call.total_ns,
		.held_by = call.held_by,
	};

	add_to_row(row_for(container_of(observer, struct traffic_table, observer), &call), &one);
}

static void count_waiting(const struct call_info *call, void *table)
{
	add_to_row(row_for(table, call),
		   &(struct rpc_traffic){ .waiting = 1, .held_by = call->held_by });
}

static void lend(struct rpc_loop *loop, void *arg)
{
	struct traffic_table *tables = arg;

	loop_observer_add(loop, &tables[rpc_loop_index(loop)].observer);
}

static void take_back(struct rpc_loop *loop, void *arg)
{
	struct traffic_table *tables = arg;

	loop_observer_remove(&tables[rpc_loop_index(loop)].observer);
}

/* One client may have connections on several loops. */
static size_t merge(struct rpc_traffic *rows, size_t slots)
{
	size_t used = 0, count = 0;

	for (size_t i = 0; i < slots; i++)
		if (!is_free(&rows[i]))
			memmove(&rows[used++], &rows[i], sizeof(*rows));
	qsort(rows, used, sizeof(*rows), by_key);
	for (size_t i = 0; i < used; i++) {
		if (count > 0 && by_key(&rows[count - 1], &rows[i]) == 0)
			add_to_row(&rows[count - 1], &rows[i]);
		else
			memmove(&rows[count++], &rows[i], sizeof(*rows));
	}
	return count;
}

ssize_t rpc_traffic_watch(unsigned int ms, enum rpc_traffic_keys keys, struct rpc_traffic **rows)
{
	size_t loops = rpc_loop_count();
	struct traffic_table *tables = calloc(loops, sizeof(*tables));

	*rows = tables ? calloc(loops * TABLE_ROWS, sizeof(**rows)) : NULL;
	if (!*rows) {
		free(tables);
		return -ENOMEM;
	}
	for (size_t i = 0; i < loops; i++)
		tables[i] = (struct traffic_table){ keys,
						    *rows + i * TABLE_ROWS,
						    { .call_ended = count_call } };
	rpc_on_every_loop(lend, tables);
	usleep(ms * 1000);
	rpc_on_every_loop(take_back, tables);
	rpc_calls_each(WAITING_AFTER_NS, count_waiting, &tables[0]);
	free(tables);
	return (ssize_t)merge(*rows, loops * TABLE_ROWS);
}
