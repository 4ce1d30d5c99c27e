#include "nfs/common/kernel_handles.h"

#include "nfs/common/kernel_users.h"
#include "nfs/fs/background.h"
#include "nfs/fs/handle/kernel_form.h"
#include "nfs/fs/handle/submounts.h"
#include "nfs/fs/pause.h"
#include "rpc/util/log.h"

enum {
	PATIENCE_MS = 2000, /* for a survey; after that, clients are told to retry */
	RETRY_MS = 1000,    /* between surveys of an export that is not there */
};

/* A directory that nfsd would have exported. It never leaves the index. */
struct finding {
	struct table_node by_root;
	struct finding *_Atomic next_same_root;
	struct kernel_id id;
	const struct nfs_pseudo_node *pseudo; /* for a directory of the pseudo file system; else: */
	const struct nfs_export *exp;
	bool is_submount;
	_Atomic uint32_t fs_id;
};

/* One for each export that has the option. */
struct survey {
	struct nfs_export_set *exports; /* a reference, while it runs */
	const struct nfs_export *exp;
	bool crossmnt;
	struct fs_work work;

	/* Under the index's mutex. */
	bool running, complete;
	uint64_t generation; /* of the mount table, when the latest began */
	int64_t began_at;
};

struct kernel_index {
	struct mutex mutex; /* RANK_EXPORT_TABLE */
	struct table findings;
	struct waitq survey_ended;
	size_t count;
	struct survey surveys[];
};

static struct wait_reason wait_for_survey = { .name = "kernel_fsid_search" };

static bool has_option(const struct export_entry *entry, const struct nfs_export *exp)
{
	return entry->kernel_handles && !entry->refer &&
	       export_fsid_compare(&entry->fsid, &exp->fsid) == 0;
}

/* False if no entry of @exp has the option. */
static bool plan_survey(struct nfs_export_set *exports, const struct nfs_export *exp,
			struct survey *survey)
{
	bool wanted = false;

	*survey = (struct survey){ .exports = exports, .exp = exp };
	for (unsigned int i = 0; i < exp->config->nentries; i++) {
		const struct export_entry *entry = &exp->config->entries[i];

		wanted |= has_option(entry, exp);
		survey->crossmnt |= has_option(entry, exp) && entry->crossmnt;
	}
	return wanted;
}

bool kernel_index_new(struct nfs_export_set *exports)
{
	struct kernel_index *index;
	struct survey survey;
	size_t count = 0;

	for (const struct nfs_export *exp = exports->exports; exp; exp = exp->next)
		count += plan_survey(exports, exp, &survey);
	if (count == 0)
		return true;
	index = malloc(sizeof(*index) + count * sizeof(survey));
	if (!index)
		return false;
	*index = (struct kernel_index){ .mutex = MUTEX_INIT(RANK_EXPORT_TABLE) };
	waitq_init(&index->survey_ended, &wait_for_survey);
	for (const struct nfs_export *exp = exports->exports; exp; exp = exp->next) {
		if (plan_survey(exports, exp, &survey))
			index->surveys[index->count++] = survey;
	}
	exports->kernel_index = index;
	return true;
}

void kernel_index_free(struct kernel_index *index)
{
	if (!index)
		return;
	TABLE_FOREACH(node, &index->findings) {
		struct finding *finding = container_of(node, struct finding, by_root), *next;

		table_remove(&index->findings, node);
		for (; finding; finding = next) {
			next = finding->next_same_root;
			free(finding);
		}
	}
	free(index);
}

static struct finding *first_locked(const struct kernel_index *index, const struct fs_handle *root)
{
	return container_or_null(table_find(&index->findings, fs_handle_bytes(root)),
				 struct finding, by_root);
}

static struct finding *add_locked(struct kernel_index *index, const struct finding *new)
{
	struct finding *last = NULL, *copy;

	for (struct finding *old = first_locked(index, &new->id.root); old;
	     last = old, old = old->next_same_root) {
		if (old->exp == new->exp && old->pseudo == new->pseudo &&
		    old->is_submount == new->is_submount) {
			old->fs_id = new->fs_id;
			return old;
		}
	}
	copy = malloc(sizeof(*copy));
	if (!copy)
		return NULL;
	*copy = *new;
	if (last) {
		last->next_same_root = copy;
	} else if (!table_add(&index->findings, &copy->by_root, fs_handle_bytes(&copy->id.root))) {
		free(copy);
		return NULL;
	}
	return copy;
}

/* Returns the index's own copy, or NULL if memory is out. */
static const struct finding *add(const struct survey *survey, const struct finding *new)
{
	struct kernel_index *index = survey->exports->kernel_index;
	const struct finding *added;

	mutex_lock(&index->mutex);
	added = add_locked(index, new);
	mutex_unlock(&index->mutex);
	return added;
}

/* A mount that cannot be served is left out. */
static int survey_mount(const struct survey *survey, const char *submount)
{
	struct finding found = { .exp = survey->exp, .is_submount = submount };
	uint32_t fs_id;
	int err = fs_kernel_identify(survey->exp->fs, submount, &found.id, &fs_id);

	if (err == -EOPNOTSUPP)
		log_limited(LOG_WARNING,
			    "kernel_handles has no effect on %s: this server cannot open its files "
			    "by handle",
			    submount ?: survey->exp->config->path);
	if (err == -EOPNOTSUPP || (submount && err && err != -EAGAIN && err != -ENOMEM &&
				   err != -EMFILE && err != -ENFILE))
		return 0;
	if (err)
		return err;
	found.fs_id = fs_id;
	return add(survey, &found) ? 0 : -ENOMEM;
}

/* Look-ups never lead onto an exported mount, or past one, under the export that encloses it. */
static int survey_submount(void *context, const char *path)
{
	const struct survey *survey = context;
	char above[PATH_MAX];

	for (size_t len = strlen(path); len > survey->exp->pseudo->path.len && len < PATH_MAX;
	     len = (const char *)memrchr(path, '/', len) - path) {
		const struct nfs_pseudo_node *pseudo =
			nfs_pseudo_by_path(survey->exports, slice_make(path, len));

		*(char *)mempcpy(above, path, len) = '\0';
		if (pseudo && pseudo->exp && fs_is_mount_point(above))
			return 0;
	}
	return survey_mount(survey, path);
}

static int survey_ancestors(const struct survey *survey)
{
	for (struct nfs_pseudo_node *pseudo = survey->exp->pseudo->parent; pseudo;
	     pseudo = pseudo->parent) {
		struct finding found = { .pseudo = pseudo };
		const struct finding *added;
		int err;

		if (pseudo->kernel_id)
			continue;
		err = kernel_id_of_pseudo(pseudo->path_text, &found.id);
		added = err ? NULL : add(survey, &found);
		if (!added)
			return err ?: -ENOMEM;
		pseudo->kernel_id = &added->id;
	}
	return 0;
}

/* What lies under a disk that has yet to be mounted must not be taken for the export. */
static bool awaits_disk(const struct nfs_export *exp)
{
	if (fs_export_is_shut(exp->fs))
		return true;
	for (unsigned int i = 0; i < exp->config->nentries; i++) {
		const struct export_entry *entry = &exp->config->entries[i];
		const char *mount_point = export_entry_mount_point(exp->config, entry);

		if (has_option(entry, exp) && mount_point && !fs_is_mount_point(mount_point))
			return true;
	}
	return false;
}

static void run_survey(struct fs_work *work)
{
	struct survey *survey = container_of(work, struct survey, work);
	struct nfs_export_set *exports = survey->exports;
	struct kernel_index *index = exports->kernel_index;
	int err = awaits_disk(survey->exp) ? -ENOENT : survey_mount(survey, NULL);

	if (!err && survey->crossmnt)
		err = mount_table_each_below(survey->exp->config->path, survey_submount, survey);
	err = err ?: survey_ancestors(survey);
	mutex_lock(&index->mutex);
	survey->running = false;
	survey->complete = !err;
	waitq_wake_all(&index->survey_ended, 0);
	mutex_unlock(&index->mutex);
	nfs_export_set_put(exports);
}

/* Returns 0 if @survey is up to date, having started it if need be. */
static int await_survey_locked(struct kernel_index *index, struct survey *survey,
			       uint64_t generation, struct waiter *waiter)
{
	int64_t age = clock_ms() - survey->began_at;

	if (!survey->running &&
	    (survey->generation != generation || (!survey->complete && age >= RETRY_MS))) {
		survey->running = true;
		survey->generation = generation;
		survey->began_at = clock_ms();
		age = 0;
		nfs_export_set_get(survey->exports);
		fs_run_in_background(survey->exp->fs, &survey->work, run_survey);
	}
	if (survey->running && age < PATIENCE_MS && waiter)
		return waitq_park(&index->survey_ended, waiter, PATIENCE_MS - age);
	return !survey->running && survey->complete ? 0 : -EAGAIN;
}

/* As exports_match(), but only an entry with the option counts. */
static int match(struct rpc_req *req, const struct nfs_export *exp,
		 const struct export_entry **entry)
{
	return exports_match(exp->config, req, entry) ?: has_option(*entry, exp) ? 0 : -EACCES;
}

/* Returns 0 if the index knows every export that this client may use. */
static int await_surveys(struct rpc_req *req, struct kernel_index *index)
{
	uint64_t generation = mount_table_generation();
	int result = 0;

	for (size_t i = 0; i < index->count; i++) {
		const struct export_entry *entry;
		int err = match(req, index->surveys[i].exp, &entry);

		if (!err) {
			mutex_lock(&index->mutex);
			err = await_survey_locked(index, &index->surveys[i], generation,
						  &req->waiter);
			mutex_unlock(&index->mutex);
		}
		if (err == -EPARKED)
			return err;
		if (err != -EACCES)
			result = result ?: err;
	}
	return result;
}

static const struct finding *first_finding(struct kernel_index *index, const struct fs_handle *root)
{
	const struct finding *first;

	mutex_lock(&index->mutex);
	first = first_locked(index, root);
	mutex_unlock(&index->mutex);
	return first;
}

/* Where a directory is exported twice to one client, the entry that was written first has it. */
static int choose_export(struct rpc_req *req, const struct finding *finding,
			 struct nfs_object *object)
{
	const struct export_entry *best = NULL, *entry;

	for (; finding; finding = finding->next_same_root) {
		int err = finding->exp ? match(req, finding->exp, &entry) : -EACCES;

		if (err && err != -EACCES)
			return err;
		if (err || (finding->is_submount && !entry->crossmnt) ||
		    (best && best->order <= entry->order))
			continue;
		best = entry;
		object->exp = finding->exp;
		object->kernel_fs_id = finding->fs_id;
	}
	return best ? 0 : -ESTALE;
}

static int refuse_unknown(struct rpc_req *req)
{
	nfs_log_refusal(req, NFS_RULES_PLAIN, "a file handle from the kernel's server", NULL,
			"no export with kernel_handles has its fsid and admits this client");
	return -ESTALE;
}

int nfs_kernel_find_export(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	struct kernel_index *index = nfs_export_set_of(req)->kernel_index;
	struct fs_handle root;
	int err, waiting;

	if (!kernel_root_of(handle, &root))
		return -EBADHANDLE;
	if (!index)
		return refuse_unknown(req);
	object->form = FS_FORM_KERNEL;
	err = choose_export(req, first_finding(index, &root), object);
	if (err != -ESTALE)
		return err;
	waiting = await_surveys(req, index);
	if (waiting == -EPARKED)
		return waiting;
	/* A survey may have ended between the two looks. */
	err = choose_export(req, first_finding(index, &root), object);
	return err != -ESTALE ? err : waiting ?: refuse_unknown(req);
}

int nfs_kernel_find_node(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	int err = fs_kernel_resolve(object->exp->fs, object->kernel_fs_id, handle,
				    object->entry->crossmnt, &req->waiter, &object->node);
	struct nfs_object again = { 0 };

	if (!err)
		nfs_kernel_user_note(&req->peer->addr, object->exp);
	if (err != -ENODEV)
		return err;
	err = await_surveys(req, nfs_export_set_of(req)->kernel_index)
		      ?: nfs_kernel_find_export(req, handle, &again);
	return err ?: again.kernel_fs_id == object->kernel_fs_id ? -ESTALE : -EAGAIN;
}

/* 0 if this client finds @pseudo in the pseudo file system, and -EACCES if it does not. */
static int check_is_pseudo(struct rpc_req *req, const struct nfs_pseudo_node *pseudo)
{
	const struct export_entry *entry;
	const struct nfs_export *root;
	int err = nfs_choose_by_fsid(req, nfs_export_set_of(req)->v4_roots, &root);

	if (err == -EACCES && pseudo->exp)
		err = exports_match(pseudo->exp->config, req, &entry);
	return err == -EACCES ? 0 : err ?: -EACCES;
}

int nfs_kernel_find_pseudo(struct rpc_req *req, struct slice handle,
			   const struct nfs_pseudo_node **pseudo)
{
	struct kernel_index *index = nfs_export_set_of(req)->kernel_index;
	struct nfs_object object;
	struct fs_handle root;
	int err;

	*pseudo = NULL;
	if (!index || !kernel_root_of(handle, &root) ||
	    !slice_equal(handle, fs_handle_bytes(&root)))
		return 0;
	err = choose_export(req, first_finding(index, &root), &object);
	/* The directories below must be known too, for the look-ups that follow. */
	if (err == -ESTALE)
		err = await_surveys(req, index) == -EPARKED ? -EPARKED : -EACCES;
	for (const struct finding *finding = first_finding(index, &root); finding && err == -EACCES;
	     finding = finding->next_same_root) {
		err = finding->pseudo ? check_is_pseudo(req, finding->pseudo) : -EACCES;
		if (!err)
			*pseudo = finding->pseudo;
	}
	return err == -EACCES ? 0 : err;
}
