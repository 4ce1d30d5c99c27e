/*
 * Random changes from $SEED over NFSv3 and 4.1, with connections broken in mid-call and calls sent
 * again. Applying the audit log to an empty directory must then give the same tree.
 *
 * Run: cell check host asan FORCE_DEFER=1
 * Run: cell full host asan SEED=7 STEPS=3000
 */
#include <fcntl.h>
#include <unistd.h>

#include "tests/audit/reader.h"

#define MIRROR "/run/mirror"

enum kind {
	MKDIR,
	CREATE,
	SYMLINK,
	LINK,
	RENAME,
	REMOVE,
	RMDIR,
	SETATTR,
	KINDS
};

/* A name, which may not exist, in a directory that does. */
struct place {
	struct fh dir, fh;
	const char *name;
	bool exists, is_directory;
};

static uint64_t seed;

static struct place pick_place(struct client *scout)
{
	static const char *const names[] = { "a", "b", "c", "d (deleted)", "\"\\\n\xff" };
	struct place place = { .dir = root };
	struct v3_object found;

	for (int depth = 0;; depth++, place.dir = found.fh) {
		place.name = names[random_below(&seed, ARRAY_SIZE(names))];
		place.exists = v3_lookup(scout, &place.dir, place.name, &found) == ST_OK;
		place.is_directory = place.exists && found.attr.type == FT_DIR;
		place.fh = found.fh;
		if (!place.is_directory || depth == 3 || random_below(&seed, 3) == 0)
			return place;
	}
}

static struct v3_sattr pick_rights(unsigned int set)
{
	return (struct v3_sattr){ .set = set,
				  .mode = random_below(&seed, 01000),
				  .uid = ALICE + random_below(&seed, 3),
				  .gid = ALICE + random_below(&seed, 3) };
}

static void encode3(struct call *call, enum kind kind, const struct place *at,
		    const struct place *to)
{
	struct v3_sattr rights = pick_rights(SET_MODE | random_below(&seed, 4) * SET_UID);

	if (kind == CREATE) {
		v3_put_create(call, &at->dir, at->name, CREATE_GUARDED, V3_MODE(rights.mode));
	} else if (kind == MKDIR || kind == SYMLINK) {
		v3_start(call, kind == MKDIR ? V3_MKDIR : V3_SYMLINK, &at->dir, at->name);
		v3_put_sattr(call, V3_MODE(rights.mode));
		if (kind == SYMLINK)
			put_string(call, to->name);
	} else if (kind == SETATTR) {
		v3_put_sattr(v3_start(call, V3_SETATTR, &at->fh, NULL), &rights);
		put_u32(call, false);
	} else if (kind == REMOVE || kind == RMDIR) {
		v3_start(call, kind == REMOVE ? V3_REMOVE : V3_RMDIR, &at->dir, at->name);
	} else {
		if (kind == LINK)
			v3_start(call, V3_LINK, &at->fh, NULL);
		else
			v3_start(call, V3_RENAME, &at->dir, at->name);
		put_fh(call, &to->dir);
		put_string(call, to->name);
	}
}

/* Returns the operation whose status counts. */
static enum v4_op encode4(struct call *call, struct session *session, enum kind kind,
			  const struct place *at, const struct place *to)
{
	v4_put_fh(v4_sequence(call, session, 0, true), kind == LINK ? &at->fh : &at->dir);
	if (kind == MKDIR) {
		v4_put_mkdir(call, at->name);
		return OP_CREATE;
	}
	if (kind == REMOVE || kind == RMDIR) {
		put_string(v4_op(call, OP_REMOVE), at->name);
		return OP_REMOVE;
	}
	v4_op(v4_put_fh(v4_op(call, OP_SAVEFH), &to->dir), kind == LINK ? OP_LINK : OP_RENAME);
	if (kind == RENAME)
		put_string(call, at->name);
	put_string(call, to->name);
	return kind == LINK ? OP_LINK : OP_RENAME;
}

/* The connection may break before the call is read, while it runs, or after it is answered. */
static uint32_t exchange(struct call *call, enum v4_op op)
{
	uint32_t status;

	while (random_below(&seed, 3) == 0) {
		call_send(call);
		client_flush(call->client, PATIENCE_MS);
		call_wait(call, (int)random_below(&seed, 4));
		client_reconnect(call->client);
	}
	while ((status = op ? v4_run(call, op) : get_u32(call_run(call))) == ST_DELAY)
		sleep_ms(1);
	return status;
}

/* Returns whether it has succeeded. */
static bool take_step(struct client *scout, struct session *session)
{
	enum kind kind = random_below(&seed, 4) == 0 ? MKDIR : random_below(&seed, KINDS);
	struct place at = pick_place(scout), to = pick_place(scout);
	bool v4 = random_below(&seed, 2) && kind != CREATE && kind != SYMLINK && kind != SETATTR;
	struct call *call = call_scratch(v4 ? session->client : client);

	if (!at.exists && (kind == LINK || kind == SETATTR))
		return false;
	if (v4)
		return exchange(call, encode4(call, session, kind, &at, &to)) == ST_OK;
	encode3(call, kind, &at, &to);
	return exchange(call, 0) == ST_OK;
}

static struct text mirrored(const json_t *line, const char *key)
{
	size_t skipped = strlen(server_path(server, "export").s);

	return text(MIRROR "%s", audit_text(line, key).s + skipped);
}

static long number(const json_t *line, const char *key)
{
	const json_t *value = json_object_get(line, key);

	return value ? (long)json_integer_value(value) : -1;
}

/* A file that has lost the name it was known by is found by its inode, from the line that made it.
 */
static struct text subject_of(const json_t *line, json_t *made)
{
	if (json_is_string(json_object_get(line, "path")))
		return mirrored(line, "path");
	return text("/proc/self/fd/%ld", number(made, text("%ld", number(line, "inode")).s));
}

static void apply_rights(const json_t *line, const char *path)
{
	int fd = must(open(path, O_PATH | (strncmp(path, "/proc/", 6) == 0 ? 0 : O_NOFOLLOW)));
	struct stat st;

	must(fstat(fd, &st));
	must(fchownat(fd, "", number(line, "owner"), number(line, "group"), AT_EMPTY_PATH));
	if (json_object_get(line, "mode") && !S_ISLNK(st.st_mode))
		must(chmod(text("/proc/self/fd/%d", fd).s,
			   strtol(audit_text(line, "mode").s, NULL, 8)));
	close(fd);
}

static void apply_creation(const json_t *line, const char *path, json_t *made)
{
	struct text type = audit_text(line, "type"), inode = text("%ld", number(line, "inode"));

	if (strcmp(type.s, "directory") == 0)
		must(mkdir(path, 0));
	else if (strcmp(type.s, "symlink") == 0)
		must(symlink(audit_text(line, "target").s, path));
	else
		must(mknod(path, S_IFREG, 0));
	apply_rights(line, path);
	if (number(made, inode.s) >= 0)
		close((int)number(made, inode.s));
	json_object_set_new(made, inode.s, json_integer(must(open(path, O_PATH | O_NOFOLLOW))));
}

static void apply(const json_t *line, json_t *made)
{
	struct text event = audit_text(line, "event"), path = subject_of(line, made);
	bool by_inode = strncmp(path.s, "/proc/", 6) == 0;

	if (strcmp(event.s, "create") == 0)
		apply_creation(line, path.s, made);
	else if (strcmp(event.s, "setattr") == 0)
		apply_rights(line, path.s);
	else if (strcmp(event.s, "remove") == 0)
		must(remove(path.s));
	else if (strcmp(event.s, "rename") == 0)
		must(rename(path.s, mirrored(line, "new_path").s));
	else
		must(linkat(AT_FDCWD, path.s, AT_FDCWD, mirrored(line, "new_path").s,
			    by_inode ? AT_SYMLINK_FOLLOW : 0));
}

static void the_log_replays_to_the_same_tree(void)
{
	static const char compare[] =
		"list() { cd \"$1\" && find . -mindepth 1 \\( -type d -printf '%p %m %U %G\\0' \\) "
		"-o "
		"-printf '%p %y %m %U %G %n %l\\0' | sort -z; }; cmp <(list .) <(list " MIRROR ")";
	struct client *scout = connect_another();
	struct session *session = log_in(1);
	size_t succeeded = 0, applied = 0, index;
	json_t *made = json_object(), *lines, *line;

	seed = random_seed();
	audit_begin("rw,async,no_root_squash,audit");
	for (unsigned long left = strtoul(getenv("STEPS") ?: "400", NULL, 10); left > 0; left--)
		succeeded += take_step(scout, session);

	local_mkdir(MIRROR, 0777);
	lines = audit_lines();
	json_array_foreach(lines, index, line) {
		if (strcmp(audit_text(line, "result").s, "ok") == 0) {
			apply(line, made);
			applied++;
		}
	}
	printf("# %zu changes succeeded, in %zu lines\n", succeeded, json_array_size(lines));
	assert_int_equal(applied, succeeded);
	assert_true(server_stat(server, "reply_cache_hits") > 0);
	local_run((const char *[]){ "bash", "-c", compare, NULL });
	json_decref(made);
}

static const struct wire_test tests[] = {
	WIRE_TEST(the_log_replays_to_the_same_tree, .settings = AUDIT_SETTINGS),
};

WIRE_MAIN(tests)
