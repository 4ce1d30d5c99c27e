/* The scene, and the judging of attempts on it. */
#include <acl/libacl.h>
#include <fcntl.h>
#include <sys/xattr.h>

#include "tests/access/access.h"

enum {
	LONG_AGO = 1000000000,
};

static const char *const paths[] = { "dir",	  "dir/file", "dir/source",
				     "dir/spare", "dir/sub",  "dir/new" };

struct scene scene;
static struct text file_acl, dir_acl;

static void reset(const char *path)
{
	const struct timespec times[] = { { LONG_AGO, 0 }, { LONG_AGO, 0 } };
	acl_t acl = acl_from_text(S_ISDIR(local_stat(path).st_mode) ? dir_acl.s : file_acl.s);

	must(chown(path, ALICE, FIRST_GROUP));
	must(acl_set_file(path, ACL_TYPE_ACCESS, acl));
	acl_free(acl);
	must(setxattr(path, "user." XATTR_KEY, "old", 3, 0));
	must(utimensat(AT_FDCWD, path, times, 0));
}

/* The objects with handles keep their inodes, and so whatever the server remembers of them. */
static void restore(void)
{
	remove("dir/new");
	local_write("dir/file", TEXT, 0600);
	if (!local_exists("dir/spare"))
		local_write("dir/spare", TEXT, 0600);
	if (!local_exists("dir/sub"))
		local_mkdir("dir/sub", 0700);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (local_exists(paths[i]))
			reset(paths[i]);
}

void scene_permit(const char *acl)
{
	file_acl = dir_acl = text("%s", acl);
	for (char *at = dir_acl.s; (at = strstr(at, ":r")); at++)
		at[3] = 'x';
	restore();
}

void scene_make(void)
{
	scene.dir = *make_dir("dir", 0700);
	scene.file = *make_file("dir/file", TEXT, 0600);
	scene.source = *make_file("dir/source", bytes_of("other words"), 0600);
	must(symlink("file", "dir/link"));
	scene.link = *handle("dir/link");
	scene_permit("u::rw-,g::---,o::---");
}

void scene_export(const char *clients)
{
	const char *other = "elsewhere";

	if (!local_exists(server_path(server, other).s))
		local_mkdir(server_path(server, other).s, 0755);
	use_exports(text("$D/export -async %s\n$D/%s *(ro,insecure)\n", clients, other).s);
}

struct actor actor_new(int version, struct client_options options)
{
	static unsigned int actors;
	struct actor actor = { .version = version, .client = connect_with(options) };

	if (version != VERSION_3) {
		actor.session = test_memory(sizeof(*actor.session));
		v4_login(actor.session, actor.client, version, text("actor-%u", actors++).s);
	}
	return actor;
}

/* All that an attempt can change. */
static struct text describe(void)
{
	struct text all = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		char value[16] = "";
		struct stat st;

		if (lstat(paths[i], &st))
			continue;
		lgetxattr(paths[i], "user." XATTR_KEY, value, sizeof(value) - 1);
		all = text("%s%s %o %u:%u %jd %jd '%s'; ", all.s, paths[i], st.st_mode, st.st_uid,
			   st.st_gid, (intmax_t)st.st_size, (intmax_t)st.st_mtime, value);
	}
	return text("%s%d", all.s, local_holds("dir/file", TEXT));
}

static bool is_right(const struct attempt *attempt, struct verdict verdict, uint32_t status)
{
	bool entitled = verdict.rights >= attempt->needs || (verdict.opener && attempt->by_open);

	if (verdict.rights == NO_ENTRY)
		return status == ST_ACCES || status == ST_PERM;
	if (verdict.read_only && attempt->effect != LOOKS && (entitled || status == ST_ROFS))
		return status == ST_ROFS;
	if (!entitled)
		return status == (attempt->needs >= OWNS_IT ? ST_PERM : ST_ACCES);
	return status == ST_OK || (attempt->optional && status == ST_NOTSUPP);
}

void assert_rights(const char *row, struct actor *actor, struct verdict verdict)
{
	const struct attempt *attempt = actor->session ? attempts4 : attempts3;
	struct text where =
		text("%s, %s", row, actor->session ? text("NFSv4.%d", actor->version).s : "NFSv3");
	struct text before = describe();

	for (; attempt->name; attempt++) {
		uint32_t status;
		bool changed;

		if (attempt->since > MAX(actor->version, 0))
			continue;
		status = attempt->run(actor);
		changed = strcmp(describe().s, before.s) != 0;
		expect(is_right(attempt, verdict, status), "%s: %s has status %u", where.s,
		       attempt->name, status);
		expect(changed == (status == ST_OK && attempt->effect == CHANGES),
		       "%s: %s, with status %u, changed %s", where.s, attempt->name, status,
		       changed ? "the files" : "nothing");
		if (changed) {
			restore();
			before = describe();
		}
	}
}
