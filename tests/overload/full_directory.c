/*
 * Listing a directory of a million entries, and one of a tenth as many.
 *
 * Run: cell full host plain
 */
#include <stdio.h>

#include "tests/overload/overload.h"

enum {
	ENTRIES = 1000000,
	REPLY_SIZE = 128 * KiB,
	LINKS = 100, /* to each file, which is quicker to make than as many files */
};

struct tally {
	bool *seen;
	size_t count;
};

static void fill(size_t from, size_t to)
{
	for (size_t i = from; i < to; i++) {
		struct text name = text("entry-%zu", i);

		must(i % LINKS ? link(text("entry-%zu", i - i % LINKS).s, name.s)
			       : mknod(name.s, S_IFREG | 0644, 0));
	}
}

static void count(struct tally *tally, const char *name)
{
	size_t index;

	if (name[0] == '.')
		return;
	index = strtoul(name + strlen("entry-"), NULL, 10);
	expect(index < ENTRIES && !tally->seen[index], "%s is wrong or repeated", name);
	tally->seen[index] = true;
	tally->count++;
}

static void list3(struct tally *tally, bool plus)
{
	struct call *call = call_scratch(client);
	struct v3_entry entry;

	for (struct v3_listing listing = { 0 }; !listing.eof;) {
		call_send(v3_put_readdir(call, &root, plus, &listing, REPLY_SIZE));
		assert_ok(v3_get_readdir(call, &listing));
		while (v3_get_entry(call, &listing, &entry))
			count(tally, entry.name);
	}
}

static void list_names(struct tally *tally)
{
	list3(tally, false);
}

static void list_plus(struct tally *tally)
{
	list3(tally, true);
}

static void list4(struct tally *tally, uint32_t minor)
{
	const uint64_t attrs = ATTR(TYPE) | ATTR(SIZE) | ATTR(FILEID) | ATTR(MODE) | ATTR(OWNER);
	struct session *session = log_in(minor);
	char name[ENTRY_NAME_MAX + 1];
	uint64_t cookie = 0;

	for (bool eof = false; !eof;) {
		struct call *call = v4_begin(session, &root);

		v4_put_readdir(call, cookie, REPLY_SIZE, attrs);
		assert_ok(v4_run(call, OP_READDIR));
		get_u64(call);
		while (get_bool(call)) {
			cookie = get_u64(call);
			get_string(call, name, sizeof(name));
			get_fixed(call, get_attrs_begin(call, attrs));
			count(tally, name);
		}
		eof = get_bool(call);
	}
}

static void list_4_0(struct tally *tally)
{
	list4(tally, 0);
}

static void list_4_1(struct tally *tally)
{
	list4(tally, 1);
}

static void list_each_way(size_t entries)
{
	static const struct {
		const char *name;
		void (*list)(struct tally *tally);
	} ways[] = {
		{ "READDIR", list_names },
		{ "READDIRPLUS", list_plus },
		{ "NFSv4.0", list_4_0 },
		{ "NFSv4.1", list_4_1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct tally tally = { .seen = test_memory(ENTRIES) };
		double start = daemon_seconds();

		ways[i].list(&tally);
		assert_int_equal(tally.count, entries);
		print_message("# %-11s of %7zu: %.2f processor seconds, peak %zu KiB\n",
			      ways[i].name, entries, daemon_seconds() - start,
			      daemon_peak_memory() / KiB);
	}
}

static void a_listing_takes_no_memory_for_its_length(void)
{
	size_t peak;

	fill(0, ENTRIES / 10);
	list_each_way(ENTRIES / 10);
	peak = daemon_peak_memory();
	fill(ENTRIES / 10, ENTRIES);
	list_each_way(ENTRIES);
	assert_in_range(daemon_peak_memory(), 0, peak + 4 * MiB);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_listing_takes_no_memory_for_its_length),
};

WIRE_MAIN(tests)
