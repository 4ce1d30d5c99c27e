/*
 * Clients keep handles across upgrades: these bytes must never change. The hashes in them were
 * computed with Python's hashlib and OpenSSL's SipHash. Also, what is remembered stays bounded.
 *
 * Run: cell check host asan
 */
#include <sodium.h>

#include "nfs/fs/handle/hints.h"
#include "tests/client/test.h"

#define EXPORT_ID UINT64_C(0x978c3403fe368f42)

static void assert_handle_is(const struct fs_handle_fields *fields, const char *expected)
{
	char hex[2 * FS_HANDLE_MAX + 1];
	struct fs_handle_fields parsed;
	struct fs_handle handle;

	fs_handle_make(&handle, fields);
	assert_string_equal(sodium_bin2hex(hex, sizeof(hex), handle.bytes, handle.len), expected);
	assert_int_equal(fs_handle_check(fs_handle_bytes(&handle)), 0);
	parsed = fs_handle_parse(fs_handle_bytes(&handle));
	assert_int_equal(parsed.form, fields->form);
	assert_int_equal(parsed.kind, fields->kind);
	assert_int_equal(parsed.identity_type, fields->identity_type);
	assert_int_equal(parsed.export_id, fields->export_id);
	assert_int_equal(parsed.fs_id, fields->fs_id);
	assert_int_equal(parsed.ino, fields->ino);
	assert_true(slice_equal(parsed.identity, fields->identity));
}

static void export_ids_are_known(void **state)
{
	assert_int_equal(fs_export_id_for("/srv/nfs", slice_make("", 0)), EXPORT_ID);
	assert_int_equal(fs_export_id_for("/srv/nfs", slice_make("\0\0\0\7", 4)),
			 UINT64_C(0x363b02cc0be3d222));
}

static void handles_are_known(void **state)
{
	struct fs_handle_fields file = {
		.form = FS_FORM_FIRST,
		.kind = FS_HANDLE_FILE,
		.export_id = EXPORT_ID,
		.fs_id = 0x11223344,
		.ino = 0x55667788,
		.identity_type = 1,
		.identity = slice_make("\x88\x77\x66\x55\xef\xbe\xad\xde", 8),
	};
	struct fs_handle_fields pseudo = {
		.form = FS_FORM_FIRST,
		.kind = FS_HANDLE_PSEUDO,
		.export_id = EXPORT_ID,
		.identity = slice_make("", 0),
	};

	assert_handle_is(&file, "01010001978c3403fe368f421122334455667788"
				"88776655efbeadde6ba7aa8bed18e3ef");
	file.form = FS_FORM_USUAL;
	assert_handle_is(&file, "02010001978c3403fe368f421122334455667788"
				"88776655efbeaddef84c1e73fc8dc57d");
	file.form = FS_FORM_SHORT;
	file.identity_type = FS_IDENTITY_SHORT;
	file.identity = slice_make("\xc0\xff\xee\x00", 4);
	assert_handle_is(&file, "0301ff03978c3403fe368f421122334455667788c0ffee00aa586e52be3540e9");
	assert_handle_is(&pseudo, "01020000978c3403fe368f4200000000000000001d44db88bd9eebc7");
}

static bool has_hint(uint64_t ino)
{
	struct fs_name name;
	struct hint hint;

	return hint_of_inode(1, (struct fs_inode_id){ 1, ino }, &hint, &name);
}

static void hints_are_bounded_and_keep_what_is_used(void **state)
{
	const uint64_t most = HINTS_MAX_BYTES / NAME_MAX;
	struct text name = text("%0*d", NAME_MAX, 0);
	struct hint hint = { .id = { 1, 0 }, .name = name.s };
	uint64_t kept = 0;

	for (; hint.id.ino < 2 * most; hint.id.ino++) {
		hint_note(1, &hint, HINT_NEEDED);
		assert_true(has_hint(0));
	}
	hint_note(1, &hint, HINT_SPECULATIVE);
	assert_false(has_hint(hint.id.ino));
	for (uint64_t ino = 0; ino < hint.id.ino; ino++)
		kept += has_hint(ino);
	assert_in_range(kept, most / 2, most);
}

static void the_oldest_removal_is_forgotten(void **state)
{
	struct fs_handle handle = { .len = sizeof(uint32_t) };

	for (uint32_t i = 0; i <= GONE_MAX_HANDLES; i++) {
		memcpy(handle.bytes, &i, sizeof(i));
		hints_note_gone(&handle, INT64_MAX);
	}
	for (uint32_t i = 0; i <= GONE_MAX_HANDLES; i++)
		assert_int_equal(hints_is_gone(slice_make(&i, sizeof(i))), i > 0);
	hints_note_gone(&handle, clock_ms());
	assert_false(hints_is_gone(fs_handle_bytes(&handle)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(export_ids_are_known),
		cmocka_unit_test(handles_are_known),
		cmocka_unit_test(hints_are_bounded_and_keep_what_is_used),
		cmocka_unit_test(the_oldest_removal_is_forgotten),
	};
	uint8_t key[FS_HANDLE_KEY_SIZE];

	for (size_t i = 0; i < sizeof(key); i++)
		key[i] = (uint8_t)i;
	expect(sodium_init() >= 0, "cannot start libsodium");
	fs_handle_set_key(key);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
