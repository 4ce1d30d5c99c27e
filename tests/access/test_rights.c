/*
 * Who may do what, by export option, identity and file permission; also under FORCE_DEFER.
 *
 * Run: cell check host asan
 * Run: cell check host asan FORCE_DEFER=1
 */
#include "tests/access/access.h"

/* The scene belongs to Alice (1000) and FIRST_GROUP (2001). Bob is 1001. */
#define PRIVATE	     "u::rw-,g::---,o::---"
#define GROUP_READS  "u::rw-,g::r--,o::---"
#define GROUP_WRITES "u::rw-,g::rw-,o::r--"
#define NOT_GROUP    "u::rw-,g::---,o::rw-"
#define PUBLIC	     "u::rw-,g::rw-,o::rw-"

#define USER(id)                                   \
	{                                          \
		AUTH_SYS, .uid = (id), .gid = (id) \
	}
#define USER_AS(id, group)                            \
	{                                             \
		AUTH_SYS, .uid = (id), .gid = (group) \
	}
#define USER_ALSO_IN(id, group)                                                        \
	{                                                                              \
		AUTH_SYS, .uid = (id), .gid = (id), .ngroups = 1, .groups = {(group) } \
	}
#define ANONYMOUS                   \
	{                           \
		.flavor = AUTH_NONE \
	}

struct row {
	const char *clients, *acl;
	struct cred cred;
	enum rights rights;
	bool read_only, unreserved;
};

/*
 * The rows share their connections, sessions and inodes, so that whatever the server keeps from one
 * must not show in the next.
 */
static void check_rows(const struct row *rows, size_t count)
{
	struct client_options options = options_from(ALPHA);
	struct actor actors[2][LAST_MINOR - VERSION_3 + 1];

	scene_make();
	scene_export("*(rw,insecure)");
	for (int port = 0; port < 2; port++, options.unreserved = true)
		for (int version = VERSION_3; version <= LAST_MINOR; version++)
			actors[port][version - VERSION_3] = actor_new(version, options);

	for (const struct row *row = rows; row < rows + count; row++) {
		struct text name = text("row %td (%s)", row - rows + 1, row->clients);

		if (row == rows || strcmp(row->clients, row[-1].clients) != 0)
			scene_export(row->clients);
		scene_permit(row->acl);
		for (size_t i = 0; i < ARRAY_SIZE(actors[0]); i++) {
			struct actor *actor = &actors[row->unreserved][i];

			actor->client->cred = row->cred;
			assert_rights(name.s, actor,
				      (struct verdict){ row->rights, .read_only = row->read_only });
		}
	}
}

#define ROW(clients_, acl_, cred_, ...)                                                \
	{                                                                              \
		.clients = clients_, .acl = acl_, .cred = cred_, .rights = __VA_ARGS__ \
	}

static void modes(void)
{
	static const struct row rows[] = {
		ROW("*(rw)", PRIVATE, USER(ALICE), OWNS_IT),
		ROW("*(rw)", PUBLIC, USER(BOB), MAY_WRITE_IT),
		ROW("*(rw)", GROUP_WRITES, USER(BOB), MAY_READ_IT),
		ROW("*(rw)", PRIVATE, USER(BOB), MAY_SEE),
		ROW("*(rw)", GROUP_WRITES, USER_AS(BOB, FIRST_GROUP), MAY_WRITE_IT),
		ROW("*(rw)", GROUP_READS, USER_ALSO_IN(BOB, FIRST_GROUP), MAY_READ_IT),
		ROW("*(rw)", GROUP_READS, USER_ALSO_IN(BOB, FIRST_GROUP + 1), MAY_SEE),
		ROW("*(rw)", NOT_GROUP, USER(BOB), MAY_WRITE_IT),
		ROW("*(rw)", NOT_GROUP, USER_ALSO_IN(BOB, FIRST_GROUP), MAY_SEE),
	};

	check_rows(rows, ARRAY_SIZE(rows));
}

static void acls(void)
{
	static const struct row rows[] = {
		ROW("*(rw)", PRIVATE ",u:1001:rw-,m::rw-", USER(BOB), MAY_WRITE_IT),
		ROW("*(rw)", PRIVATE ",u:1001:r--,m::rw-", USER(BOB), MAY_READ_IT),
		ROW("*(rw)", PRIVATE ",u:1001:rw-,m::r--", USER(BOB), MAY_READ_IT),
		ROW("*(rw)", PRIVATE ",g:1001:rw-,m::rw-", USER(BOB), MAY_WRITE_IT),
		/* The mode's group bits are the mask's, and say nothing of the group. */
		ROW("*(rw)", PRIVATE ",u:1002:rw-,m::rw-", USER_AS(BOB, FIRST_GROUP), MAY_SEE),
		ROW("*(rw)", PUBLIC, USER(BOB), MAY_WRITE_IT),
		ROW("*(rw)", PUBLIC ",u:1001:---,m::rw-", USER(BOB), MAY_SEE),
	};

	check_rows(rows, ARRAY_SIZE(rows));
}

static void squashing(void)
{
	static const struct row rows[] = {
		ROW("*(rw,no_root_squash)", PRIVATE, USER(0), IS_ROOT),
		ROW("*(rw,no_root_squash)", PRIVATE, USER_AS(BOB, 0), MAY_SEE),
		ROW("*(rw)", PRIVATE, USER(0), MAY_SEE),
		ROW("*(rw)", GROUP_READS, USER_ALSO_IN(0, FIRST_GROUP), MAY_READ_IT),
		ROW("*(rw,anonuid=1000)", PRIVATE, USER(0), OWNS_IT),
		ROW("*(rw,anonuid=1000)", PRIVATE, USER(BOB), MAY_SEE),
		ROW("*(rw,anongid=2001)", GROUP_WRITES, USER_ALSO_IN(BOB, 0), MAY_WRITE_IT),
		ROW("*(rw,all_squash)", GROUP_WRITES, USER_ALSO_IN(ALICE, FIRST_GROUP),
		    MAY_READ_IT),
		ROW("*(rw,all_squash,no_root_squash)", PRIVATE, USER(0), MAY_SEE),
		ROW("*(rw,all_squash,anonuid=1000)", PRIVATE, USER(BOB), OWNS_IT),
		ROW("*(rw,all_squash,anongid=2001)", GROUP_READS, USER(ALICE), MAY_READ_IT),
		ROW("*(sec=sys:none,rw,no_root_squash)", GROUP_WRITES, ANONYMOUS, MAY_READ_IT),
	};

	check_rows(rows, ARRAY_SIZE(rows));
}

static void read_only_exports(void)
{
	static const struct row rows[] = {
		ROW("*(ro,no_root_squash)", PRIVATE, USER(0), IS_ROOT, .read_only = true),
		ROW("*(ro)", PRIVATE, USER(ALICE), OWNS_IT, .read_only = true),
		ROW("*(ro)", PRIVATE, USER(BOB), MAY_SEE, .read_only = true),
		ROW("*(rw) alpha.lab.test(ro)", PUBLIC, USER(ALICE), OWNS_IT, .read_only = true),
		ROW("*(ro) @trusted(rw)", PUBLIC, USER(ALICE), OWNS_IT),
		ROW("*(sec=sys,rw,sec=none,ro)", PUBLIC, ANONYMOUS, MAY_WRITE_IT,
		    .read_only = true),
	};

	check_rows(rows, ARRAY_SIZE(rows));
}

static void hosts_and_ports(void)
{
	static const struct row rows[] = {
		ROW("*.lab.test(rw)", PUBLIC, USER(ALICE), OWNS_IT),
		ROW("beta.lab.test(rw,no_root_squash)", PUBLIC, USER(0), NO_ENTRY),
		ROW("*(rw,insecure)", PUBLIC, USER(ALICE), OWNS_IT, .unreserved = true),
		ROW("*(rw)", PUBLIC, USER(ALICE), NO_ENTRY, .unreserved = true),
	};

	check_rows(rows, ARRAY_SIZE(rows));
}

static void managed_groups(void)
{
	static const struct row rows[] = {
		ROW("*(rw)", GROUP_WRITES, USER(CAROL), MAY_WRITE_IT),
		ROW("*(rw)", GROUP_READS, USER_ALSO_IN(BOB, FIRST_GROUP), MAY_SEE),
		ROW("*(rw,all_squash)", GROUP_READS, USER(CAROL), MAY_SEE),
	};

	check_rows(rows, ARRAY_SIZE(rows));
}

static const struct wire_test tests[] = {
	WIRE_TEST(modes),	    WIRE_TEST(acls),
	WIRE_TEST(squashing),	    WIRE_TEST(read_only_exports),
	WIRE_TEST(hosts_and_ports), WIRE_TEST(managed_groups, .settings = "manage_gids = true;"),
};

WIRE_MAIN(tests)
