/*
 * The NFSv3 procedures that work on names, checked against the local directory.
 *
 * Run: cell check host asan DAEMON=user
 * Run: cell check host asan DAEMON=user EXPORT_FS=overlay
 * Run: cell full host plain DAEMON=container EXPORT_FS=overlay
 * Run: wire_cells tcp udp
 */
#include <stdio.h>
#include <sys/sysmacros.h>

#include "tests/harness/harness.h"

enum {
	MANY = 500,
};

static void assert_made(const struct v3_object *made, const char *name, mode_t mode)
{
	assert_int_equal(local_stat(name).st_mode, mode);
	assert_attr_matches(&made->attr, name);
	assert_attr_matches(&made->dir.after, ".");
	assert_true(fh_equal(&made->fh, handle(name)));
}

static void lookup_finds_what_is_there(void)
{
	const struct fh *dir = make_dir("dir", 0755), *file = make_file("dir/file", TEXT, 0644);
	struct v3_object found;

	assert_ok(v3_lookup(client, dir, "file", &found));
	assert_attr_matches(&found.attr, "dir/file");
	assert_true(fh_equal(handle("dir/."), dir));
	assert_true(fh_equal(handle("dir/.."), &root));
	assert_int_equal(v3_lookup(client, dir, "File", NULL), ST_NOENT);
	assert_int_equal(v3_lookup(client, file, "x", NULL), ST_NOTDIR);
	must(unlink("dir/file"));
	assert_int_equal(v3_lookup(client, dir, "file", NULL), ST_NOENT);
}

static void names_are_bytes_up_to_255(void)
{
	struct text longest = text("%0255d", 0), too_long = text("%0256d", 0);
	const char *const names[] = { "caf\xe9", "\x01 \n\\*", "...", "-", longest.s };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_ok(v3_create(client, &root, names[i], CREATE_GUARDED, V3_MODE(0644), NULL));
		assert_true(local_exists(names[i]));
		assert_ok(v3_lookup(client, &root, names[i], NULL));
		assert_ok(v3_remove(client, &root, names[i], NULL));
	}
	assert_int_equal(v3_lookup(client, &root, too_long.s, NULL), ST_NAMETOOLONG);
	assert_int_equal(v3_mkdir(client, &root, too_long.s, V3_MODE(0755), NULL), ST_NAMETOOLONG);
}

static void assert_refused(struct call *call)
{
	enum clnt_stat status = call_try(call);

	if (status != RPC_CANTDECODEARGS) {
		assert_int_equal(status, RPC_SUCCESS);
		assert_int_not_equal(get_u32(call), ST_OK);
	}
}

static void a_name_is_one_component(void)
{
	const struct slice names[] = { bytes_of(""),
				       bytes_of("dir/file"),
				       bytes_of("dir/"),
				       bytes_of("/"),
				       bytes_of("../export"),
				       slice_make("dir\0x", 5),
				       slice_make("new\0x", 5),
				       bytes_of("dir/new") };
	static const enum v3_procedure procedures[] = { V3_LOOKUP, V3_REMOVE, V3_RMDIR, V3_MKDIR };

	local_mkdir("dir", 0755);
	local_write("dir/file", TEXT, 0644);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(procedures); j++) {
			struct call *call =
				v3_start(call_scratch(client), procedures[j], &root, NULL);

			put_opaque(call, names[i].data, names[i].len);
			if (procedures[j] == V3_MKDIR)
				v3_put_sattr(call, V3_MODE(0755));
			assert_refused(call);
		}
	}
	assert_true(local_exists("dir/file") && !local_exists("new") && !local_exists("dir/new"));
}

static void dots_cannot_be_made_or_unmade(void)
{
	const struct fh *dir = make_dir("dir", 0755), *file = make_file("file", TEXT, 0644);

	for (const char *dots = ".."; *dots; dots++) {
		assert_int_equal(v3_mkdir(client, dir, dots, V3_MODE(0755), NULL), ST_EXIST);
		assert_int_not_equal(v3_create(client, dir, dots, CREATE_UNCHECKED, NULL, NULL),
				     ST_OK);
		assert_int_not_equal(v3_link(client, file, dir, dots, NULL), ST_OK);
		assert_int_not_equal(v3_remove(client, dir, dots, NULL), ST_OK);
		assert_int_not_equal(v3_rmdir(client, dir, dots, NULL), ST_OK);
		assert_int_not_equal(v3_rename(client, dir, dots, &root, "moved", NULL), ST_OK);
		assert_int_not_equal(v3_rename(client, &root, "file", dir, dots, NULL), ST_OK);
	}
	assert_true(local_exists("dir") && local_holds("file", TEXT));
}

static void create_guarded_and_unchecked(void)
{
	const struct v3_sattr truncating = { .set = SET_SIZE | SET_MODE, .mode = 0600 };
	struct v3_object made, again;

	assert_ok(v3_create(client, &root, "file", CREATE_GUARDED, V3_MODE(0666), &made));
	assert_made(&made, "file", S_IFREG | 0666);
	local_write("file", TEXT, 0666);
	assert_int_equal(v3_create(client, &root, "file", CREATE_GUARDED, &truncating, NULL),
			 ST_EXIST);
	assert_ok(v3_create(client, &root, "file", CREATE_UNCHECKED, NULL, &again));
	assert_true(fh_equal(&again.fh, &made.fh));
	assert_true(local_holds("file", TEXT));

	/* As with open(2), the mode is only for a new file. */
	assert_ok(v3_create(client, &root, "file", CREATE_UNCHECKED, &truncating, &again));
	assert_made(&again, "file", S_IFREG | 0666);
	assert_int_equal(again.attr.size, 0);
	assert_int_equal(v3_create(client, &made.fh, "x", CREATE_GUARDED, NULL, NULL), ST_NOTDIR);
}

static void create_follows_no_symlink(void)
{
	struct text victim = server_path(server, "victim"), absent = server_path(server, "absent");

	local_write(victim.s, TEXT, 0666);
	must(symlink(victim.s, "link"));
	must(symlink(absent.s, "dangling"));
	v3_create(client, &root, "link", CREATE_UNCHECKED, &(struct v3_sattr){ .set = SET_SIZE },
		  NULL);
	v3_create(client, &root, "dangling", CREATE_UNCHECKED, V3_MODE(0644), NULL);
	assert_true(local_holds(victim.s, TEXT));
	assert_false(local_exists(absent.s));
}

static void create_exclusive_knows_its_verifier(void)
{
	const uint64_t verifier = UINT64_C(0xfedcba9887654321);
	struct v3_object made, again;

	become(ALICE);
	assert_ok(v3_create_exclusive(client, &root, "file", verifier, &made));
	assert_ok(v3_create_exclusive(client, &root, "file", verifier, &again));
	assert_true(fh_equal(&again.fh, &made.fh));
	assert_int_equal(v3_create_exclusive(client, &root, "file", verifier + 1, NULL), ST_EXIST);
	assert_ok(v3_setattr(client, &made.fh, V3_MODE(0640), NULL, NULL));
	assert_int_equal(local_stat("file").st_mode, S_IFREG | 0640);
	assert_int_equal(local_stat("file").st_uid, ALICE);
}

static void mkdir_and_rmdir(void)
{
	struct v3_object made;
	struct v3_wcc wcc;

	assert_ok(v3_mkdir(client, &root, "dir", V3_MODE(01777), &made));
	assert_made(&made, "dir", S_IFDIR | 01777);
	assert_int_equal(v3_mkdir(client, &root, "dir", V3_MODE(0755), NULL), ST_EXIST);

	local_write("dir/file", TEXT, 0644);
	assert_int_equal(v3_rmdir(client, &root, "dir", NULL), ST_NOTEMPTY);
	assert_int_equal(v3_rmdir(client, &made.fh, "file", NULL), ST_NOTDIR);
	must(unlink("dir/file"));
	assert_ok(v3_rmdir(client, &root, "dir", &wcc));
	assert_attr_matches(&wcc.after, ".");
	assert_false(local_exists("dir"));
	assert_int_equal(v3_rmdir(client, &root, "dir", NULL), ST_NOENT);
}

static void mknod_makes_special_files(void)
{
	struct v3_object made;

	assert_ok(v3_mknod(client, &root, "fifo", FT_FIFO, 0, &made));
	assert_made(&made, "fifo", S_IFIFO | 0640);
	assert_ok(v3_mknod(client, &root, "sock", FT_SOCK, 0, &made));
	assert_made(&made, "sock", S_IFSOCK | 0640);
	assert_ok(v3_mknod(client, &root, "chr", FT_CHR, makedev(300, 70000), &made));
	assert_made(&made, "chr", S_IFCHR | 0640);
	assert_int_equal(local_stat("chr").st_rdev, makedev(300, 70000));
	assert_ok(v3_mknod(client, &root, "blk", FT_BLK, makedev(301, 2), &made));
	assert_made(&made, "blk", S_IFBLK | 0640);
	assert_int_equal(v3_mknod(client, &root, "fifo", FT_FIFO, 0, NULL), ST_EXIST);
	assert_int_equal(v3_mknod(client, &root, "file", FT_REG, 0, NULL), ST_BADTYPE);
	become(ALICE);
	assert_int_equal(v3_mknod(client, &root, "disk", FT_BLK, makedev(301, 2), NULL), ST_PERM);
}

static void remove_takes_only_the_name(void)
{
	struct v3_wcc wcc;
	uint32_t status;

	local_write("file", TEXT, 0644);
	must(symlink("file", "link"));
	assert_ok(v3_remove(client, &root, "link", &wcc));
	assert_attr_matches(&wcc.after, ".");
	assert_true(local_exists("file") && !local_exists("link"));
	assert_int_equal(v3_remove(client, &root, "link", NULL), ST_NOENT);

	local_mkdir("dir", 0755);
	status = v3_remove(client, &root, "dir", NULL);
	assert_true(status == ST_ISDIR || status == ST_PERM);
}

static void rename_moves_and_replaces(void)
{
	const struct fh *one = make_dir("one", 0755), *two = make_dir("two", 0755);
	struct v3_wcc wcc[2];
	struct v3_data data;

	make_file("one/x", bytes_of("old"), 0644);
	make_file("two/y", TEXT, 0644);
	assert_ok(v3_rename(client, two, "y", one, "x", wcc));
	assert_attr_matches(&wcc[0].after, "two");
	assert_attr_matches(&wcc[1].after, "one");
	assert_false(local_exists("two/y"));
	assert_ok(v3_read(client, handle("one/x"), 0, 100, &data));
	assert_bytes_equal(data.bytes, TEXT);
	assert_ok(v3_rename(client, one, "x", one, "x", NULL));

	assert_int_equal(v3_rename(client, two, "y", one, "z", NULL), ST_NOENT);
	assert_int_equal(v3_rename(client, &root, "one", one, "inside", NULL), ST_INVAL);
	assert_int_equal(v3_rename(client, &root, "two", &root, "one", NULL), ST_NOTEMPTY);
	assert_int_equal(v3_rename(client, one, "x", &root, "two", NULL), ST_ISDIR);
	assert_int_equal(v3_rename(client, &root, "two", one, "x", NULL), ST_NOTDIR);
	assert_true(local_holds("one/x", TEXT));
}

static void link_adds_a_name(void)
{
	const struct fh *file = make_file("file", TEXT, 0644), *dir = make_dir("dir", 0755);
	struct v3_object linked;

	become(ALICE);
	must(chown("file", ALICE, ALICE));
	assert_ok(v3_link(client, file, &root, "other", &linked));
	assert_int_equal(linked.attr.nlink, 2);
	assert_attr_matches(&linked.attr, "other");
	assert_attr_matches(&linked.dir.after, ".");
	assert_true(fh_equal(handle("other"), file));
	assert_int_equal(v3_link(client, file, &root, "other", NULL), ST_EXIST);
	assert_int_equal(v3_link(client, file, dir, "denied", NULL), ST_ACCES);
	assert_int_not_equal(v3_link(client, dir, &root, "dir2", NULL), ST_OK);

	become(0);
	must(symlink("file", "link"));
	assert_ok(v3_link(client, handle("link"), &root, "link2", NULL));
	assert_true(S_ISLNK(local_stat("link2").st_mode));
}

static struct text numbered(int number)
{
	return text("%d-%0*d", number, number % 200, 0);
}

static void make_many(void)
{
	for (int i = 0; i < MANY; i++)
		must(mknod(numbered(i).s, S_IFREG | 0644, 0));
}

struct lister {
	bool plus, removing;
	uint32_t count;
	unsigned int take; /* entries of each reply, before asking again from there */
	bool seen[MANY];
};

static void note_entry(struct lister *lister, const struct v3_entry *entry)
{
	long number = strtol(entry->name, NULL, 10);

	if (entry->name[0] == '.')
		return;
	assert_string_equal(entry->name, numbered((int)number).s);
	expect(!lister->seen[number], "%ld was listed twice", number);
	lister->seen[number] = true;
	assert_int_equal(entry->fileid, local_stat(entry->name).st_ino);
	if (lister->plus)
		assert_attr_matches(&entry->attr, entry->name);
	if (lister->plus && number % 50 == 0)
		assert_true(fh_equal(&entry->fh, handle(entry->name)));
	if (lister->removing)
		assert_ok(v3_remove(client, &root, entry->name, NULL));
}

static void list_all(struct lister *lister)
{
	struct call *call = call_new(client);
	struct v3_listing listing = { 0 };
	struct v3_entry entry;

	for (int replies = 0; !listing.eof; replies++) {
		expect(replies <= MANY, "the listing does not end");
		call_run(v3_put_readdir(call, &root, lister->plus, &listing, lister->count));
		assert_true(get_left(call) <= lister->count + sizeof(uint32_t));
		assert_ok(v3_get_readdir(call, &listing));
		for (unsigned int i = 0; i < (lister->take ?: MANY + 3); i++) {
			if (!v3_get_entry(call, &listing, &entry))
				break;
			note_entry(lister, &entry);
		}
	}
	for (int i = 0; i < MANY; i++)
		expect(lister->seen[i], "%d was not listed", i);
}

static void readdir_lists_each_name_once(void)
{
	make_many();
	for (int plus = 0; plus < 2; plus++) {
		list_all(&(struct lister){ .plus = plus, .count = 2048 });
		list_all(&(struct lister){ .plus = plus, .count = 1 * MiB });
		list_all(&(struct lister){ .plus = plus, .count = 8192, .take = 11 });
	}
}

static void readdir_survives_removal(void)
{
	export_to("*(rw,async,no_root_squash)");
	make_many();
	list_all(&(struct lister){ .count = 4096, .removing = true });
}

static void readdir_errors(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct call *call = call_scratch(client);
	struct v3_listing listing = { 0 };

	for (int plus = 0; plus < 2; plus++) {
		call_send(v3_put_readdir(call, file, plus, &listing, 8192));
		assert_int_equal(v3_get_readdir(call, &listing), ST_NOTDIR);
		call_send(v3_put_readdir(call, &root, plus, &listing, 20));
		assert_int_equal(v3_get_readdir(call, &listing), ST_TOOSMALL);
	}
}

static const struct wire_test tests[] = {
	WIRE_TEST(lookup_finds_what_is_there),
	WIRE_TEST(names_are_bytes_up_to_255),
	WIRE_TEST(a_name_is_one_component),
	WIRE_TEST(dots_cannot_be_made_or_unmade),
	WIRE_TEST(create_guarded_and_unchecked),
	WIRE_TEST(create_follows_no_symlink),
	WIRE_TEST(create_exclusive_knows_its_verifier),
	WIRE_TEST(mkdir_and_rmdir),
	WIRE_TEST(mknod_makes_special_files, .many_users = true, .real_root = true),
	WIRE_TEST(remove_takes_only_the_name),
	WIRE_TEST(rename_moves_and_replaces),
	WIRE_TEST(link_adds_a_name, .many_users = true),
	WIRE_TEST(readdir_lists_each_name_once),
	WIRE_TEST(readdir_survives_removal),
	WIRE_TEST(readdir_errors),
};

WIRE_MAIN(tests)
