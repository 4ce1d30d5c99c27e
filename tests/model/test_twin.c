/*
 * Random operations from a seed, by three users: each on the export, and by system call on a twin
 * directory that the daemon never sees. Every status and result must agree, and so must the trees.
 * Files are named by the handles that they had when they were made.
 *
 * Run: cell check host asan
 */
#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "tests/model/model.h"

enum {
	STEPS = 6000,
	MAX_FILES = 64,
	MAX_OFFSET = 200000,
	MAX_IO = 32768,
	MAX_LISTED = 16,
	TRIES = 50,
};

/* How an operation reaches the export. */
enum way {
	BY_V3,
	BY_V4_0,
	BY_V4_2,
	LOCALLY, /* behind the daemon's back */
	WAYS
};

static const char *const names[] = { "a", "b", "c", "d", "e", "with space", "caf\xc3\xa9" };
static const uint32_t users[] = { 0, ALICE, BOB };

/* NFS lets owners past a file's mode, and lets anyone read what they may run. These avoid both. */
static const mode_t file_modes[] = { 0600, 0640, 0644, 0666, 0755, 04777, 02775, 06666 };
static const mode_t dir_modes[] = { 0777, 0777, 01777, 02777, 02775, 0755, 0700, 0555, 0311 };

static struct model_file files[MAX_FILES];
static size_t nfiles;
static struct session *sessions[WAYS];
static unsigned int outcomes[MODEL_VERBS][2]; /* refusals, successes */
static uint64_t seed;

#define ANY(array) (array)[random_below(&seed, ARRAY_SIZE(array))]

static struct stat twin_stat(const struct model_file *file)
{
	struct stat st;

	must(fstat(file->fd[MODEL_TWIN], &st));
	return st;
}

/* @type is 0 for any. NULL if there seems to be none. */
static const struct model_file *any_file(mode_t type)
{
	for (int i = 0; i < TRIES; i++) {
		const struct model_file *file = &files[random_below(&seed, nfiles)];

		if (!type || file->type == type)
			return file;
	}
	return NULL;
}

static mode_t type_for(enum model_verb verb)
{
	if (verb <= MODEL_LIST)
		return S_IFDIR;
	return verb <= MODEL_CHOWN ? 0 : verb == MODEL_READLINK ? S_IFLNK : S_IFREG;
}

static bool makes_a_file(enum model_verb verb)
{
	return verb <= MODEL_SYMLINK;
}

/* False if what came up is something that the protocols are not meant to agree on. */
static bool choose(struct model_op *op, enum way way, struct slice data)
{
	enum model_verb verb = random_below(&seed, way >= BY_V4_2 ? MODEL_VERBS : MODEL_ALLOCATE);
	size_t len = 1 + random_below(&seed, random_below(&seed, 2) ? MAX_IO : 100);
	struct stat st;
	bool exists;

	*op = (struct model_op){ .verb = verb, .file = any_file(type_for(verb)) };
	op->other = any_file(verb == MODEL_RENAME ? S_IFDIR : S_IFREG);
	op->name = ANY(names);
	op->other_name = ANY(names);
	op->offset = random_below(&seed, random_below(&seed, 2) ? MAX_OFFSET : 5000);
	op->bytes = slice_make(data.data + random_below(&seed, data.len - len), len);
	if (!op->file)
		return false;
	op->value = verb == MODEL_CHOWN		? ANY(users)
		    : op->file->type == S_IFDIR ? ANY(dir_modes)
						: ANY(file_modes);
	exists = fstatat(op->file->fd[MODEL_TWIN], op->name, &st, AT_SYMLINK_NOFOLLOW) == 0;
	op->names_directory = exists && S_ISDIR(st.st_mode);

	if (makes_a_file(verb))
		return nfiles < MAX_FILES && !(verb == MODEL_CREATE && exists);
	if (verb == MODEL_COPY)
		return op->other && op->other != op->file &&
		       (off_t)len <= twin_stat(op->other).st_size;
	if (verb == MODEL_CHMOD)
		return op->file->type != S_IFLNK;
	return op->other || (verb != MODEL_LINK && verb != MODEL_RENAME);
}

static uint32_t locally(enum model_side side, uint32_t uid, const struct model_op *op,
			struct buffer *seen)
{
	uint32_t status;

	setfsgid(uid);
	setfsuid(uid);
	status = model_by_system_call(side, op, seen);
	setfsuid(0);
	setfsgid(0);
	return status;
}

static uint32_t on_export(enum way way, uint32_t uid, const struct model_op *op,
			  struct buffer *seen)
{
	struct client *caller = sessions[way] ? sessions[way]->client : client;
	uint32_t status;

	if (way == LOCALLY)
		return locally(MODEL_EXPORT, uid, op, seen);
	caller->cred = cred_sys(uid, uid);
	status =
		way == BY_V3 ? model_by_v3(caller, op, seen) : model_by_v4(sessions[way], op, seen);
	caller->cred = cred_sys(0, 0);
	return status;
}

static int by_name(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

static void sort_names(struct buffer *seen)
{
	struct buffer sorted = { 0 };
	char *listed[MAX_LISTED];
	size_t count = 0;

	for (size_t at = 0; at < seen->len; at += strlen((char *)seen->data + at) + 1) {
		assert_true(count < MAX_LISTED);
		listed[count++] = (char *)seen->data + at;
	}
	qsort(listed, count, sizeof(*listed), by_name);
	for (size_t i = 0; i < count; i++)
		buffer_append(&sorted, listed[i], strlen(listed[i]) + 1);
	free(seen->data);
	*seen = sorted;
}

static uint32_t compare(enum way way, uint32_t uid, const struct model_op *op)
{
	struct buffer found = { 0 }, wanted = { 0 };
	uint32_t status = on_export(way, uid, op, &found);
	uint32_t twins = locally(MODEL_TWIN, uid, op, &wanted);
	struct stat st = twin_stat(op->file);
	bool same;

	if (op->verb == MODEL_LIST) {
		sort_names(&found);
		sort_names(&wanted);
	}
	same = slice_equal(slice_make(found.data, found.len), slice_make(wanted.data, wanted.len));
	free(found.data);
	free(wanted.data);
	expect(same && status == twins,
	       "verb %d by way %d, as user %u, on a file of %u with mode %#o: status %u for the "
	       "twin's %u, and %s results",
	       op->verb, way, uid, st.st_uid, st.st_mode, status, twins, same ? "equal" : "other");
	return status;
}

static void adopt(const struct model_file *dir, const char *name)
{
	struct model_file *file = &files[nfiles++];

	file->fh = v3_walk(client, &dir->fh, name);
	for (enum model_side side = MODEL_EXPORT; side <= MODEL_TWIN; side++)
		file->fd[side] = must(openat(dir->fd[side], name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	file->type = twin_stat(file).st_mode & S_IFMT;
}

static void release(struct model_file *file)
{
	close(file->fd[MODEL_EXPORT]);
	close(file->fd[MODEL_TWIN]);
	*file = files[--nfiles];
}

static void release_removed(void)
{
	for (size_t i = nfiles; i-- > 0;) {
		struct fh fh = files[i].fh;

		if (twin_stat(&files[i]).st_nlink == 0) {
			release(&files[i]);
			assert_int_equal(v3_getattr(client, &fh, NULL), ST_STALE);
		}
	}
}

/* On the disk, so that a fault in the daemon's reading cannot hide one in its writing. */
static void compare_file(const struct model_file *file)
{
	struct model_op op = { .verb = MODEL_STAT, .file = file, .bytes.len = MAX_OFFSET + MAX_IO };

	compare(LOCALLY, 0, &op);
	op.verb = file->type == S_IFDIR	  ? MODEL_LIST
		  : file->type == S_IFLNK ? MODEL_READLINK
					  : MODEL_READ;
	compare(LOCALLY, 0, &op);
}

static void step(enum way way, struct slice data)
{
	uint32_t uid = ANY(users), status;
	struct model_op op;

	while (!choose(&op, way, data))
		continue;
	status = compare(way, uid, &op);
	outcomes[op.verb][status == ST_OK]++;
	compare_file(op.file);
	if (status == ST_OK && makes_a_file(op.verb)) {
		adopt(op.file, op.name);
		compare_file(&files[nfiles - 1]);
	}
	if (op.verb == MODEL_REMOVE || op.verb == MODEL_RENAME)
		release_removed();
}

static void run(enum way first, enum way last)
{
	struct text twin = server_path(server, "twin");
	struct slice data = noise(2 * MAX_IO);

	umask(0);
	must(setgroups(0, NULL));
	export_to("*(rw,async,no_root_squash)");
	must(chmod(".", 0777));
	if (local_exists(twin.s))
		local_remove_tree(twin.s);
	local_mkdir(twin.s, 0777);
	files[0] = (struct model_file){ root,
					{ must(open(".", O_PATH | O_CLOEXEC)),
					  must(open(twin.s, O_PATH | O_CLOEXEC)) },
					S_IFDIR };
	nfiles = 1;
	sessions[BY_V4_0] = log_in(0);
	sessions[BY_V4_2] = log_in(2);
	memset(outcomes, 0, sizeof(outcomes));
	seed = random_seed() + first;

	for (int i = 0; i < STEPS; i++)
		step(first + random_below(&seed, last - first + 1), data);
	while (nfiles) {
		compare_file(&files[0]);
		release(&files[0]);
	}
	must(chown(".", 0, 0));
	for (enum model_verb verb = 0; verb < (last >= BY_V4_2 ? MODEL_VERBS : MODEL_ALLOCATE);
	     verb++)
		expect(outcomes[verb][true] && (outcomes[verb][false] || verb == MODEL_STAT ||
						verb == MODEL_READLINK),
		       "verb %d never succeeded, or was never refused", verb);
}

static void nfs3_agrees_with_a_local_directory(void)
{
	run(BY_V3, BY_V3);
}

static void nfs4_agrees_with_a_local_directory(void)
{
	run(BY_V4_0, BY_V4_2);
}

static void both_agree_while_the_export_changes_locally(void)
{
	run(BY_V3, LOCALLY);
}

static const struct wire_test tests[] = {
	WIRE_TEST(nfs3_agrees_with_a_local_directory),
	WIRE_TEST(nfs4_agrees_with_a_local_directory),
	WIRE_TEST(both_agree_while_the_export_changes_locally),
};

WIRE_MAIN(tests)
