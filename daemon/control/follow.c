/* A follower looks at its backlog at intervals, so that no publisher has to wake it. */
#include "daemon/control/follow.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

enum {
	MAX_FOLLOWERS = 16, /* leaves threads for the other commands */
	READ_EVERY_MS = 50,
};

static atomic_uint followers;

/* Takes @part. */
static void send_part(struct command *command, json_t *part)
{
	char *bytes = json_dumps(part, JSON_COMPACT);

	if (bytes)
		dprintf(command->peer, "%s\n", bytes);
	free(bytes);
	json_decref(part);
}

void command_emit(struct command *command, json_t *result, const char *text)
{
	send_part(command,
		  json_pack("{sb so so}", "more", true, "result", result, "text", json_text(text)));
}

static void send_message(struct command *command, json_t *text)
{
	send_part(command, json_pack("{sb s[{ss so}]}", "more", true, "messages", "level", "info",
				     "text", text));
}

static void relay(struct command *command, struct feed_follower *follower)
{
	struct pollfd hang_up = { .fd = command->peer };

	/* A pager may stop reading for as long as it likes. */
	setsockopt(command->peer, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 0 },
		   sizeof(struct timeval));
	while (poll(&hang_up, 1, READ_EVERY_MS) <= 0) {
		uint64_t missed = feed_read(follower);

		if (missed)
			send_message(command, json_sprintf("%" PRIu64 " lines were left out here, "
							   "as they came too fast",
							   missed));
	}
}

bool command_follow(struct command *command, struct feed *feed, struct feed_follower *follower,
		    const char *what)
{
	int err = followers++ < MAX_FOLLOWERS ? feed_follow(feed, follower) : -EBUSY;
	char greeting[PATH_MAX];

	if (!err) {
		snprintf(greeting, sizeof(greeting), "following %s", what);
		send_message(command, json_text(greeting));
		relay(command, follower);
		feed_unfollow(follower);
	}
	followers--;
	if (err == -EBUSY)
		return report(&command->to_caller, LOG_ERR,
			      "%d commands are following the server already; end one of them",
			      MAX_FOLLOWERS);
	return !err || report(&command->to_caller, LOG_ERR, "out of memory");
}
