/*
 * Each cache has one lock, which covers its entries and the pins that wait on them, and is never
 * held across resolve(). Answers are immutable and counted, so a pin needs no lock once filled.
 */
#include "rpc/upcall/upcall.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "rpc/sched/thread.h"
#include "rpc/upcall/memo.h"
#include "rpc/util/log.h"
#include "rpc/util/settings.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

enum {
	MAX_CACHES = 16,
	MAX_ENTRIES = 131072,
	MAX_UNCACHED_ENTRIES = 4096,
	NEGATIVE_TTL_MS = 15000,
	RETRY_AFTER_MS = 1000, /* between upcalls for a key whose service is failing */
	STALE_WAIT_MS = 1000,  /* for the refresh of an expired answer, before using that */
	CHECK_EVERY_MS = 50,
};

struct answer {
	atomic_uint refs;
	ssize_t len; /* or which kind of "no" it is */
	void *value;
};

/* A request's hold on an outcome. No answer means that the service failed, or that it is a copy. */
struct upcall_pin {
	struct upcall_pin *next;
	struct answer *answer;

	/* Only for an outcome that the request was parked for. */
	struct rpc_req *req;
	struct upcall_pin *next_waiter;
	const struct upcall_cache *cache;
	size_t key_len;
	_Alignas(max_align_t) uint8_t bytes[]; /* that key; or the copy */
};

struct entry {
	struct table_node node;
	struct answer *answer; /* NULL until the first */
	int64_t refresh_at, expires_at;
	unsigned int epoch;

	bool pending; /* queued for a thread, or in resolve() */
	int64_t give_up_at;
	STAILQ_ENTRY(entry) queue_link;
	struct upcall_pin *waiters;
	LIST_ENTRY(entry) awaited_link;

	size_t key_len;
	uint8_t key[];
};

struct upcall_cache {
	const struct upcall_ops *ops;
	bool uncached; /* an entry lasts only while it is pending */
	pthread_mutex_t lock;
	pthread_cond_t queued;
	struct table entries;
	STAILQ_HEAD(, entry) queue;
	LIST_HEAD(, entry) awaited;
	struct event *timer;
	uint64_t upcalls, timeouts;
};

static struct upcall_cache caches[MAX_CACHES];
static atomic_uint cache_count;
static atomic_uint epoch; /* answers from an earlier one are expired */

static struct answer *answer_get(struct answer *answer)
{
	if (answer)
		answer->refs++;
	return answer;
}

static void answer_put(struct answer *answer)
{
	if (answer && --answer->refs == 0) {
		free(answer->value);
		free(answer);
	}
}

static int answer_read(const struct answer *answer, struct slice *value)
{
	if (!answer)
		return -EAGAIN;
	if (answer->len < 0)
		return (int)answer->len;
	*value = slice_make(answer->value, (size_t)answer->len);
	return 0;
}

static void release_waiters(struct entry *entry)
{
	struct upcall_pin *pin, *oldest = NULL;

	if (!entry->waiters)
		return;
	LIST_REMOVE(entry, awaited_link);
	while ((pin = entry->waiters)) {
		entry->waiters = pin->next_waiter;
		pin->next_waiter = oldest;
		oldest = pin;
	}
	while ((pin = oldest)) {
		oldest = pin->next_waiter;
		pin->answer = answer_get(entry->answer);
		rpc_req_wake(pin->req);
	}
}

static void arm_timer(struct upcall_cache *cache)
{
	struct timeval delay = timeval_from_ms(CHECK_EVERY_MS);

	event_add(cache->timer, &delay);
}

static void time_out_waiters(evutil_socket_t fd, short events, void *arg)
{
	struct upcall_cache *cache = arg;
	struct entry *entry;

	pthread_mutex_lock(&cache->lock);
	LIST_FOREACH_SAFE(entry, &cache->awaited, awaited_link) {
		if (clock_ms() < entry->give_up_at)
			continue;
		log_limited(LOG_WARNING, "the name service has not answered a look-up of %s; %s",
			    cache->ops->name,
			    entry->answer ? "using its last answer" : "clients are told to retry");
		cache->timeouts++;
		release_waiters(entry);
	}
	if (!LIST_EMPTY(&cache->awaited))
		arm_timer(cache);
	pthread_mutex_unlock(&cache->lock);
}

/* NULL if the service could not say. */
static struct answer *resolve(const struct upcall_cache *cache, const struct entry *entry)
{
	struct answer *answer = calloc(1, sizeof(*answer));

	if (!answer)
		return NULL;
	if (rpc_settings.force_defer_times)
		usleep(rpc_settings.force_defer_ms * 1000);
	answer->refs = 1;
	answer->len = cache->ops->resolve(slice_make(entry->key, entry->key_len), &answer->value);
	if (answer->len >= 0 || upcall_is_no(answer->len))
		return answer;
	free(answer);
	return NULL;
}

static void complete(struct entry *entry, struct answer *answer)
{
	int64_t now = clock_ms(), ttl = rpc_settings.upcall_ttl_s * INT64_C(1000);

	if (answer) {
		if (answer->len < 0)
			ttl = MIN(ttl, NEGATIVE_TTL_MS);
		answer_put(entry->answer);
		entry->answer = answer;
		entry->refresh_at = now + ttl * 3 / 4;
		entry->expires_at = now + ttl;
	} else {
		/* While the service fails, retry in the background and make no one wait. */
		entry->refresh_at = now + RETRY_AFTER_MS;
		entry->expires_at = now + ttl;
	}
	entry->pending = false;
	release_waiters(entry);
}

static void entry_free(struct upcall_cache *cache, struct entry *entry)
{
	table_remove(&cache->entries, &entry->node);
	answer_put(entry->answer);
	free(entry);
}

static void *worker_main(void *arg)
{
	struct upcall_cache *cache = arg;

	pthread_mutex_lock(&cache->lock);
	for (;;) {
		struct entry *entry = STAILQ_FIRST(&cache->queue);
		struct answer *answer;

		if (!entry) {
			pthread_cond_wait(&cache->queued, &cache->lock);
			continue;
		}
		STAILQ_REMOVE_HEAD(&cache->queue, queue_link);
		cache->upcalls++;
		entry->epoch = epoch;

		pthread_mutex_unlock(&cache->lock);
		answer = resolve(cache, entry);
		pthread_mutex_lock(&cache->lock);
		complete(entry, answer);
		if (cache->uncached)
			entry_free(cache, entry);
	}
	return NULL;
}

struct upcall_cache *upcall_cache_new(const struct upcall_ops *ops)
{
	struct upcall_cache *cache = &caches[cache_count];

	assert(cache_count < MAX_CACHES);
	cache->ops = ops;
	pthread_mutex_init(&cache->lock, NULL);
	pthread_cond_init(&cache->queued, NULL);
	STAILQ_INIT(&cache->queue);
	cache->timer = evtimer_new(rpc_service_base(), time_out_waiters, cache);
	if (!cache->timer)
		return NULL;

	/* Started now, so that they inherit the main thread's credentials and no caller's. */
	for (unsigned int i = 0; i < ops->threads; i++) {
		if (thread_spawn(worker_main, cache))
			return NULL;
	}
	cache_count++;
	return cache;
}

struct upcall_cache *upcall_uncached_new(const struct upcall_ops *ops)
{
	struct upcall_cache *cache = upcall_cache_new(ops);

	if (cache)
		cache->uncached = true;
	return cache;
}

static bool make_room(struct upcall_cache *cache)
{
	struct entry *oldest = container_or_null(cache->entries.head, struct entry, node);

	if (table_count(&cache->entries) < (cache->uncached ? MAX_UNCACHED_ENTRIES : MAX_ENTRIES))
		return true;
	if (oldest->pending)
		return false;
	entry_free(cache, oldest);
	return true;
}

static struct entry *entry_for(struct upcall_cache *cache, struct slice key)
{
	struct entry *entry =
		container_or_null(table_find(&cache->entries, key), struct entry, node);

	if (entry || !make_room(cache))
		return entry;
	entry = calloc(1, sizeof(*entry) + key.len + 1);
	if (!entry)
		return NULL;
	entry->key_len = key.len;
	memcpy(entry->key, key.data, key.len);
	if (table_add(&cache->entries, &entry->node, slice_make(entry->key, key.len)))
		return entry;
	free(entry);
	return NULL;
}

/* Starts an upcall if one is due. Returns whether a request should wait for it. */
static bool refresh(struct upcall_cache *cache, struct entry *entry)
{
	int64_t now = clock_ms(), patience = rpc_settings.upcall_timeout_ms;

	if (entry->epoch != epoch)
		entry->refresh_at = entry->expires_at = 0;
	if (!entry->pending && now >= entry->refresh_at) {
		entry->pending = true;
		entry->give_up_at = now + rpc_settings.force_defer_ms +
				    (entry->answer ? MIN(patience, STALE_WAIT_MS) : patience);
		STAILQ_INSERT_TAIL(&cache->queue, entry, queue_link);
		pthread_cond_signal(&cache->queued);
	}
	return entry->pending && now < entry->give_up_at &&
	       (!entry->answer || now >= entry->expires_at);
}

static int await(struct upcall_cache *cache, struct entry *entry, struct rpc_req *req)
{
	struct upcall_pin *pin = malloc(sizeof(*pin) + entry->key_len);

	if (!pin)
		return -EAGAIN;
	*pin = (struct upcall_pin){
		.next = req->awaited_pins,
		.req = req,
		.next_waiter = entry->waiters,
		.cache = cache,
		.key_len = entry->key_len,
	};
	memcpy(pin->bytes, entry->key, entry->key_len);
	req->awaited_pins = pin;
	rpc_req_park(req);

	if (LIST_EMPTY(&cache->awaited))
		arm_timer(cache);
	if (!entry->waiters)
		LIST_INSERT_HEAD(&cache->awaited, entry, awaited_link);
	entry->waiters = pin;
	return -EPARKED;
}

static struct upcall_pin *add_pin(struct rpc_req *req, struct answer *answer, size_t extra)
{
	struct upcall_pin *pin = malloc(sizeof(*pin) + extra);

	if (pin) {
		*pin = (struct upcall_pin){ .next = req->pins, .answer = answer_get(answer) };
		req->pins = pin;
	}
	return pin;
}

static int pin_answer(struct answer *answer, struct rpc_req *req, struct slice *value)
{
	if (answer && answer->len >= 0 && !add_pin(req, answer, 0))
		return -EAGAIN;
	return answer_read(answer, value);
}

static int pin_copy(struct rpc_req *req, struct slice *value)
{
	struct upcall_pin *pin = add_pin(req, NULL, value->len);

	if (!pin)
		return -EAGAIN;
	value->data = memcpy(pin->bytes, value->data, value->len);
	return 0;
}

int upcall_get(struct upcall_cache *cache, struct rpc_req *req, struct slice key,
	       struct slice *value)
{
	struct upcall_scope scope = { (unsigned int)(cache - caches), epoch };
	struct entry *entry;
	int err;

	*value = slice_from_string("");
	if (key.len > (cache->uncached ? UPCALL_MAX_UNCACHED_KEY : UPCALL_MAX_KEY))
		return -ENOENT;
	for (const struct upcall_pin *pin = req->awaited_pins; pin; pin = pin->next) {
		if (pin->cache == cache && slice_equal(key, slice_make(pin->bytes, pin->key_len)))
			return answer_read(pin->answer, value);
	}
	err = cache->uncached ? -ENOKEY : upcall_memo_get(scope, key, value);
	if (err != -ENOKEY)
		return err ?: pin_copy(req, value);

	pthread_mutex_lock(&cache->lock);
	entry = entry_for(cache, key);
	if (!entry)
		err = -EAGAIN;
	else if (refresh(cache, entry))
		err = await(cache, entry, req);
	else
		err = pin_answer(entry->answer, req, value);
	/* Until a refresh is due, the answer cannot change. */
	if (entry && entry->answer && !entry->pending)
		upcall_memo_put(scope, key, entry->answer->value, entry->answer->len,
				entry->refresh_at);
	pthread_mutex_unlock(&cache->lock);
	return err;
}

void upcall_prefetch(struct upcall_cache *cache, struct slice key)
{
	struct entry *entry;

	pthread_mutex_lock(&cache->lock);
	entry = key.len <= UPCALL_MAX_KEY ? entry_for(cache, key) : NULL;
	if (entry)
		refresh(cache, entry);
	pthread_mutex_unlock(&cache->lock);
}

static void free_pins(struct upcall_pin **list)
{
	struct upcall_pin *pin;

	while ((pin = *list)) {
		*list = pin->next;
		answer_put(pin->answer);
		free(pin);
	}
}

void upcall_unpin(struct rpc_req *req)
{
	free_pins(&req->pins);
	free_pins(&req->awaited_pins);
}

void upcall_expire_all(void)
{
	epoch++;
}

bool upcall_stats_read(unsigned int index, struct upcall_stats *stats)
{
	struct upcall_cache *cache = &caches[index];

	if (index >= cache_count)
		return false;
	pthread_mutex_lock(&cache->lock);
	*stats = (struct upcall_stats){
		.name = cache->ops->name,
		.upcalls = cache->upcalls,
		.timeouts = cache->timeouts,
		.entries = table_count(&cache->entries),
	};
	pthread_mutex_unlock(&cache->lock);
	return true;
}
