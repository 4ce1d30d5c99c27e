/*
 * `rnfsctl pause` and `rnfsctl resume`. One runs at a time. Only choosing the exports counts as a
 * change to the service, so a disk that hangs holds up no reload.
 */
#include "nfs/pause.h"

#include "daemon/control/control.h"
#include "daemon/service/service.h"
#include "nfs/exports/probe.h"
#include "rpc/util/log.h"

static atomic_flag busy = ATOMIC_FLAG_INIT;

/* If this succeeds, the caller clears @busy. */
static bool begin(struct command *command, const char *given, struct path_probe *probe)
{
	if (given[0] != '/' || strlen(given) >= PATH_MAX)
		return report(&command->to_caller, LOG_ERR, "%s: give the whole path", given);
	path_probe(given, probe);
	return !atomic_flag_test_and_set(&busy) ||
	       report(&command->to_caller, LOG_ERR, "another pause or resume is still running");
}

static void list_export(void *exports, const char *path)
{
	json_array_append_new(exports, json_text(path));
}

bool command_pause(struct command *command)
{
	struct path_probe probe;
	struct fs_pause *pause;
	json_t *exports, *path;
	size_t i;
	bool good;

	if (!begin(command, command->argv[1], &probe))
		return false;
	exports = json_array();
	service_begin_change();
	pause = nfs_pause_begin(probe.real, list_export, exports, &command->to_caller);
	service_end_change();
	good = pause && nfs_pause_close(pause, &command->to_both);
	atomic_flag_clear(&busy);

	if (good)
		log_info("paused %s; its clients wait", probe.real);
	else
		json_array_clear(exports);
	json_array_foreach(exports, i, path)
		fprintf(command->text, "paused %s\n", json_string_value(path));
	json_object_set_new(command->result, "paused", exports);
	return good;
}

struct search {
	const char *path;
	struct fs_pause *found;
};

static void match_path(void *context, struct fs_pause *pause)
{
	struct search *search = context;

	if (strcmp(fs_pause_path(pause), search->path) == 0)
		search->found = pause;
}

bool command_resume(struct command *command)
{
	bool force_first = strcmp(command->argv[1], "--force") == 0, good;
	bool force = force_first || strcmp(command->argv[command->argc - 1], "--force") == 0;
	struct path_probe probe;
	struct search search = { .path = probe.real };

	if (command->argc != 2 + force)
		return report(&command->to_caller, LOG_ERR, "usage: rnfsctl resume [--force] PATH");
	if (!begin(command, command->argv[1 + force_first], &probe))
		return false;
	fs_pause_each(match_path, &search);
	if (search.found)
		good = nfs_resume(search.found, force, &command->to_both);
	else
		good = report(&command->to_caller, LOG_ERR,
			      "%s is not paused; 'rnfsctl status' lists what is", probe.real);
	atomic_flag_clear(&busy);

	json_object_set_new(command->result, "resumed", json_boolean(good));
	if (good) {
		log_info("resumed %s", probe.real);
		fprintf(command->text, "resumed %s\n", probe.real);
	}
	return good;
}

static void describe_pause(void *context, struct fs_pause *pause)
{
	struct command *command = context;

	fputs("paused     ", command->text);
	exports_print_word(fs_pause_path(pause), command->text);
	fputc('\n', command->text);
	list_export(json_object_get(command->result, "paused"), fs_pause_path(pause));
}

void describe_pauses(struct command *command)
{
	json_object_set_new(command->result, "paused", json_array());
	fs_pause_each(describe_pause, command);
}
