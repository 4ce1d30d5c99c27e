/* A counting filter stands before the table, so that those who are not limited take no mutex. */
#include "nfs/common/temporary_limits.h"

#include "rpc/sched/fair_queue.h"
#include "rpc/sched/rate_limiter.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/timer.h"

enum {
	FILTER_SIZE = 4096,
	EXPIRE_EVERY_MS = 500,
};

struct listed_limit {
	struct temporary_limit limit;
	struct table_node in_table;
	char name[];
};

atomic_uint temporary_limit_count;

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct table limits;
static atomic_ushort filter[FILTER_SIZE];
static bool timer_is_set;

struct limit_party limit_party_of_host(const union net_addr *addr)
{
	struct limit_party party = { .scope = LIMIT_CLIENT };
	struct fair_key key = fair_stream_key(addr, 0, 0);

	memcpy(party.id, &key.host, sizeof(party.id));
	return party;
}

struct limit_party limit_party_of_number(enum limit_scope scope, uint64_t number)
{
	struct limit_party party = { .scope = scope };

	memcpy(party.id, &number, sizeof(number));
	return party;
}

static atomic_ushort *filter_count(const struct limit_party *party)
{
	return &filter[table_hash(TABLE_KEY(*party)) % FILTER_SIZE];
}

static struct listed_limit *find(const struct limit_party *party)
{
	return container_or_null(table_find(&limits, TABLE_KEY(*party)), struct listed_limit,
				 in_table);
}

uint64_t temporary_limit_rate(const struct limit_party *party, enum limit_unit unit)
{
	const struct listed_limit *listed;
	uint64_t rate;

	if (temporary_limit_count == 0 || *filter_count(party) == 0)
		return 0;
	mutex_lock(&mutex);
	listed = find(party);
	rate = listed ? listed->limit.rates[unit] : 0;
	mutex_unlock(&mutex);
	return rate;
}

static bool is_out_of_force(const struct rate_key *key, const void *unused)
{
	struct limit_party party = { .scope = limit_stage_scope(key->stage) };

	memcpy(party.id, key->party, sizeof(party.id));
	return key->stage >= LIMIT_OPTION_STAGES &&
	       temporary_limit_rate(&party, limit_stage_unit(key->stage)) != key->rate;
}

static void unlist(struct listed_limit *listed)
{
	table_remove(&limits, &listed->in_table);
	(*filter_count(&listed->limit.party))--;
	temporary_limit_count--;
}

static struct listed_limit *take_ended(void)
{
	struct listed_limit *ended = NULL;

	mutex_lock(&mutex);
	TABLE_FOREACH(node, &limits) {
		struct listed_limit *listed = container_of(node, struct listed_limit, in_table);

		if (listed->limit.ends_ms <= clock_ms()) {
			unlist(listed);
			ended = listed;
			break;
		}
	}
	mutex_unlock(&mutex);
	return ended;
}

static void expire(evutil_socket_t fd, short events, void *arg)
{
	struct listed_limit *ended = take_ended();

	if (!ended)
		return;
	do {
		log_info("the limit on %s %s has run out",
			 limit_scope_names[ended->limit.party.scope], ended->name);
		free(ended);
	} while ((ended = take_ended()));
	rate_limits_lift(is_out_of_force, NULL);
}

static int list(const struct temporary_limit *limit)
{
	size_t name_size = strlen(limit->name) + 1;
	struct listed_limit *listed;

	if (temporary_limit_count == MAX_TEMPORARY_LIMITS)
		return -ENOSPC;
	timer_is_set = timer_is_set || rpc_timer_every(EXPIRE_EVERY_MS, expire, NULL) == 0;
	listed = timer_is_set ? malloc(sizeof(*listed) + name_size) : NULL;
	if (!listed)
		return -ENOMEM;
	listed->limit = *limit;
	listed->limit.name = memcpy(listed->name, limit->name, name_size);
	if (!table_add(&limits, &listed->in_table, TABLE_KEY(listed->limit.party))) {
		free(listed);
		return -ENOMEM;
	}
	(*filter_count(&limit->party))++;
	temporary_limit_count++;
	return 0;
}

int temporary_limit_set(const struct temporary_limit *limit)
{
	bool has_rates = limit->rates[LIMIT_IOPS] || limit->rates[LIMIT_BANDWIDTH];
	struct listed_limit *listed;
	int err = 0;

	mutex_lock(&mutex);
	listed = find(&limit->party);
	if (!listed) {
		err = has_rates ? list(limit) : -ENOENT;
	} else if (has_rates) {
		listed->limit = *limit;
		listed->limit.name = listed->name;
	} else {
		unlist(listed);
		free(listed);
	}
	mutex_unlock(&mutex);
	rate_limits_lift(is_out_of_force, NULL);
	return err;
}

void temporary_limits_each(void (*visit)(const struct temporary_limit *limit, void *arg), void *arg)
{
	mutex_lock(&mutex);
	TABLE_FOREACH(node, &limits)
		visit(&container_of(node, struct listed_limit, in_table)->limit, arg);
	mutex_unlock(&mutex);
}
