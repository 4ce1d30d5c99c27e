#include "nfs/common/export_set.h"

#include <pthread.h>
#include <stdlib.h>

#include "nfs/idmap/kerberos.h"
#include "rpc/sched/xprt.h"

enum {
	RETIRE_WAIT_MS = 2000
};

/* Each loop counts its requests' references apart, so that loops share no cache line. */
struct export_set_ref {
	_Alignas(CACHE_LINE) atomic_uint refs;
	struct nfs_export_set *exports;
};

static struct loop_slot {
	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	struct export_set_ref *hold;
} * slots;

static struct nfs_export_set *current; /* nfs_set_exports()'s own */
static atomic_size_t current_count;
static struct nfs_export_watcher *watchers;

static_assert(sizeof(struct nfs_req_state) <= RPC_PROGRAM_STATE, "it fits in a request");

const struct nfs_export *nfs_export_by_id(const struct nfs_export_set *exports, uint64_t id)
{
	return container_or_null(
		table_find_hashed(&exports->exports_by_id, TABLE_KEY(id), (uint32_t)id),
		struct nfs_export, by_id);
}

const struct nfs_pseudo_node *nfs_pseudo_by_id(const struct nfs_export_set *exports, uint64_t id)
{
	return container_or_null(table_find(&exports->pseudo_by_id, TABLE_KEY(id)),
				 struct nfs_pseudo_node, by_id);
}

const struct nfs_pseudo_node *nfs_pseudo_by_path(const struct nfs_export_set *exports,
						 struct slice path)
{
	return container_or_null(table_find(&exports->pseudo_by_path, path), struct nfs_pseudo_node,
				 by_path);
}

const struct nfs_pseudo_node *nfs_pseudo_named(const struct nfs_export_set *exports,
					       struct slice name)
{
	return container_or_null(table_find(&exports->pseudo_by_name, name), struct nfs_pseudo_node,
				 by_name);
}

const struct nfs_export *nfs_export_above(const struct nfs_pseudo_node *pseudo)
{
	while ((pseudo = pseudo->parent) && !pseudo->exp)
		continue;
	return pseudo ? pseudo->exp : NULL;
}

size_t nfs_export_count(void)
{
	return current_count;
}

static size_t shares_in(const struct exports_table *table)
{
	return table->count + table->closed;
}

static void export_set_put(struct nfs_export_set *exports)
{
	if (--exports->refs > 0)
		return;
	table_clear(&exports->exports_by_id);
	table_clear(&exports->pseudo_by_id);
	table_clear(&exports->pseudo_by_name);
	TABLE_FOREACH(node, &exports->pseudo_by_path) {
		table_remove(&exports->pseudo_by_path, node);
		free(container_of(node, struct nfs_pseudo_node, by_path));
	}
	for (size_t i = 0; exports->exports && i < shares_in(exports->table); i++) {
		if (exports->exports[i].fs)
			fs_export_put(exports->exports[i].fs);
	}
	free(exports->exports);
	exports_free(exports->table);
	free(exports);
}

static void hold_put(struct export_set_ref *hold)
{
	if (hold && --hold->refs == 0) {
		export_set_put(hold->exports);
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

const struct nfs_export_set *nfs_export_set_of(struct rpc_req *req)
{
	struct nfs_req_state *state = nfs_req_state(req);

	if (!state->hold) {
		struct loop_slot *slot = &slots[rpc_loop_index(req->xprt->loop)];

		pthread_mutex_lock(&slot->lock);
		state->hold = slot->hold;
		state->hold->refs++;
		pthread_mutex_unlock(&slot->lock);
	}
	return state->hold->exports;
}

static bool index_by_name(struct nfs_export_set *exports, struct nfs_pseudo_node *pseudo)
{
	struct nfs_pseudo_node *first =
		(struct nfs_pseudo_node *)nfs_pseudo_named(exports, pseudo->name);

	if (!first)
		return table_add(&exports->pseudo_by_name, &pseudo->by_name, pseudo->name);
	pseudo->next_same_name = first->next_same_name;
	first->next_same_name = pseudo;
	return true;
}

static struct nfs_pseudo_node *pseudo_new(struct nfs_export_set *exports,
					  struct nfs_pseudo_node *parent, struct slice path)
{
	struct nfs_pseudo_node *pseudo = calloc(1, sizeof(*pseudo));
	size_t name_at = parent ? parent->path.len + 1 : 0;

	if (!pseudo)
		return NULL;
	pseudo->path = path;
	pseudo->name = slice_make(path.data + name_at, path.len - name_at);
	pseudo->id = fs_stable_hash(slice_from_string("place"), path);
	if (!table_add(&exports->pseudo_by_path, &pseudo->by_path, path)) {
		free(pseudo);
		return NULL;
	}
	if (parent) {
		pseudo->parent = parent;
		pseudo->next_sibling = parent->first_child;
		parent->first_child = pseudo;
	}
	if (!table_add(&exports->pseudo_by_id, &pseudo->by_id, TABLE_KEY(pseudo->id)))
		return NULL;
	return index_by_name(exports, pseudo) ? pseudo : NULL;
}

/* The top's path is empty, so that every other is its parent's, a slash and a name. */
static struct nfs_pseudo_node *pseudo_for(struct nfs_export_set *exports, const char *path)
{
	struct nfs_pseudo_node *pseudo = exports->top;

	while (pseudo && path[pseudo->path.len] && path[pseudo->path.len + 1]) {
		struct slice longer =
			slice_make(path, strchrnul(path + pseudo->path.len + 1, '/') - path);

		pseudo = (struct nfs_pseudo_node *)nfs_pseudo_by_path(exports, longer)
				 ?: pseudo_new(exports, pseudo, longer);
	}
	return pseudo;
}

uint64_t nfs_export_id(const struct export_config *config)
{
	return fs_export_id_for(config->path, slice_make(config->fsid, config->fsid_len));
}

static bool export_init(struct nfs_export_set *exports, struct nfs_export *exp,
			const struct export_config *config)
{
	struct slice fsid = slice_make(config->fsid, config->fsid_len);
	const struct nfs_export *old;

	exp->config = config;
	exp->id = nfs_export_id(config);
	old = current ? nfs_export_by_id(current, exp->id) : NULL;
	if (old && strcmp(old->config->path, config->path) == 0)
		exp->fs = fs_export_get(old->fs);
	else
		exp->fs = fs_export_new(config->path, fsid);
	exp->pseudo = pseudo_for(exports, config->path);
	if (!exp->fs || !exp->pseudo)
		return false;

	exp->pseudo->exp = exp;
	for (unsigned int i = 0; i < config->nentries; i++)
		exports->has_referrals |= config->entries[i].refer;
	if (fsid.len == XDR_UNIT && load_be32(fsid.data) == 0)
		exports->v4_root = exp;
	return table_add_hashed(&exports->exports_by_id, &exp->by_id, TABLE_KEY(exp->id),
				(uint32_t)exp->id);
}

static struct nfs_export_set *export_set_new(struct exports_table *table)
{
	struct nfs_export_set *exports = calloc(1, sizeof(*exports));
	bool built;

	if (!exports) {
		exports_free(table);
		return NULL;
	}
	exports->table = table;
	exports->refs = 1;
	clock_gettime(CLOCK_REALTIME, &exports->loaded_at);
	exports->exports = calloc(shares_in(table) + 1, sizeof(*exports->exports));
	exports->top = pseudo_new(exports, NULL, slice_from_string(""));
	built = exports->exports && exports->top;
	for (size_t i = 0; built && i < shares_in(table); i++)
		built = export_init(exports, &exports->exports[i], &table->exports[i]);
	if (built)
		return exports;
	export_set_put(exports);
	return NULL;
}

/* All or nothing: every loop's hold is made before any is swapped. */
static int publish(struct nfs_export_set *exports)
{
	unsigned int count = rpc_loop_count(), made = 0;
	struct export_set_ref **holds = calloc(count, sizeof(*holds));

	while (holds && made < count && (holds[made] = alloc_cacheline(sizeof(**holds)))) {
		*holds[made++] = (struct export_set_ref){ .refs = 1, .exports = exports };
		exports->refs++;
	}
	for (unsigned int i = 0; i < made; i++) {
		struct export_set_ref *surplus = holds[i];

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

void nfs_exports_watch(struct nfs_export_watcher *watcher)
{
	watcher->next = watchers;
	watchers = watcher;
}

static void retire_dropped(const struct nfs_export_set *old, const struct nfs_export_set *new)
{
	const struct nfs_export *end = old->exports + shares_in(old->table);
	int64_t deadline = clock_ms() + RETIRE_WAIT_MS;
	bool dropped = false;

	for (const struct nfs_export *exp = old->exports; exp < end; exp++) {
		const struct nfs_export *kept = nfs_export_by_id(new, exp->id);

		if (!kept || kept->fs != exp->fs) {
			fs_export_retire(exp->fs);
			dropped = true;
		}
	}
	if (!dropped)
		return;
	for (const struct nfs_export_watcher *watcher = watchers; watcher; watcher = watcher->next)
		watcher->on_unexport();
	for (const struct nfs_export *exp = old->exports; exp < end; exp++) {
		if (fs_export_retired(exp->fs))
			fs_export_drain(exp->fs, deadline);
	}
}

int nfs_set_exports(struct exports_table *table)
{
	struct nfs_export_set *exports = export_set_new(table);
	int err = exports ? nfs_kerberos_prepare(table) ?: publish(exports) : -ENOMEM;

	if (err) {
		if (exports)
			export_set_put(exports);
		return err;
	}
	if (current) {
		retire_dropped(current, exports);
		export_set_put(current);
	}
	current = exports;
	current_count = table->count;
	return 0;
}

int nfs_exports_start(void)
{
	struct exports_table *empty = calloc(1, sizeof(*empty));

	slots = alloc_cacheline(rpc_loop_count() * sizeof(*slots));
	if (!slots || !empty) {
		free(empty);
		return -ENOMEM;
	}
	for (unsigned int i = 0; i < rpc_loop_count(); i++)
		slots[i] = (struct loop_slot){ .lock = PTHREAD_MUTEX_INITIALIZER };
	return nfs_set_exports(empty);
}
