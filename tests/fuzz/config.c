/*
 * What an administrator writes. An input's first line says what the rest is:
 *
 *   exports  nfs.conf  rnfsd.conf   that file
 *   anything else                   a request for the control socket, with a line for each word;
 *                                   the first line is a script that gives clients some state
 */
#include <jansson.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/control/protocol.h"
#include "daemon/service/service.h"
#include "tests/fuzz/script.h"

#define INPUT "/tmp/input"

/* What clients ask of any table. */
static const char browse[] =
	"mount3.export ! mount3.mnt \"/srv/rw/dir ! conn=6 v0 .putrootfh .lookup \"srv "
	".readdir 0L 0L 4096 8192 1 0x1000900 .secinfo \"rw .lookup \"away .getattr 1 0x1000000 !";

/* NULL without ASan. */
void lsan_disable(void) __asm__("__lsan_disable") __attribute__((weak));
void lsan_enable(void) __asm__("__lsan_enable") __attribute__((weak));

static struct exports_table *first_table;

static unsigned int errors;
static bool bad_syntax;

static void check_message(void *unused, int level, const char *message)
{
	expect(message[0], "an empty message");
	errors += level <= LOG_ERR;
	bad_syntax |= strstr(message, "syntax error") != NULL;
}

static const struct reporter reporter = { check_message, NULL };

static void check_verdict(bool good)
{
	expect(good || errors, "a file was refused without a reason");
	expect(good || !fuzz_strict, "a seed was refused");
}

static void restore_exports(void)
{
	struct exports_table *table = service_exports();

	if (table != first_table)
		service_publish(exports_hold(first_table), &reporter);
	exports_free(table);
}

/* The stock tool, and so ours, prints "subtree_check" only by leaving out its opposite. */
static struct buffer printed(const struct exports_table *table)
{
	static const char omitted[] = "no_subtree_check,";
	struct buffer text = { 0 };
	FILE *out = open_memstream((char **)&text.data, &text.len);

	exports_print(table, out);
	fclose(out);
	for (char *at; (at = strstr((char *)text.data, omitted)); text.len -= strlen(omitted))
		memmove(at, at + strlen(omitted), strlen(at + strlen(omitted)) + 1);
	return text;
}

/* What `exportfs -s` prints must load as the same table. */
static void check_round_trip(const struct exports_table *table)
{
	struct buffer first = printed(table), second;
	struct exports_table *again;

	local_write(INPUT, slice_make(first.data, first.len), 0644);
	again = exports_load(INPUT, NULL, false, &reporter);
	expect(again, "this table does not load:\n%s", first.data);
	second = printed(again);
	expect(strcmp((char *)first.data, (char *)second.data) == 0, "this table:\n%sloads as:\n%s",
	       first.data, second.data);
	exports_free(again);
	free(first.data);
	free(second.data);
}

static void load_exports(void)
{
	struct exports_table *table = exports_load(INPUT, NULL, false, &reporter);

	check_verdict(table && !table->refused);
	if (!table)
		return;
	exports_free(exports_load(INPUT, NULL, true, &reporter));
	check_round_trip(table);
	if (!table->count) {
		exports_free(table);
	} else if (service_publish(table, &reporter)) {
		script_run(slice_from_string(browse), NULL);
		link_close_all();
	}
}

static void load_settings(struct command_line line)
{
	static struct settings settings;

	check_verdict(settings_load(&settings, &line, &reporter));
}

/* libconfig 1.5 leaks a string that is a syntax error, so only other files are watched for leaks.
 */
static void load_rnfsd_conf(void)
{
	struct command_line line = { .config = INPUT };

	if (lsan_disable)
		lsan_disable();
	load_settings(line);
	if (lsan_enable)
		lsan_enable();
	if (!bad_syntax)
		load_settings(line);
}

static void ask(struct slice request)
{
	int fd = must(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	struct sockaddr_un address;
	struct buffer reply = { 0 };
	json_t *json;

	control_address(STAGE_CONTROL, &address);
	must(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	must(send(fd, request.data, request.len, 0));
	shutdown(fd, SHUT_WR);
	for (ssize_t got;
	     (got = must(TEMP_FAILURE_RETRY(read(fd, buffer_reserve(&reply, KiB), KiB))));)
		reply.len += got;
	close(fd);

	json = json_loadb((char *)reply.data, reply.len, 0, NULL);
	expect(json_is_boolean(json_object_get(json, "ok")), "the answer is not the protocol's");
	expect(!fuzz_strict || json_is_true(json_object_get(json, "ok")), "a seed was refused");
	json_decref(json);
	free(reply.data);
}

/* A good one of these lasts as long as it is asked to, or slows the calls of later inputs. */
static bool takes_its_time(const char *name)
{
	return strcmp(name, "top") == 0 || strcmp(name, "trace") == 0 ||
	       strcmp(name, "audit") == 0 || strcmp(name, "limit") == 0;
}

static void command(struct slice script, struct slice lines)
{
	struct buffer request = { 0 };
	char *words;

	buffer_append(&request, lines.data, lines.len);
	buffer_append(&request, "\0", 2);
	words = (char *)request.data;
	for (size_t i = 0; i < lines.len; i++)
		words[i] = words[i] == '\n' ? '\0' : words[i];

	if (!takes_its_time(words) || (fuzz_strict && lines.len)) {
		script_run(script, NULL);
		ask(slice_make(words, lines.len));
		restore_exports();
		stage_reset();
	}
	free(words);
}

void config_run(struct slice input)
{
	struct slice kind = script_split(&input, '\n');

	if (!first_table)
		first_table = service_exports();
	errors = 0;
	bad_syntax = false;
	local_write(INPUT, input, 0644);
	if (script_is(kind, "exports")) {
		load_exports();
		restore_exports();
	} else if (script_is(kind, "rnfsd.conf")) {
		load_rnfsd_conf();
	} else if (script_is(kind, "nfs.conf")) {
		must(rename(INPUT, "/etc/nfs.conf"));
		load_settings((struct command_line){ 0 });
		must(unlink("/etc/nfs.conf"));
	} else {
		command(kind, input);
	}
}
