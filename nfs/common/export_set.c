#include "nfs/common/export_set.h"

#include <pthread.h>
#include <stdlib.h>

#include "nfs/idmap/kerberos.h"
#include "nfs/nfs.h"
#include "rpc/sched/xprt.h"

enum {
	RETIRE_WAIT_MS = 2000
};

/* Each loop counts its requests' references apart, so that loops share no cache line. */
struct shares_hold {
	_Alignas(CACHE_LINE) atomic_uint refs;
	struct nfs_shares *shares;
};

static struct loop_slot {
	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	struct shares_hold *hold;
} * slots;

static struct nfs_shares *current; /* nfs_set_exports()'s own */
static atomic_size_t current_count;
static struct nfs_share_watcher *watchers;

static_assert(sizeof(struct nfs_req_state) <= RPC_PROGRAM_STATE, "it fits in a request");

const struct nfs_share *nfs_share_by_id(const struct nfs_shares *shares, uint64_t id)
{
	return container_or_null(
		table_find_hashed(&shares->shares_by_id, TABLE_KEY(id), (uint32_t)id),
		struct nfs_share, by_id);
}

const struct nfs_place *nfs_place_by_id(const struct nfs_shares *shares, uint64_t id)
{
	return container_or_null(table_find(&shares->places_by_id, TABLE_KEY(id)), struct nfs_place,
				 by_id);
}

const struct nfs_place *nfs_place_by_path(const struct nfs_shares *shares, struct slice path)
{
	return container_or_null(table_find(&shares->places_by_path, path), struct nfs_place,
				 by_path);
}

const struct nfs_place *nfs_places_named(const struct nfs_shares *shares, struct slice name)
{
	return container_or_null(table_find(&shares->places_by_name, name), struct nfs_place,
				 by_name);
}

const struct nfs_share *nfs_share_above(const struct nfs_place *place)
{
	while ((place = place->parent) && !place->share)
		continue;
	return place ? place->share : NULL;
}

size_t nfs_share_count(void)
{
	return current_count;
}

static size_t shares_in(const struct exports_table *table)
{
	return table->count + table->closed;
}

static void shares_put(struct nfs_shares *shares)
{
	if (--shares->refs > 0)
		return;
	table_clear(&shares->shares_by_id);
	table_clear(&shares->places_by_id);
	table_clear(&shares->places_by_name);
	TABLE_FOREACH(node, &shares->places_by_path) {
		table_remove(&shares->places_by_path, node);
		free(container_of(node, struct nfs_place, by_path));
	}
	for (size_t i = 0; shares->shares && i < shares_in(shares->table); i++) {
		if (shares->shares[i].volume)
			fs_volume_put(shares->shares[i].volume);
	}
	free(shares->shares);
	exports_free(shares->table);
	free(shares);
}

static void hold_put(struct shares_hold *hold)
{
	if (hold && --hold->refs == 0) {
		shares_put(hold->shares);
		free(hold);
	}
}

static void end_request(struct rpc_req *req)
{
	struct nfs_req_state *state = nfs_req_state(req);

	if (state->cleanup)
		state->cleanup(req);
	hold_put(state->hold);
}

struct nfs_req_state *nfs_req_state(struct rpc_req *req)
{
	struct nfs_req_state *state = (struct nfs_req_state *)(void *)req->program_state;

	if (!req->cleanup) {
		*state = (struct nfs_req_state){ 0 };
		req->cleanup = end_request;
	}
	return state;
}

const struct nfs_shares *nfs_shares_of(struct rpc_req *req)
{
	struct nfs_req_state *state = nfs_req_state(req);

	if (!state->hold) {
		struct loop_slot *slot = &slots[rpc_loop_index(req->xprt->loop)];

		pthread_mutex_lock(&slot->lock);
		state->hold = slot->hold;
		state->hold->refs++;
		pthread_mutex_unlock(&slot->lock);
	}
	return state->hold->shares;
}

static bool index_by_name(struct nfs_shares *shares, struct nfs_place *place)
{
	struct nfs_place *first = (struct nfs_place *)nfs_places_named(shares, place->name);

	if (!first)
		return table_add(&shares->places_by_name, &place->by_name, place->name);
	place->next_same_name = first->next_same_name;
	first->next_same_name = place;
	return true;
}

static struct nfs_place *place_new(struct nfs_shares *shares, struct nfs_place *parent,
				   struct slice path)
{
	struct nfs_place *place = calloc(1, sizeof(*place));
	size_t name_at = parent ? parent->path.len + 1 : 0;

	if (!place)
		return NULL;
	place->path = path;
	place->name = slice_make(path.data + name_at, path.len - name_at);
	place->id = fs_stable_hash(slice_from_string("place"), path);
	if (!table_add(&shares->places_by_path, &place->by_path, path)) {
		free(place);
		return NULL;
	}
	if (parent) {
		place->parent = parent;
		place->next_sibling = parent->first_child;
		parent->first_child = place;
	}
	if (!table_add(&shares->places_by_id, &place->by_id, TABLE_KEY(place->id)))
		return NULL;
	return index_by_name(shares, place) ? place : NULL;
}

/* The top's path is empty, so that every other is its parent's, a slash and a name. */
static struct nfs_place *place_for(struct nfs_shares *shares, const char *path)
{
	struct nfs_place *place = shares->top;

	while (place && path[place->path.len] && path[place->path.len + 1]) {
		struct slice longer =
			slice_make(path, strchrnul(path + place->path.len + 1, '/') - path);

		place = (struct nfs_place *)nfs_place_by_path(shares, longer)
				?: place_new(shares, place, longer);
	}
	return place;
}

uint64_t nfs_export_id(const struct nfs_export *exp)
{
	return fs_volume_id_for(exp->path, slice_make(exp->fsid, exp->fsid_len));
}

static bool share_init(struct nfs_shares *shares, struct nfs_share *share,
		       const struct nfs_export *exp)
{
	struct slice fsid = slice_make(exp->fsid, exp->fsid_len);
	const struct nfs_share *old;

	share->exp = exp;
	share->id = nfs_export_id(exp);
	old = current ? nfs_share_by_id(current, share->id) : NULL;
	if (old && strcmp(old->exp->path, exp->path) == 0)
		share->volume = fs_volume_get(old->volume);
	else
		share->volume = fs_volume_new(exp->path, fsid);
	share->place = place_for(shares, exp->path);
	if (!share->volume || !share->place)
		return false;

	share->place->share = share;
	for (unsigned int i = 0; i < exp->nentries; i++)
		shares->has_referrals |= exp->entries[i].refer;
	if (fsid.len == XDR_UNIT && load_be32(fsid.data) == 0)
		shares->v4_root = share;
	return table_add_hashed(&shares->shares_by_id, &share->by_id, TABLE_KEY(share->id),
				(uint32_t)share->id);
}

static struct nfs_shares *shares_new(struct exports_table *table)
{
	struct nfs_shares *shares = calloc(1, sizeof(*shares));
	bool built;

	if (!shares) {
		exports_free(table);
		return NULL;
	}
	shares->table = table;
	shares->refs = 1;
	clock_gettime(CLOCK_REALTIME, &shares->loaded_at);
	shares->shares = calloc(shares_in(table) + 1, sizeof(*shares->shares));
	shares->top = place_new(shares, NULL, slice_from_string(""));
	built = shares->shares && shares->top;
	for (size_t i = 0; built && i < shares_in(table); i++)
		built = share_init(shares, &shares->shares[i], &table->exports[i]);
	if (built)
		return shares;
	shares_put(shares);
	return NULL;
}

/* All or nothing: every loop's hold is made before any is swapped. */
static int publish(struct nfs_shares *shares)
{
	unsigned int count = rpc_loop_count(), made = 0;
	struct shares_hold **holds = calloc(count, sizeof(*holds));

	while (holds && made < count && (holds[made] = alloc_apart(sizeof(**holds)))) {
		*holds[made++] = (struct shares_hold){ .refs = 1, .shares = shares };
		shares->refs++;
	}
	for (unsigned int i = 0; i < made; i++) {
		struct shares_hold *surplus = holds[i];

		if (made == count) {
			pthread_mutex_lock(&slots[i].lock);
			surplus = slots[i].hold;
			slots[i].hold = holds[i];
			pthread_mutex_unlock(&slots[i].lock);
		}
		hold_put(surplus);
	}
	free(holds);
	return made == count ? 0 : -ENOMEM;
}

void nfs_shares_watch(struct nfs_share_watcher *watcher)
{
	watcher->next = watchers;
	watchers = watcher;
}

static void retire_dropped(const struct nfs_shares *old, const struct nfs_shares *new)
{
	const struct nfs_share *end = old->shares + shares_in(old->table);
	int64_t deadline = clock_ms() + RETIRE_WAIT_MS;
	bool dropped = false;

	for (const struct nfs_share *share = old->shares; share < end; share++) {
		const struct nfs_share *kept = nfs_share_by_id(new, share->id);

		if (!kept || kept->volume != share->volume) {
			fs_volume_retire(share->volume);
			dropped = true;
		}
	}
	if (!dropped)
		return;
	for (const struct nfs_share_watcher *watcher = watchers; watcher; watcher = watcher->next)
		watcher->let_go();
	for (const struct nfs_share *share = old->shares; share < end; share++) {
		if (fs_volume_retired(share->volume))
			fs_volume_drain(share->volume, deadline);
	}
}

int nfs_set_exports(struct exports_table *table)
{
	struct nfs_shares *shares = shares_new(table);
	int err = shares ? nfs_kerberos_prepare(table) ?: publish(shares) : -ENOMEM;

	if (err) {
		if (shares)
			shares_put(shares);
		return err;
	}
	if (current) {
		retire_dropped(current, shares);
		shares_put(current);
	}
	current = shares;
	current_count = table->count;
	return 0;
}

int nfs_shares_start(void)
{
	struct exports_table *empty = calloc(1, sizeof(*empty));

	slots = alloc_apart(rpc_loop_count() * sizeof(*slots));
	if (!slots || !empty) {
		free(empty);
		return -ENOMEM;
	}
	for (unsigned int i = 0; i < rpc_loop_count(); i++)
		slots[i] = (struct loop_slot){ .lock = PTHREAD_MUTEX_INITIALIZER };
	return nfs_set_exports(empty);
}
