/*
 * The body of the file "records" is each record's name and body, in XDR. Commits are numbered, and
 * a record is stable once a commit has succeeded that began after its latest change.
 *
 * Earlier releases kept each record in a file of the record's name. Such files are read at start,
 * and removed once their contents are stable here.
 */
#include "nfs/state/records.h"

#include <stdio.h>

#include "nfs/base/statedir.h"
#include "rpc/sched/thread.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"
#include "rpc/util/xdr.h"

#define RECORDS_FILE "records"

enum {
	SETTLE_MS = 500,
	WAIT_MS = 5000
};

struct record {
	struct table_node node;
	uint8_t *body; /* NULL if the record is to be removed */
	size_t len;
	uint64_t commit; /* the first commit that includes its latest change */
	bool stored;	 /* some body of it has been stable */
	char name[];
};

static struct wait_reason commit_wait = { .name = "client_record" };

/* The mutex covers everything below it. */
static struct mutex mutex = MUTEX_INIT(RANK_SERVICE);
static pthread_cond_t commit_ordered = PTHREAD_COND_INITIALIZER;
static pthread_cond_t commit_ended = PTHREAD_COND_INITIALIZER;
static struct table records;
static uint64_t last_ordered, last_begun, last_ended, last_stable;
static int last_error;

/* One commit can be under way and one more ordered. Commit N wakes queue N % 2. */
static struct waitq queues[2] = { WAITQ_INIT(queues[0], &commit_wait),
				  WAITQ_INIT(queues[1], &commit_wait) };

static struct record *record_find(struct slice name)
{
	return container_or_null(table_find(&records, name), struct record, node);
}

struct record_list_name records_list_name(const char *record)
{
	struct record_list_name name;

	snprintf(name.text, sizeof(name.text), RECORD_PREFIX_LIST "%s", record);
	return name;
}

/* The name of the record whose list this is, or NULL. */
static const char *owner_of(const struct record *record)
{
	size_t len = strlen(RECORD_PREFIX_LIST);

	return strncmp(record->name, RECORD_PREFIX_LIST, len) == 0 ? record->name + len : NULL;
}

static void record_free(struct record *record)
{
	table_remove(&records, &record->node);
	free(record->body);
	free(record);
}

static struct record *record_new(struct slice name)
{
	struct record *record = calloc(1, sizeof(*record) + name.len + 1);

	if (!record)
		return NULL;
	memcpy(record->name, name.data, name.len);
	if (table_add(&records, &record->node, slice_make(record->name, name.len)))
		return record;
	free(record);
	return NULL;
}

/* Gives the record @name this @body, creating it if need be. NULL if memory is out. */
static struct record *record_set(struct slice name, struct slice body)
{
	struct record *record = record_find(name);
	uint8_t *copy;

	if (record && record->body && slice_equal(slice_make(record->body, record->len), body))
		return record;
	copy = malloc(body.len + 1);
	if (!copy || (!record && !(record = record_new(name)))) {
		free(copy);
		return NULL;
	}
	free(record->body);
	record->body = memcpy(copy, body.data, body.len);
	record->len = body.len;
	record->commit = last_begun + 1;
	return record;
}

static void order_commit(uint64_t commit)
{
	last_ordered = MAX(last_ordered, commit);
	pthread_cond_signal(&commit_ordered);
}

/* @record is NULL if it is stably absent. Returns as records_put() does. */
static int await_commit(struct record *record, struct waiter *waiter)
{
	int result = 0;

	if (waiter)
		result = waitq_take_result(&queues[0], waiter)
				 ?: waitq_take_result(&queues[1], waiter);
	if (!record || record->commit <= last_stable)
		return 0;
	if (result)
		return result == -ETIMEDOUT ? -EAGAIN : result;
	if (record->commit <= last_ended)
		record->commit = last_begun + 1;
	order_commit(record->commit);
	return waiter ? waitq_park(&queues[record->commit % 2], waiter, WAIT_MS) : -EAGAIN;
}

int records_put(const char *name, struct slice body, struct waiter *waiter)
{
	struct record *record;
	int err;

	mutex_lock(&mutex);
	record = record_set(slice_from_string(name), body);
	err = record ? await_commit(record, waiter) : -ENOMEM;
	mutex_unlock(&mutex);
	return err;
}

int records_stage(const char *name, struct slice body)
{
	struct record *record;
	int err;

	mutex_lock(&mutex);
	record = record_set(slice_from_string(name), body);
	err = !record ? -ENOMEM : record->commit <= last_stable ? 0 : -EAGAIN;
	mutex_unlock(&mutex);
	return err;
}

ssize_t records_get(const char *name, uint8_t **body)
{
	const struct record *record;
	ssize_t len = -ENOENT;

	mutex_lock(&mutex);
	record = record_find(slice_from_string(name));
	if (record && record->body) {
		*body = malloc(record->len + 1);
		len = *body ? (ssize_t)record->len : -ENOMEM;
		if (*body)
			memcpy(*body, record->body, record->len);
	}
	mutex_unlock(&mutex);
	return len;
}

static struct record *record_clear(const char *name)
{
	struct record *record = record_find(slice_from_string(name));

	if (record && record->body) {
		free(record->body);
		record->body = NULL;
		record->commit = last_begun + 1;
	}
	return record;
}

int records_remove(const char *name, struct waiter *waiter)
{
	struct record_list_name list = records_list_name(name);
	int err;

	mutex_lock(&mutex);
	record_clear(list.text);
	err = await_commit(record_clear(name), waiter);
	mutex_unlock(&mutex);
	return err;
}

bool records_get_address(struct xdr_in *in, union net_addr *addr)
{
	struct addr_text address = { "" };
	struct slice text = xdr_get_opaque(in, sizeof(address.text) - 1);

	memcpy(address.text, text.data, text.len);
	if (addr_parse(address.text, addr))
		return true;
	*addr = (union net_addr){ 0 };
	return false;
}

int records_flush(void)
{
	uint64_t commit;
	int err;

	might_block();
	mutex_lock(&mutex);
	commit = last_ordered;
	while (last_ended < commit)
		mutex_wait(&mutex, &commit_ended);
	err = last_error;
	mutex_unlock(&mutex);
	return err;
}

int records_settle(void)
{
	int64_t deadline = clock_ms() + SETTLE_MS;
	int err;

	mutex_lock(&mutex);
	if (last_error)
		order_commit(last_ended + 1);
	while (last_ended < last_ordered && mutex_wait_until(&mutex, &commit_ended, deadline))
		continue;
	err = last_ended < last_ordered ? -EBUSY : last_error;
	mutex_unlock(&mutex);
	return err;
}

/* Encodes the records into a buffer that the caller frees. Its base is NULL if memory is out. */
static struct xdr_out encode(bool only_stored)
{
	struct xdr_out out;
	size_t size = 0;

	TABLE_FOREACH(node, &records) {
		const struct record *record = container_of(node, struct record, node);

		size += 2 * XDR_UNIT + xdr_padded(strlen(record->name)) + xdr_padded(record->len);
	}
	out = xdr_out_make(malloc(size + 1), size);
	TABLE_FOREACH(node, &records) {
		struct record *record = container_of(node, struct record, node);

		if (!out.base || !record->body || (only_stored && owner_of(record)))
			continue;
		if (only_stored && !record->stored) {
			record->commit = last_begun + 1;
			continue;
		}
		xdr_put_string(&out, record->name);
		xdr_put_opaque(&out, slice_make(record->body, record->len));
	}
	return out;
}

static void mark_stable(void)
{
	last_stable = last_begun;
	TABLE_FOREACH(node, &records) {
		struct record *record = container_of(node, struct record, node);

		if (record->commit > last_stable)
			continue;
		record->stored = true;
		if (!record->body)
			record_free(record);
	}
}

/*
 * Replaces the file. Called with the mutex, which it drops meanwhile. With @on_full_disk it writes
 * no list and no new record, and uses the space that is kept in reserve, so that removals still
 * succeed.
 */
static int write_file(bool on_full_disk)
{
	struct xdr_out out = encode(on_full_disk);
	int err;

	if (!out.base)
		return -ENOMEM;
	mutex_unlock(&mutex);
	if (on_full_disk)
		statedir_reserve(0);
	err = statedir_write(RECORDS_FILE, xdr_written(&out));
	if (!err)
		statedir_reserve(out.len + 1);
	free(out.base);
	mutex_lock(&mutex);
	if (!err)
		mark_stable();
	return err;
}

static void *run_writer(void *unused)
{
	mutex_lock(&mutex);
	for (;;) {
		int err;

		while (last_ordered == last_begun)
			mutex_wait(&mutex, &commit_ordered);
		last_begun++;
		err = write_file(false);
		if (err == -ENOSPC || err == -EDQUOT)
			write_file(true);
		last_ended = last_begun;
		last_error = err;
		waitq_wake_all(&queues[last_ended % 2], err);
		pthread_cond_broadcast(&commit_ended);
	}
	return NULL;
}

static int decode(struct slice file)
{
	struct xdr_in in = xdr_in_make(file);

	while (xdr_left(&in) > 0) {
		struct slice name = xdr_get_opaque(&in, NAME_MAX);
		struct slice body = xdr_get_opaque(&in, UINT32_MAX);
		struct record *record;

		if (in.bad)
			return statedir_damaged(RECORDS_FILE);
		record = record_set(name, body);
		if (!record)
			return -ENOMEM;
		record->commit = 0;
		record->stored = true;
	}
	TABLE_FOREACH(node, &records) {
		struct record *record = container_of(node, struct record, node);

		if (owner_of(record) && !record_find(slice_from_string(owner_of(record))))
			record_free(record);
	}
	return 0;
}

int records_start(void)
{
	uint8_t *file;
	ssize_t len = statedir_load(RECORDS_FILE, &file);
	int err = len == -ENOENT ? 0 : (int)MIN(len, 0);

	if (len >= 0) {
		err = decode(slice_make(file, (size_t)len));
		free(file);
	}
	if (err)
		return err;
	err = thread_spawn(run_writer, NULL);
	if (err)
		log_error("cannot start the writer of client records: %s", strerror(-err));
	return err;
}

/* A list by the same name would be from before an earlier release ran here. */
static int import_file(const char *name)
{
	uint8_t body[STATEDIR_MAX_BODY];
	ssize_t len = statedir_read(name, body);
	int err;

	if (len < 0)
		return (int)len;
	records_remove(records_list_name(name).text, NULL);
	err = records_put(name, slice_make(body, (size_t)len), NULL);
	return err == -EAGAIN ? 0 : err;
}

/* The visitor gets a copy, since it may change the table, and so may the writer meanwhile. */
int records_each(const char *prefix, int (*visit)(const char *name, struct slice body))
{
	int err = statedir_each(prefix, import_file) ?: records_flush() ?: statedir_remove_all(prefix);
	struct xdr_out copy;

	if (err)
		return err;
	mutex_lock(&mutex);
	copy = encode(false);
	mutex_unlock(&mutex);
	if (!copy.base)
		return -ENOMEM;
	for (struct xdr_in in = xdr_in_make(xdr_written(&copy)); !err && xdr_left(&in) > 0;) {
		struct slice name = xdr_get_opaque(&in, NAME_MAX);
		struct slice body = xdr_get_opaque(&in, UINT32_MAX);
		char text[NAME_MAX + 1] = "";

		memcpy(text, name.data, name.len);
		if (strncmp(text, prefix, strlen(prefix)) == 0)
			err = visit(text, body);
	}
	free(copy.base);
	return err;
}

static int remove_one(const char *name, struct slice body)
{
	records_remove(name, NULL);
	return 0;
}

int records_remove_clients(void)
{
	return records_each(RECORD_PREFIX_NFS4, remove_one)
		       ?: records_each(RECORD_PREFIX_NLM, remove_one) ?: records_flush();
}
