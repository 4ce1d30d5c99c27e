/*
 * The established contexts, by their random handles. A context goes when its client destroys it,
 * when its ticket expires, or when the table is full and it is the one least recently used; a
 * client that loses one just makes another.
 *
 * One mutex covers the table and the order of use.
 */
#include <sodium.h>
#include <stdlib.h>

#include "rpc/gss/private.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"

enum {
	EXPIRE_EVERY_MS = 60 * 1000
};

static struct mutex mutex = MUTEX_INIT(RANK_CACHE);
static struct table contexts;
static TAILQ_HEAD(, rpcsec_context) by_use = TAILQ_HEAD_INITIALIZER(by_use);
static atomic_uint limit;
static _Atomic uint64_t last_serial;

static void context_free(struct rpcsec_context *context)
{
	token_keys_fini(&context->keys);
	free(context);
}

void rpcsec_context_put(struct rpcsec_context *context)
{
	if (--context->refs == 0)
		context_free(context);
}

static void unlist(struct rpcsec_context *context)
{
	table_remove(&contexts, &context->node);
	TAILQ_REMOVE(&by_use, context, link);
	context->listed = false;
	rpcsec_context_put(context);
}

static bool list(struct rpcsec_context *context)
{
	bool listed;

	mutex_lock(&mutex);
	while (table_count(&contexts) >= limit) {
		log_limited(LOG_NOTICE,
			    "there are %u Kerberos contexts, so the idlest makes way; "
			    "raise max_gss_contexts",
			    limit);
		unlist(TAILQ_FIRST(&by_use));
	}
	listed = context->listed = table_add(&contexts, &context->node, TABLE_KEY(context->handle));
	if (listed)
		TAILQ_INSERT_TAIL(&by_use, context, link);
	mutex_unlock(&mutex);
	return listed;
}

struct rpcsec_context *rpcsec_context_insert(const uint8_t handle[RPCSEC_HANDLE_SIZE],
					     const struct token_keys *keys, struct slice name,
					     int64_t expires_at)
{
	struct rpcsec_context *context = calloc(1, sizeof(*context) + name.len + 1);

	if (!context)
		return NULL;
	memcpy(context->handle, handle, sizeof(context->handle));
	memcpy(context->name, name.data, name.len);
	context->principal.name = slice_make(context->name, name.len);
	crypto_generichash_blake2b(context->principal.id.bytes, sizeof(context->principal.id),
				   name.data, name.len, NULL, 0);
	context->principal.context = ++last_serial;
	context->expires_at = expires_at;
	context->refs = 2;
	context->keys = *keys;
	mutex_init(&context->window_mutex, RANK_LEAF);
	if (list(context))
		return context;
	context_free(context);
	return NULL;
}

struct rpcsec_context *rpcsec_context_add(const struct token_keys *keys, struct slice name,
					  uint32_t lifetime_s)
{
	uint8_t handle[RPCSEC_HANDLE_SIZE];

	arc4random_buf(handle, sizeof(handle));
	return rpcsec_context_insert(handle, keys, name, clock_ms() + lifetime_s * INT64_C(1000));
}

void rpcsec_contexts_each(void (*visit)(const struct rpcsec_context *context, void *arg), void *arg)
{
	const struct rpcsec_context *context;

	mutex_lock(&mutex);
	TAILQ_FOREACH(context, &by_use, link)
		visit(context, arg);
	mutex_unlock(&mutex);
}

struct rpcsec_context *rpcsec_context_find(struct slice handle)
{
	uint32_t hash = (uint32_t)table_hash(handle);
	struct rpcsec_context *context;

	mutex_lock(&mutex);
	context = container_or_null(table_find_hashed(&contexts, handle, hash),
				    struct rpcsec_context, node);
	if (context) {
		context->refs++;
		TAILQ_REMOVE(&by_use, context, link);
		TAILQ_INSERT_TAIL(&by_use, context, link);
	}
	mutex_unlock(&mutex);
	return context;
}

void rpcsec_context_remove(struct rpcsec_context *context)
{
	mutex_lock(&mutex);
	if (context->listed)
		unlist(context);
	mutex_unlock(&mutex);
}

size_t rpcsec_context_count(void)
{
	size_t count;

	mutex_lock(&mutex);
	count = table_count(&contexts);
	mutex_unlock(&mutex);
	return count;
}

static void expire(evutil_socket_t fd, short events, void *arg)
{
	struct rpcsec_context *context;
	int64_t now = clock_ms();

	mutex_lock(&mutex);
	TAILQ_FOREACH_SAFE(context, &by_use, link) {
		if (now >= context->expires_at)
			unlist(context);
	}
	mutex_unlock(&mutex);
}

void rpcsec_set_max_contexts(unsigned int max_contexts)
{
	limit = max_contexts;
}

int rpcsec_contexts_start(unsigned int max_contexts)
{
	limit = max_contexts;
	return rpc_timer_every(EXPIRE_EVERY_MS, expire, NULL);
}
