/*
 * State files: a daemon starts on them in a new process, and then takes calls in its grace period.
 *
 *   identity  nsm  nlm  client4   begin the body of such a file, which gets its name and checksum
 *   bare      misnamed            the next file goes without one of those
 *   later                         the next file is of a later format
 *   start                         start the daemon; if it refuses, the script ends
 */
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nfs/base/statedir.h"
#include "nfs/fs/handle/handle.h"
#include "rpc/util/xdr.h"
#include "tests/fuzz/script.h"

#define MAGIC "rnfsdsta"

enum {
	HASH_SIZE = 16,
	VERIFIER_SIZE = 8,
};

/* libFuzzer's counters, which a child must hand back. Both are NULL in other builds. */
extern uint8_t counters_start[] __asm__("__start___sancov_cntrs") __attribute__((weak));
extern uint8_t counters_end[] __asm__("__stop___sancov_cntrs") __attribute__((weak));

static uint8_t *shared_counters;

/* These are only ever set in a child. */
static bool bare, misnamed, later, started;
static struct text bad_path; /* of a file that must be refused */
static struct buffer bad_content;

static size_t counters_size(void)
{
	return (uintptr_t)counters_end - (uintptr_t)counters_start;
}

static _Noreturn void end_child(void)
{
	if (!counters_size())
		exit(EXIT_SUCCESS);
	memcpy(shared_counters, counters_start, counters_size());
	_exit(EXIT_SUCCESS);
}

static void write_file(struct script *script, const char *name)
{
	struct text path = text(STAGE_STATE "/%s%s", name, misnamed ? "~" : "");
	struct buffer file = { 0 };
	uint8_t sum[HASH_SIZE];

	if (!bare) {
		buffer_append(&file, MAGIC, strlen(MAGIC));
		script_put_u32(&file, later ? 2 : 1);
	}
	buffer_append(&file, script->out.data, script->out.len);
	crypto_generichash_blake2b(sum, sizeof(sum), file.data, file.len, NULL, 0);
	buffer_append(&file, sum, bare ? 0 : sizeof(sum));
	local_write(path.s, slice_make(file.data, file.len), 0600);

	if (strcmp(path.s, bad_path.s) == 0)
		bad_path.s[0] = '\0';
	if ((bare || later) && !misnamed) {
		bad_path = path;
		bad_content.len = 0;
		buffer_append(&bad_content, file.data, file.len);
	}
	bare = misnamed = later = false;
	free(file.data);
}

static void deliver_identity(struct script *script)
{
	if (script->out.len >= FS_HANDLE_KEY_SIZE)
		fs_handle_set_key(script->out.data);
	write_file(script, "identity");
}

static void deliver_nsm(struct script *script)
{
	write_file(script, "nsm");
}

static void deliver_nlm(struct script *script)
{
	uint64_t hash = fs_stable_hash(slice_from_string("nlm"), script_message(script));

	write_file(script, text("nlm.%016" PRIx64, hash).s);
}

static void deliver_client4(struct script *script)
{
	struct xdr_in in = xdr_in_make(script_message(script));
	char hex[2 * HASH_SIZE + 1];
	uint8_t hash[HASH_SIZE];
	struct slice key;

	xdr_get_fixed(&in, VERIFIER_SIZE);
	key = xdr_get_opaque(&in, STATEDIR_MAX_BODY);
	crypto_generichash_blake2b(hash, sizeof(hash), key.data, key.len, NULL, 0);
	write_file(script, text("client4.%s", sodium_bin2hex(hex, sizeof(hex), hash, HASH_SIZE)).s);
}

static void start(void)
{
	started = stage_start_daemon();
	if (bad_path.s[0])
		expect(!started && local_holds(bad_path.s,
					       slice_make(bad_content.data, bad_content.len)),
		       "%s is unusable, but was accepted or replaced", bad_path.s);
	else
		expect(started || !fuzz_strict, "the daemon has refused good files");
	if (!started)
		end_child();
}

static bool take_word(struct script *script, struct slice word)
{
	static const struct {
		const char *name;
		void (*deliver)(struct script *script);
	} files[] = {
		{ "identity", deliver_identity },
		{ "nsm", deliver_nsm },
		{ "nlm", deliver_nlm },
		{ "client4", deliver_client4 },
	};

	if (started)
		return false;
	script_begin(script, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (script_is(word, files[i].name))
			script_begin(script, files[i].deliver);
	}
	bare |= script_is(word, "bare");
	later |= script_is(word, "later");
	misnamed |= script_is(word, "misnamed");
	if (script_is(word, "start"))
		start();
	return true;
}

void restart_start(void)
{
	stage_make();
	shared_counters = mmap(NULL, counters_size() + 1, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	expect(shared_counters != MAP_FAILED, "cannot map memory");
}

void restart_run(struct slice input)
{
	int status;
	pid_t child;

	local_mkdir(STAGE_STATE, 0700);
	child = must(fork());
	if (child == 0) {
		script_run(input, take_word);
		if (!started)
			start();
		end_child();
	}
	while (waitpid(child, &status, 0) < 0)
		expect(errno == EINTR, "cannot wait for the daemon");
	expect(status == 0, "the daemon ended with wait status %#x", status);
	if (counters_size())
		memcpy(counters_start, shared_counters, counters_size());
	local_remove_tree(STAGE_STATE);
	stage_reset();
}
