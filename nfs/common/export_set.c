#include "nfs/common/export_set.h"

#include <stdlib.h>

#include "nfs/common/awaited.h"
#include "nfs/common/kernel_handles.h"
#include "nfs/common/limits.h"
#include "nfs/common/netgroup_records.h"
#include "nfs/exports/timed_call.h"
#include "nfs/idmap/kerberos.h"

enum {
	RETIRE_WAIT_MS = 2000
};

/* Each loop counts its requests' references apart, so that loops share no cache line. */
/*
 * One loop's count of the requests that use a set. It is never freed, only used again for a later
 * set, so a request can take a reference with no mutex.
 */
struct export_set_ref {
	_Alignas(CACHE_LINE) atomic_uint refs;
	struct nfs_export_set *_Atomic exports; /* NULL while it is spare */
	struct export_set_ref *next_of_loop;
};

static struct loop_slot {
	struct export_set_ref *_Atomic hold;
	struct export_set_ref *all; /* nfs_set_exports()'s own */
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

const struct nfs_export *nfs_export_for_entry(const struct nfs_export *exp,
					      const struct export_entry *entry)
{
	exp = exp->pseudo->exp;
	while (export_fsid_compare(&exp->fsid, &entry->fsid) != 0)
		exp = exp->next_same_path;
	return exp;
}

void nfs_export_set_get(struct nfs_export_set *exports)
{
	exports->refs++;
}

void nfs_export_set_put(struct nfs_export_set *exports)
{
	if (--exports->refs > 0)
		return;
	kernel_index_free(exports->kernel_index);
	table_clear(&exports->exports_by_id);
	table_clear(&exports->pseudo_by_id);
	table_clear(&exports->pseudo_by_name);
	TABLE_FOREACH(node, &exports->pseudo_by_path) {
		table_remove(&exports->pseudo_by_path, node);
		free(container_of(node, struct nfs_pseudo_node, by_path));
	}
	for (struct nfs_export *exp = exports->exports, *next; exp; exp = next) {
		next = exp->next;
		if (exp->fs)
			fs_export_put(exp->fs);
		free(exp);
	}
	exports_free(exports->table);
	free(exports);
}

static void export_set_ref_put(struct export_set_ref *hold)
{
	if (hold && --hold->refs == 0)
		nfs_export_set_put(atomic_exchange(&hold->exports, NULL));
}

static struct export_set_ref *export_set_ref_get(const struct loop_slot *slot)
{
	for (;;) {
		struct export_set_ref *hold = slot->hold;
		unsigned int refs = hold->refs;

		/* A count of zero means that a reload has just put another in the slot. */
		if (refs > 0 && atomic_compare_exchange_weak(&hold->refs, &refs, refs + 1))
			return hold;
	}
}

static void end_request(struct rpc_req *req)
{
	struct nfs_req_state *state = nfs_req_state(req);

	if (state->cleanup)
		state->cleanup(req);
	export_set_ref_put(state->hold);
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

	if (!state->hold)
		state->hold = export_set_ref_get(&slots[rpc_req_loop_index(req)]);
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
	struct nfs_pseudo_node *pseudo = calloc(1, sizeof(*pseudo) + path.len + sizeof("/"));
	size_t name_at = parent ? parent->path.len + 1 : 0;

	if (!pseudo)
		return NULL;
	pseudo->path = path;
	pseudo->path_text[0] = '/';
	memcpy(pseudo->path_text, path.data, path.len);
	pseudo->name = slice_make(path.data + name_at, path.len - name_at);
	/* This word is part of the format of handles. */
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

/* The root's path is empty, so that every other node's is its parent's, a slash and a name. */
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
	return fs_export_id_for(config->path, slice_from_string(""));
}

/* The export of @exports, which may be NULL, that has the path and the id of @like. */
static const struct nfs_export *find_same(const struct nfs_export_set *exports,
					  const struct nfs_export *like)
{
	const struct nfs_pseudo_node *pseudo =
		exports ? nfs_pseudo_by_path(exports, like->pseudo->path) : NULL;
	const struct nfs_export *exp = pseudo ? pseudo->exp : NULL;

	while (exp && exp->id != like->id)
		exp = exp->next_same_path;
	return exp;
}

static bool index_by_id(struct nfs_export_set *exports, struct nfs_export *exp)
{
	struct nfs_export *first = (struct nfs_export *)nfs_export_by_id(exports, exp->id);

	if (first) {
		exp->next_same_id = first->next_same_id;
		first->next_same_id = exp;
		return true;
	}
	if (export_fsid_compare(&exp->fsid, &EXPORT_FSID_ROOT) == 0)
		exports->v4_roots = exp;
	return table_add_hashed(&exports->exports_by_id, &exp->by_id, TABLE_KEY(exp->id),
				(uint32_t)exp->id);
}

/* Gives @pseudo an export with @fsid, unless it has one. */
/* If memory is out, the rules count as changed. */
static uint64_t digest_rules(const struct export_config *config)
{
	uint64_t digest = 1;

	for (unsigned int i = 0; i < config->nentries; i++) {
		char *options = exports_options_text(&config->entries[i]);

		digest = digest * HASH_GOLDEN +
			 (options ? fs_stable_hash(slice_from_string(config->entries[i].client),
						   slice_from_string(options))
				  : arc4random());
		free(options);
	}
	return digest;
}

static bool add_export(struct nfs_export_set *exports, struct nfs_pseudo_node *pseudo,
		       const struct export_config *config, const struct export_fsid *fsid)
{
	struct slice fsid_bytes = slice_make(fsid->bytes, fsid->len);
	struct nfs_export **end = &pseudo->exp, *exp;
	const struct nfs_export *old;

	for (; *end; end = &(*end)->next_same_path) {
		if (export_fsid_compare(&(*end)->fsid, fsid) == 0)
			return true;
	}
	exp = malloc(sizeof(*exp));
	if (!exp)
		return false;
	*exp = (struct nfs_export){
		.config = config,
		.id = fs_export_id_for(config->path, fsid_bytes),
		.subject = nfs_export_id(config),
		.rules = digest_rules(config),
		.fsid = *fsid,
		.pseudo = pseudo,
		.next = exports->exports,
	};
	*end = exports->exports = exp;
	old = find_same(current, exp);
	exp->fs = old ? fs_export_get(old->fs) : fs_export_new(config->path, fsid_bytes);
	return exp->fs && index_by_id(exports, exp);
}

static bool add_path(struct nfs_export_set *exports, const struct export_config *config)
{
	struct nfs_pseudo_node *pseudo = pseudo_for(exports, config->path);
	bool added = pseudo && add_export(exports, pseudo, config, &config->first_fsid);

	for (unsigned int i = 0; added && i < config->nentries; i++) {
		exports->has_referrals |= config->entries[i].refer;
		added = add_export(exports, pseudo, config, &config->entries[i].fsid);
	}
	return added;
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
	exports->top = pseudo_new(exports, NULL, slice_from_string(""));
	built = exports->top;
	for (size_t i = 0; built && i < table->count + table->closed; i++)
		built = add_path(exports, &table->exports[i]);
	if (built && kernel_index_new(exports))
		return exports;
	nfs_export_set_put(exports);
	return NULL;
}

/* Finds or makes a spare one. NULL if memory is out. */
static struct export_set_ref *spare_ref(struct loop_slot *slot)
{
	struct export_set_ref *hold = slot->all;

	while (hold && hold->exports)
		hold = hold->next_of_loop;
	if (!hold && (hold = alloc_cacheline(sizeof(*hold)))) {
		hold->next_of_loop = slot->all;
		slot->all = hold;
	}
	return hold;
}

/* All or nothing: every loop has a spare reference before any is swapped. */
static int publish(struct nfs_export_set *exports)
{
	const struct loop_slot *end = slots + rpc_loop_count();

	for (struct loop_slot *slot = slots; slot < end; slot++) {
		if (!spare_ref(slot))
			return -ENOMEM;
	}
	for (struct loop_slot *slot = slots; slot < end; slot++) {
		struct export_set_ref *hold = spare_ref(slot);

		exports->refs++;
		hold->exports = exports;
		hold->refs = 1;
		export_set_ref_put(atomic_exchange(&slot->hold, hold));
	}
	return 0;
}

const struct nfs_export_set *nfs_exports_in_service(void)
{
	return current;
}

void nfs_exports_watch(struct nfs_export_watcher *watcher)
{
	watcher->next = watchers;
	watchers = watcher;
}

const struct nfs_export *nfs_exports_first(void)
{
	return current->exports;
}

void nfs_exports_tell_paused(void)
{
	for (const struct nfs_export_watcher *watcher = watchers; watcher;
	     watcher = watcher->next) {
		if (watcher->on_pause)
			watcher->on_pause();
	}
}

static void tell_watchers(struct timed_call *call)
{
	for (const struct nfs_export_watcher *watcher = watchers; watcher; watcher = watcher->next)
		watcher->on_unexport();
}

static void free_call(struct timed_call *call)
{
	free(call);
}

/* Closing a file of a hung export can take for ever, so the wait for it is limited. */
void nfs_exports_release_withdrawn(void)
{
	struct timed_call *call = malloc(sizeof(*call));
	int err = -ENOMEM;

	if (call) {
		*call = (struct timed_call){ .run = tell_watchers, .release = free_call };
		err = timed_call_run(call, RETIRE_WAIT_MS);
		timed_call_put(call);
	}
	if (err && err != -ETIMEDOUT)
		tell_watchers(NULL);
}

uint64_t nfs_export_rules_of(const struct nfs_export_set *exports, const struct fs_node *node)
{
	uint64_t id = fs_handle_parse(fs_handle_bytes(&fs_info(node)->handle)).export_id;
	const struct nfs_export *exp = nfs_export_by_id(exports, id);

	while (exp && exp->fs != fs_info(node)->exp)
		exp = exp->next_same_id;
	return exp ? exp->rules : 0;
}

/* Waits briefly for their files to be closed, so that a script can go on to unmount the disk. */
static void retire_dropped(const struct nfs_export_set *old, struct nfs_export_set *new)
{
	bool dropped = false;
	int64_t deadline;

	for (const struct nfs_export *exp = old->exports; exp; exp = exp->next) {
		if (!find_same(new, exp)) {
			fs_export_retire(exp->fs);
			dropped = true;
		}
	}
	for (const struct nfs_export_watcher *watcher = watchers; watcher;
	     watcher = watcher->next) {
		if (watcher->on_reload)
			watcher->on_reload(new);
	}
	if (!dropped)
		return;
	nfs_exports_release_withdrawn();
	deadline = clock_ms() + RETIRE_WAIT_MS;
	for (const struct nfs_export *exp = old->exports; exp; exp = exp->next) {
		if (fs_export_retired(exp->fs))
			fs_export_drain(exp->fs, deadline);
	}
}

int nfs_set_exports(struct exports_table *table)
{
	struct nfs_export_set *exports = export_set_new(table);
	int err;

	if (!exports)
		return -ENOMEM;
	err = nfs_kerberos_prepare(table) ?: publish(exports);
	if (err) {
		nfs_export_set_put(exports);
		return err;
	}
	nfs_limits_reloaded(exports);
	if (current) {
		current->is_superseded = true;
		retire_dropped(current, exports);
		nfs_export_set_put(current);
	}
	current = exports;
	current_count = table->count;
	nfs_awaited_survey(table);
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
	netgroup_use_records(&nfs_netgroup_records);
	return nfs_set_exports(empty);
}
