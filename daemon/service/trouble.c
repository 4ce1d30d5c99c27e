/*
 * The loops note the calls that end badly. A thread of this file's own looks for those that do not
 * end, decides when an episode is over, and does all the logging.
 */
#include "daemon/service/trouble.h"

#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/service/live_settings.h"
#include "nfs/common/status.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

#define ROOM_BYTES (64 * MiB) /* A disk with this much free, or with 1/ROOM_PART, has room. */

enum {
	/* In multiples of slow_call_ms. */
	STALLED_AFTER = 5,
	FULL_UNTIL_QUIET_FOR = 5,
	SLOW_UNTIL_QUIET_FOR = 30,

	LONGEST_TICK_MS = 1000,
	ROOM_PART = 100,
};

struct episode {
	struct trouble trouble;
	bool active, logged;
	int64_t seen_ms; /* when it last showed itself */
};

/* An export that has had trouble. It is never freed, so the list can be walked piecemeal. */
struct export_health {
	uint64_t subject;
	struct episode episodes[TROUBLE_KINDS];
	bool awaits_statvfs;
	int64_t had_room_ms;
	struct table_node in_table;
};

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct table troubled;
static _Atomic int64_t slow_ms;

const char *trouble_kind_name(enum trouble_kind kind)
{
	static const char *const names[] = { "stalled", "full", "slow" };

	return names[kind];
}

static struct export_health *health_of(uint64_t subject)
{
	struct export_health *health = container_or_null(table_find(&troubled, TABLE_KEY(subject)),
							 struct export_health, in_table);

	if (health || !(health = calloc(1, sizeof(*health))))
		return health;
	health->subject = subject;
	if (table_add(&troubled, &health->in_table, TABLE_KEY(health->subject)))
		return health;
	free(health);
	return NULL;
}

static struct export_health *health_after(const struct export_health *health)
{
	struct table_node *node;

	mutex_lock(&mutex);
	node = health ? table_next(&health->in_table) : table_oldest(&troubled);
	mutex_unlock(&mutex);
	return container_or_null(node, struct export_health, in_table);
}

/* The calls that a stall has held up are no news when they end. */
static bool is_explained(const struct export_health *health, enum trouble_kind kind,
			 int64_t arrived_ms)
{
	const struct episode *stall = &health->episodes[TROUBLE_STALLED];

	return kind == TROUBLE_SLOW && (stall->active || arrived_ms <= stall->seen_ms);
}

static void note(enum trouble_kind kind, const struct call_info *call)
{
	int64_t now = clock_ms();
	struct export_health *health;

	mutex_lock(&mutex);
	health = health_of(call->subject);
	if (health && !is_explained(health, kind, now - call->total_ns / NS_PER_MS)) {
		struct episode *episode = &health->episodes[kind];

		if (!episode->active)
			episode->trouble = (struct trouble){
				.kind = kind,
				.subject = call->subject,
				.since_ms = now - call->waiting_ns / NS_PER_MS,
				.first = *call,
			};
		episode->active = true;
		episode->seen_ms = now;
		episode->trouble.calls++;
	}
	mutex_unlock(&mutex);
}

static void judge_call(struct loop_observer *observer, const struct rpc_req *req, size_t bytes_out)
{
	bool is_slow =
		clock_ms() - (req->arrived_ns + req->timeline.held_ns) / NS_PER_MS >= slow_ms;
	bool is_full = req->status == NFSERR_NOSPC && req->activity.subject && !req->out_of_state;

	if (unlikely(is_slow || is_full)) {
		struct call_info call = call_info_ended(req, bytes_out);

		note(is_full ? TROUBLE_FULL : TROUBLE_SLOW, &call);
	}
}

static void note_if_stuck(const struct call_info *call, void *unused)
{
	if (call->is_blocked && call->waiting_ns >= STALLED_AFTER * slow_ms * NS_PER_MS)
		note(TROUBLE_STALLED, call);
}

static void print_export(const char *path, FILE *out)
{
	fputs(path ? "export " : "the server", out);
	exports_print_word(path ?: "", out);
}

void trouble_print(const struct trouble *trouble, struct export_names *names, FILE *out)
{
	static const char *const states[] = { "is stalled", "is out of space", "is slow" };
	const struct call_info *call = &trouble->first;
	struct call_place place;

	call_place_find(&place, names, call->subject, call->device, call->inode);
	print_export(place.export, out);
	fprintf(out, " %s: %s from %s", states[trouble->kind],
		call_operation_word(call->program, call->operation).text,
		addr_host(&call->client).text);
	if (call->user != RPC_NO_USER)
		fprintf(out, ", uid %" PRId64 ",", call->user);
	if (place.inode) {
		fputs(" on ", out);
		call_place_print(&place, out);
	}
	if (trouble->kind == TROUBLE_STALLED) {
		fprintf(out, " has waited %" PRId64 " s for its file system",
			(clock_ms() - trouble->since_ms) / 1000);
	} else if (trouble->kind == TROUBLE_FULL) {
		fputs(" found no space left on its disk", out);
	} else {
		fputs(" took ", out);
		call_times_print(call, out);
	}
}

static void print_recovery(const struct episode *episode, struct export_names *names, FILE *out)
{
	const struct trouble *trouble = &episode->trouble;

	print_export(export_name(names, trouble->subject), out);
	if (trouble->kind == TROUBLE_STALLED)
		fprintf(out, " answers again, after %" PRId64 " s",
			(episode->seen_ms - trouble->since_ms) / 1000);
	else if (trouble->kind == TROUBLE_FULL)
		fprintf(out, " has space again; calls that failed: %" PRIu64, trouble->calls);
	else
		fprintf(out, " is no longer slow; calls that took over %" PRId64 " ms: %" PRIu64,
			slow_ms, trouble->calls);
}

static void log_episode(const struct episode *episode, bool has_ended, struct export_names *names)
{
	bool is_grave = !has_ended && episode->trouble.kind != TROUBLE_SLOW;
	char line[PATH_MAX] = "";
	FILE *out = fmemopen(line, sizeof(line) - 1, "w");

	if (!out)
		return;
	if (has_ended)
		print_recovery(episode, names, out);
	else
		trouble_print(&episode->trouble, names, out);
	fclose(out);
	log_at(is_grave ? LOG_WARNING : LOG_NOTICE, "%s", line);
}

/* An export that has gone counts as having room. */
static bool has_room(const char *path)
{
	struct statvfs disk;

	if (!path || statvfs(path, &disk))
		return true;
	return (disk.f_files == 0 || disk.f_favail > 0) &&
	       (disk.f_bavail * disk.f_frsize >= ROOM_BYTES ||
		disk.f_bavail * ROOM_PART >= disk.f_blocks);
}

/* It has a thread of its own, since the disk may hang. */
static void *look_for_room(void *arg)
{
	struct export_names names = { 0 };
	struct export_health *health = arg;
	int64_t began = clock_ms();
	bool found = has_room(export_name(&names, health->subject));

	export_names_free(&names);
	mutex_lock(&mutex);
	health->had_room_ms = found ? began : 0;
	health->awaits_statvfs = false;
	mutex_unlock(&mutex);
	return NULL;
}

/* Under the mutex. The latest search for stuck calls began at @searched_ms. */
static bool is_over(struct export_health *health, enum trouble_kind kind, int64_t searched_ms)
{
	int64_t seen_ms = health->episodes[kind].seen_ms, quiet_ms = searched_ms - seen_ms;

	if (kind == TROUBLE_STALLED)
		return quiet_ms > 0;
	if (kind == TROUBLE_SLOW)
		return quiet_ms >= SLOW_UNTIL_QUIET_FOR * slow_ms;
	if (health->had_room_ms > seen_ms)
		return true;
	if (quiet_ms >= FULL_UNTIL_QUIET_FOR * slow_ms && !health->awaits_statvfs)
		health->awaits_statvfs = thread_spawn(look_for_room, health) == 0;
	return false;
}

static void review(struct export_health *health, enum trouble_kind kind, int64_t searched_ms,
		   struct export_names *names)
{
	struct episode *episode = &health->episodes[kind], before;
	bool has_ended;

	mutex_lock(&mutex);
	has_ended = episode->logged && is_over(health, kind, searched_ms);
	if (has_ended)
		episode->seen_ms = searched_ms;
	before = *episode;
	episode->logged = episode->active = episode->active && !has_ended;
	mutex_unlock(&mutex);
	if (has_ended || (before.active && !before.logged))
		log_episode(&before, has_ended, names);
}

static void *watch(void *unused)
{
	for (;;) {
		struct export_names names = { 0 };
		int64_t searched_ms;

		usleep(MIN(slow_ms, LONGEST_TICK_MS) * 1000);
		searched_ms = clock_ms();
		rpc_calls_each(STALLED_AFTER * slow_ms * NS_PER_MS, note_if_stuck, NULL);
		for (struct export_health *health = NULL; (health = health_after(health));) {
			for (enum trouble_kind kind = 0; kind < TROUBLE_KINDS; kind++)
				review(health, kind, searched_ms, &names);
		}
		export_names_free(&names);
	}
	return NULL;
}

static void apply_setting(const struct settings *fresh)
{
	slow_ms = fresh->slow_call_ms;
}

int trouble_start(unsigned int slow_call_ms)
{
	static struct reload_hook hook = { .settings = "slow_call_ms", .commit = apply_setting };

	service_on_reload(&hook);
	slow_ms = slow_call_ms;
	return rpc_observe_calls(judge_call) ?: thread_spawn(watch, NULL);
}

void troubles_each(void (*visit)(const struct trouble *trouble, void *arg), void *arg)
{
	for (enum trouble_kind kind = 0; kind < TROUBLE_KINDS; kind++) {
		for (struct export_health *health = NULL; (health = health_after(health));) {
			struct episode episode;

			mutex_lock(&mutex);
			episode = health->episodes[kind];
			mutex_unlock(&mutex);
			if (episode.active)
				visit(&episode.trouble, arg);
		}
	}
}
