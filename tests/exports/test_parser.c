/*
 * The exports parser and the matching of addresses, against models and on damaged input.
 *
 * Run: cell check host asan
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "tests/exports/load.h"

#include <cmocka.h>

#define PICK(seed, array) (array)[random_below(seed, ARRAY_SIZE(array))]

enum {
	ROUNDS = 1500,
	MANY = 10000,
};

static void append(struct buffer *file, const char *string)
{
	buffer_append(file, string, strlen(string));
}

static struct loaded load_buffer(struct buffer *file)
{
	struct loaded loaded = load_bytes(slice_make(file->data, file->len));

	free(file->data);
	*file = (struct buffer){ 0 };
	return loaded;
}

static const struct export_entry *match(const struct export_config *exp, const char *address)
{
	const struct export_entry *entry;
	union net_addr addr;

	assert_true(addr_parse(address, &addr));
	return exports_match_address(exp, &addr, &entry) == 0 ? entry : NULL;
}

static void a_refused_line_takes_out_its_path_and_no_other(void **state)
{
	static const struct {
		const char *line, *message;
	} cases[] = {
		{ "/x/a 192.0.2.1(ro) \\ \n 192.0.2.2(ro)", ":3: blanks follow the backslash" },
		{ "/x/a 192.0.2.1(ro) \\\n# gone \\\n 192.0.2.2(ro)",
		  ":5: \"192.0.2.2(ro)\" is not" },
		{ "/x/a \\\n\\\n 192.0.2.1(r0)", ":5: unknown option" },
		{ "/x/a \"192.0.2.1(ro)", "double quote is not closed" },
		{ "/x/a 192.0.2.1(ro)192.0.2.2(ro)", "put a blank after it" },
		{ "/x/a 192.0.2.1(ro),", "put a blank after it" },
		{ "/x/a 192.0.2.1(ro", "close the options" },
		{ "/x/a 192.0.2.1 -ro", "move them" },
		{ "/x/a 192.0.2(ro)", "is not an address" },
		{ "/x/a 192.0.2.011(ro)", "is not an address" },
		{ "/x/a fe80::1%eth0(ro)", "is not an address" },
		{ "/x/a 192.0.2.0/33(ro)", "is not a subnet" },
		{ "/x/a 192.0.2.0/(ro)", "is not a subnet" },
		{ "/x/a ::ffff:192.0.2.0/24(ro)", "is not a subnet" },
		{ "/x/a 2001:db8::/255.0.0.0(ro)", "is not a subnet" },
		{ "/x/a @(ro)", "is not a client" },
		{ "/x/a \xe2\x80\x93ro 192.0.2.1", "not ASCII" },
		{ "/x/a h\\000(ro)", "octal escape" },
		{ "/x/a h(anonuid=)", "not a 32-bit number" },
		{ "/x/a h(anonuid=4294967296)", "not a 32-bit number" },
		{ "/x/a h(fsid=09)", "bad fsid" },
		{ "/x/a h(reexport=yes)", "unknown reexport mode" },
		{ "/x/a h(fsid=-1)", "this fsid is taken by /x/b" },
		{ "/x/a h(sec=)", "unknown security flavor" },
		{ "/x/a h(ro=192.0.2.1)", "unknown option" },
		{ "/x/a h(mp=disk)", "not absolute" },
		{ "/x/a h(xprtsec=ssl)", "unknown xprtsec mode" },
		{ "/x/./b/../a/ h(r0)", "unknown option" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct loaded loaded = load(
			text("/x/a *(rw)\n/x/b *(fsid=4294967295)\n%s\n/x/c *\n", cases[i].line).s);

		expect(strstr(loaded.errors, cases[i].message), "%s: %s", cases[i].line,
		       loaded.errors);
		assert_true(loaded.table->refused);
		assert_int_equal(loaded.table->count, 2);
		assert_null(exports_find(loaded.table, "/x/a"));
		unload(&loaded);
	}
}

static void options_reach_the_fields_that_are_enforced(void **state)
{
	struct loaded loaded =
		load("/x//a/ -anonuid=7,mp=/m h(sec=none,rw,insecure,sec=sys,ro,secure,"
		     "all_squash,anongid=-2,async,nohide,crossmnt,nordirplus,no_acl,"
		     "exclusive,no_auth_nlm,xprtsec=tls:none,fsid=0x01020304)");
	const struct export_config *exp = exports_find(loaded.table, "/x/a");
	const struct export_entry *entry = exp->entries;
	const struct export_flavor *none = &entry->flavors[0], *sys = &entry->flavors[1];

	assert_int_equal(entry->nflavors, 2);
	assert_true(none->flavor == RPC_AUTH_NONE && !none->read_only && !none->secure &&
		    none->root_squash && !none->all_squash);
	assert_true(sys->flavor == RPC_AUTH_SYS && sys->read_only && sys->secure &&
		    sys->all_squash);
	assert_true(entry->anonuid == 7 && entry->anongid == UINT32_MAX - 1);
	assert_true(entry->async && entry->nohide && entry->crossmnt && entry->nordirplus &&
		    entry->no_acl && entry->exclusive && entry->insecure_locks &&
		    entry->mountpoint);
	assert_string_equal(entry->mountpoint_path, "/m");
	assert_int_equal(entry->fsid.len, 4);
	assert_memory_equal(entry->fsid.bytes, "\1\2\3\4", 4);
	unload(&loaded);
}

static void utf16_is_named_as_the_cause(void **state)
{
	static const char file[] = "\xff\xfe/\0x\0 \0*\0";
	struct loaded loaded = load_bytes(slice_make(file, sizeof(file) - 1));

	assert_null(loaded.table);
	assert_non_null(strstr(loaded.errors, "save it as UTF-8"));
	unload(&loaded);
}

/* Writes a valid file: what it says comes from @meaning, and how it is laid out from @style. */
static void write_valid(struct buffer *file, uint64_t meaning, uint64_t style)
{
	static const char *const paths[][3] = {
		{ "/x/a", "/x//a/.", "\"/x/a\"" },
		{ "/x/b\\040c", "\"/x/b c\"", "/x/b\" \"c/" },
		{ "/x/d#(e)", "/x/d\\043(e)", "/x/y/../d#(e)" },
		{ "/x/\\134\\042\\012\\377", "/x/\\134\\042\\012\xff",
		  "\"/x/\\134\\042\\012\xff\"" },
	};
	static const char *const clients[] = { "*",	     "host", "192.0.2.1",     "2001:db8::1",
					       "10.0.0.0/8", "::/1", "*.example.com", "n[0-9]?",
					       "@group" };
	static const char *const options[] = { "ro",	      "rw",
					       "secure",      "insecure",
					       "root_squash", "no_root_squash",
					       "all_squash",  "no_all_squash",
					       "sec=sys",     "sec=none:sys",
					       "sec=krb5p",   "async",
					       "crossmnt",    "nohide",
					       "no_acl",      "anonuid=-2",
					       "anongid=12",  "mp",
					       "mp=/a\\040b", "exclusive" };
	static const char *const blanks[] = { " ", "\t", " \t ", " \\\n", "\\\r\n\t" };
	static const char *const ends[] = { "\n",	    "\r\n", " \n\n",
					    " # note \\\n", "\r",   "\n\xef\xbb\xbf" };

	for (uint64_t lines = 1 + random_below(&meaning, 5); lines--;) {
		size_t path = random_below(&meaning, ARRAY_SIZE(paths));

		append(file, PICK(&style, paths[path]));
		for (uint64_t words = 1 + random_below(&meaning, 4); words--;) {
			bool defaults = words && random_below(&meaning, 4) == 0;

			append(file, PICK(&style, blanks));
			append(file, defaults ? "-" : text("%s(", PICK(&meaning, clients)).s);
			for (uint64_t count = random_below(&meaning, 7); count--;)
				append(file, text("%s,", PICK(&meaning, options)).s);
			append(file, defaults ? "" : ")");
		}
		append(file, PICK(&style, ends));
	}
}

static void expect_same_on_reload(const struct loaded *loaded)
{
	struct loaded again = load(loaded->printed);

	assert_string_equal(again.errors, "");
	assert_string_equal(again.printed, loaded->printed);
	unload(&again);
}

static void layout_never_changes_the_meaning(void **state)
{
	uint64_t seed = random_seed();
	struct buffer file = { 0 };

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t meaning = random_next(&seed);
		struct loaded loaded[2];

		for (size_t i = 0; i < ARRAY_SIZE(loaded); i++) {
			write_valid(&file, meaning, random_next(&seed));
			loaded[i] = load_buffer(&file);
			assert_string_equal(loaded[i].errors, "");
			assert_true(loaded[i].table->count);
		}
		assert_string_equal(loaded[0].printed, loaded[1].printed);
		expect_same_on_reload(&loaded[0]);
		unload(&loaded[0]);
		unload(&loaded[1]);
	}
}

static void damage_is_refused_aloud_or_gives_a_sound_table(void **state)
{
	static const char marks[] = " \t\n\r\\\"#(),=:/-*@0\xff";
	uint64_t seed = random_seed();
	struct buffer file = { 0 };

	for (int round = 0; round < 2 * ROUNDS; round++) {
		uint64_t meaning = random_next(&seed);
		struct loaded loaded;

		write_valid(&file, meaning, random_next(&seed));
		expect(file.data, "nothing was written");
		for (uint64_t hits = 1 + random_below(&seed, 3); hits--;) {
			size_t at = random_below(&seed, file.len);

			file.data[at] = marks[random_below(&seed, strlen(marks))];
		}
		loaded = load_buffer(&file);
		assert_true(!loaded.table->refused || loaded.errors[0]);
		expect_same_on_reload(&loaded);
		unload(&loaded);
	}
}

/* An address in 10.0.0.0/24, or the same low byte in an IPv6 network. */
struct model_client {
	bool ipv6;
	unsigned int low, free_bits; /* 0 for a single host */
};

static struct text model_address(bool ipv6, unsigned int low)
{
	return ipv6 ? text("2001:db8::%x", low) : text("10.0.0.%u", low);
}

/* The line of the first host that is the address, or else of the first subnet that holds it. */
static unsigned int model_match(const struct model_client *clients, size_t count, bool ipv6,
				unsigned int low)
{
	for (int subnets = 0; subnets < 2; subnets++)
		for (size_t i = 0; i < count; i++)
			if (clients[i].ipv6 == ipv6 && (clients[i].free_bits > 0) == subnets &&
			    (clients[i].low ^ low) >> clients[i].free_bits == 0)
				return i + 1;
	return 0;
}

static void addresses_match_as_the_model_says(void **state)
{
	uint64_t seed = random_seed();
	struct buffer file = { 0 };

	for (int round = 0; round < ROUNDS / 10; round++) {
		struct model_client clients[12];
		struct loaded loaded;

		for (struct model_client *c = clients; c < clients + ARRAY_SIZE(clients); c++) {
			c->ipv6 = random_below(&seed, 2);
			c->low = random_below(&seed, 64);
			c->free_bits = random_below(&seed, 6);
			append(&file, text("/x %s", model_address(c->ipv6, c->low).s).s);
			if (c->free_bits)
				append(&file, text("/%u", (c->ipv6 ? 128 : 32) - c->free_bits).s);
			append(&file, "(ro)\n");
		}
		loaded = load_buffer(&file);
		for (unsigned int i = 0; i < 128; i++) {
			const struct export_entry *entry =
				match(loaded.table->exports, model_address(i % 2, i / 2).s);

			assert_int_equal(entry ? entry->line : 0,
					 model_match(clients, ARRAY_SIZE(clients), i % 2, i / 2));
		}
		unload(&loaded);
	}
}

static void unusual_networks_match_what_they_say(void **state)
{
	struct loaded loaded = load("/a 0.0.0.0/0()\n/b ::ffff:192.0.2.0/120()\n"
				    "/c 10.0.0.7/255.255.0.255()\n/d gss/krb5()\n");
	const struct export_config *exp = loaded.table->exports;

	assert_true(match(&exp[0], "203.0.113.9") && !match(&exp[0], "::1"));
	assert_true(match(&exp[1], "192.0.2.9") && !match(&exp[1], "192.0.3.9"));
	assert_true(match(&exp[2], "10.0.9.7") && !match(&exp[2], "10.0.0.8"));
	assert_null(match(&exp[3], "127.0.0.1"));
	unload(&loaded);
}

static void large_tables_load_whole(void **state)
{
	struct buffer file = { 0 };
	struct loaded loaded;

	for (int i = 0; i < MANY; i++)
		append(&file, text("/x/%d *(fsid=%d)\n", i, i).s);
	append(&file, "/y");
	for (int i = 0; i < MANY; i++)
		append(&file, text(" 10.0.%d.%d(anonuid=%d)", i / 256, i % 256, i).s);
	loaded = load_buffer(&file);

	assert_string_equal(loaded.errors, "");
	assert_int_equal(loaded.table->count, MANY + 1);
	assert_int_equal(load_be32(exports_find(loaded.table, "/x/9876")->entries->fsid.bytes),
			 9876);
	assert_int_equal(match(exports_find(loaded.table, "/y"), "10.0.39.15")->anonuid, MANY - 1);
	unload(&loaded);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_refused_line_takes_out_its_path_and_no_other),
		cmocka_unit_test(options_reach_the_fields_that_are_enforced),
		cmocka_unit_test(utf16_is_named_as_the_cause),
		cmocka_unit_test(layout_never_changes_the_meaning),
		cmocka_unit_test(damage_is_refused_aloud_or_gives_a_sound_table),
		cmocka_unit_test(addresses_match_as_the_model_says),
		cmocka_unit_test(unusual_networks_match_what_they_say),
		cmocka_unit_test(large_tables_load_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
