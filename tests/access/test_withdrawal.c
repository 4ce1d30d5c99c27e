/*
 * What opens and locks are worth once the exports, the file's mode or the user have changed; also
 * under FORCE_DEFER.
 *
 * Run: cell check host asan
 * Run: cell check host asan FORCE_DEFER=1
 */
#include <fcntl.h>

#include "tests/access/access.h"

#define SHARED	"u::rw-,u:1001:rw-,g::---,m::rw-,o::---" /* with Bob */
#define PRIVATE "u::rw-,g::---,o::---"

static const struct v4_range held = { 100, 1 };

struct row {
	const char *clients, *acl;
	uid_t user; /* who then calls */
	struct verdict verdict;
};

/* Bob, with the files open and a range locked. */
struct holder {
	struct actor actor;
	struct lockd_lock nlm;
};

static struct v4_file *open_in_scene(struct actor *actor, const char *name)
{
	struct v4_file *file = test_memory(sizeof(*file));

	assert_ok(v4_open(actor->session, &scene.dir, name, file));
	return file;
}

static struct holder hold(int version)
{
	struct holder holder = { .actor = actor_new(version, options_from(ALPHA)) };
	struct actor *actor = &holder.actor;

	scene_export("*(rw)");
	scene_permit(SHARED);
	actor->client->cred = cred_sys(BOB, BOB);
	if (version == VERSION_3) {
		holder.nlm =
			(struct lockd_lock){ actor->client, &scene.file, .svid = 2, .state = 3 };
		holder.nlm = lockd_part(holder.nlm, held.offset, held.length);
		assert_lockd(LOCK, holder.nlm, GRANTED);
	} else {
		actor->file = open_in_scene(actor, "file");
		actor->source = open_in_scene(actor, "source");
		assert_ok(v4_lock(actor->file, LOCK_EXCLUSIVE, held, NULL));
	}
	assert_rights("at first", actor, (struct verdict){ .rights = MAY_WRITE_IT });
	return holder;
}

static bool is_locked(void)
{
	struct flock lock = { .l_type = F_WRLCK };
	int fd = must(open("dir/file", O_RDWR));

	must(fcntl(fd, F_OFD_GETLK, &lock));
	close(fd);
	return lock.l_type != F_UNLCK;
}

static void let_go(struct holder *holder)
{
	assert_true(is_locked());
	if (holder->actor.session) {
		assert_ok(v4_unlock(holder->actor.file, held));
		assert_ok(v4_close(holder->actor.file));
		assert_ok(v4_close(holder->actor.source));
	} else {
		assert_lockd(UNLOCK, holder->nlm, GRANTED);
	}
	assert_false(is_locked());
}

/* Whatever else he has lost, Bob can let go for as long as the export admits his machine. */
static void check_row(const struct row *row)
{
	scene_make();
	for (int version = VERSION_3; version <= LAST_MINOR; version++) {
		struct holder holder = hold(version);

		scene_export(row->clients);
		scene_permit(row->acl);
		holder.actor.client->cred = cred_sys(row->user, row->user);
		assert_rights("afterwards", &holder.actor, row->verdict);

		holder.actor.client->cred = cred_sys(BOB, BOB);
		if (row->verdict.rights == NO_ENTRY)
			scene_export("*(rw)");
		let_go(&holder);
	}
}

static void the_host_is_dropped(void)
{
	check_row(&(struct row){ "beta.lab.test(rw)", SHARED, BOB, { .rights = NO_ENTRY } });
}

static void the_export_becomes_read_only(void)
{
	check_row(&(struct row){ "*(ro)", SHARED, BOB, { MAY_WRITE_IT, .read_only = true } });
}

static void the_user_is_squashed(void)
{
	check_row(&(struct row){ "*(rw,all_squash)", SHARED, BOB, { .rights = MAY_SEE } });
}

/* As with a local descriptor. */
static void an_open_outlasts_the_permission(void)
{
	check_row(&(struct row){ "*(rw)", PRIVATE, BOB, { MAY_SEE, .opener = true } });
}

static void an_open_is_of_no_use_to_another_user(void)
{
	check_row(&(struct row){ "*(rw)", SHARED, CAROL, { .rights = MAY_SEE } });
}

static uint32_t downgrade(struct v4_file *file)
{
	struct call *call = v4_op(v4_begin(file->session, &file->fh), OP_OPEN_DOWNGRADE);

	put_stateid(call, &file->stateid);
	put_u32(call, file->open_seqid);
	put_u32(call, SHARE_BOTH);
	put_u32(call, 0);
	return v4_run(call, OP_OPEN_DOWNGRADE);
}

static void a_user_with_no_right_to_the_file_cannot_let_go_for_another(void)
{
	scene_make();
	for (int minor = 0; minor <= LAST_MINOR; minor++) {
		struct holder holder = hold(minor);
		struct v4_file stolen = *holder.actor.file;
		uint32_t refusal = minor ? ST_WRONG_CRED : ST_BAD_STATEID;

		holder.actor.client->cred = cred_sys(CAROL, CAROL);
		assert_int_equal(downgrade(&stolen), refusal);
		assert_int_equal(v4_unlock(&stolen, held), refusal);
		assert_int_equal(v4_close(&stolen), refusal);

		/* The user who set the client up speaks for the machine, even if squashed. */
		holder.actor.client->cred = cred_sys(minor == 1 ? 0 : ALICE, 0);
		let_go(&holder);
	}
}

static void state_goes_with_its_export(void)
{
	scene_make();
	for (int version = VERSION_3; version <= LAST_MINOR; version++) {
		struct holder holder = hold(version);

		use_exports("$D/elsewhere *(ro)\n");
		assert_false(is_locked());
		if (version == VERSION_3)
			assert_int_equal(v3_getattr(holder.actor.client, &scene.file, NULL),
					 ST_STALE);
		else
			assert_int_equal(v4_write(holder.actor.file, 0, TEXT), ST_STALE);
		scene_export("*(rw)");
		if (version != VERSION_3)
			assert_int_equal(v4_write(holder.actor.file, 0, TEXT), ST_BAD_STATEID);
	}
}

static const struct wire_test tests[] = {
	WIRE_TEST(the_host_is_dropped),
	WIRE_TEST(the_export_becomes_read_only),
	WIRE_TEST(the_user_is_squashed),
	WIRE_TEST(an_open_outlasts_the_permission),
	WIRE_TEST(an_open_is_of_no_use_to_another_user),
	WIRE_TEST(a_user_with_no_right_to_the_file_cannot_let_go_for_another),
	WIRE_TEST(state_goes_with_its_export),
};

WIRE_MAIN(tests)
