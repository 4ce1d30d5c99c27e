/*
 * A watcher lends each loop a table of its own, and takes it back when the time is up. While it is
 * lent only the driver touches it, so counting takes no mutex and no memory.
 */
#include "rpc/stats/traffic.h"

#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "rpc/sched/loop_stats.h"

enum {
	SLOT_BITS = 13,
	SLOTS = 1 << SLOT_BITS,
	MAX_PROBES = 16,
	TABLE_ROWS = SLOTS + 1, /* the last takes what finds no slot */
};

struct traffic_table {
	struct rpc_loop *loop;
	struct rpc_traffic *rows; /* one without calls is free */
	struct loop_observer observer;
	struct rpc_task task;
	sem_t done;
};

static int compare_keys(const struct rpc_traffic *row, const union net_addr *client,
			uint64_t subject)
{
	struct slice host = addr_bytes(client);

	if (row->subject != subject)
		return row->subject < subject ? -1 : 1;
	return row->client.sa.sa_family - client->sa.sa_family
		       ?: memcmp(addr_bytes(&row->client).data, host.data, host.len);
}

static struct rpc_traffic *row_for(struct rpc_traffic *rows, const struct rpc_req *req)
{
	const union net_addr *client = &req->peer->addr;
	struct slice host = addr_bytes(client);
	uint64_t hash = req->activity.subject;

	for (size_t at = 0; at < host.len; at += XDR_UNIT)
		hash = (hash ^ load_be32(host.data + at)) * HASH_GOLDEN;
	for (size_t probe = 0; probe < MAX_PROBES; probe++) {
		struct rpc_traffic *row = &rows[((hash >> (64 - SLOT_BITS)) + probe) % SLOTS];

		if (row->calls == 0) {
			row->client = *client;
			row->subject = req->activity.subject;
			addr_set_port(&row->client, 0);
			return row;
		}
		if (compare_keys(row, client, req->activity.subject) == 0)
			return row;
	}
	return &rows[SLOTS];
}

static void count_call(struct loop_observer *observer, const struct rpc_req *req, size_t bytes_out)
{
	struct traffic_table *table = container_of(observer, struct traffic_table, observer);
	struct rpc_traffic *row = row_for(table->rows, req);

	row->calls++;
	row->bytes_in += req->call.len;
	row->bytes_out += bytes_out;
}

static void lend(struct rpc_task *task)
{
	struct traffic_table *table = container_of(task, struct traffic_table, task);

	table->observer.call_ended = count_call;
	loop_observer_add(table->loop, &table->observer);
	sem_post(&table->done);
}

static void take_back(struct rpc_task *task)
{
	struct traffic_table *table = container_of(task, struct traffic_table, task);

	loop_observer_remove(&table->observer);
	sem_post(&table->done);
}

static void on_every_loop(struct traffic_table *tables, void (*run)(struct rpc_task *task))
{
	for (unsigned int i = 0; i < rpc_loop_count(); i++)
		rpc_loop_post(tables[i].loop, &tables[i].task, run);
	for (unsigned int i = 0; i < rpc_loop_count(); i++)
		while (sem_wait(&tables[i].done))
			continue;
}

static int by_key(const void *left, const void *right)
{
	const struct rpc_traffic *other = right;

	return compare_keys(left, &other->client, other->subject);
}

/* One client may have connections on several loops. */
static size_t merge(struct rpc_traffic *rows, size_t slots)
{
	size_t used = 0, count = 0;

	for (size_t i = 0; i < slots; i++)
		if (rows[i].calls)
			rows[used++] = rows[i];
	qsort(rows, used, sizeof(*rows), by_key);
	for (size_t i = 0; i < used; i++) {
		if (count == 0 || by_key(&rows[count - 1], &rows[i]) != 0) {
			rows[count++] = rows[i];
			continue;
		}
		rows[count - 1].calls += rows[i].calls;
		rows[count - 1].bytes_in += rows[i].bytes_in;
		rows[count - 1].bytes_out += rows[i].bytes_out;
	}
	return count;
}

ssize_t rpc_traffic_watch(unsigned int ms, struct rpc_traffic **rows)
{
	size_t loops = rpc_loop_count();
	struct traffic_table *tables = calloc(loops, sizeof(*tables));

	*rows = tables ? calloc(loops * TABLE_ROWS, sizeof(**rows)) : NULL;
	if (!*rows) {
		free(tables);
		return -ENOMEM;
	}
	for (size_t i = 0; i < loops; i++) {
		tables[i].loop = rpc_loop_at(i);
		tables[i].rows = *rows + i * TABLE_ROWS;
		sem_init(&tables[i].done, 0, 0);
	}
	on_every_loop(tables, lend);
	usleep(ms * 1000);
	on_every_loop(tables, take_back);
	free(tables);
	return (ssize_t)merge(*rows, loops * TABLE_ROWS);
}
