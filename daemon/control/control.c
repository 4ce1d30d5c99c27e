#include "daemon/control/control.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <poll.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/service/listeners.h"
#include "daemon/service/service.h"
#include "rpc/sched/thread.h"
#include "rpc/util/inherit.h"
#include "rpc/util/log.h"

enum {
	MAX_COMMANDS = 64, /* at once; further callers wait */
	PEER_TIMEOUT_S = 30,
	RETRY_US = 100000,
	POLL_US = 200,
};

#define TABLE_ROW(name, handler, fewest, most, ...) { name, handler, fewest, most },

static const struct {
	const char *name;
	command_handler *handler;
	int fewest, most;
} commands[] = { CONTROL_COMMANDS(TABLE_ROW) };

static struct sockaddr_un address;
static int listener = -1;
static sem_t slots;
static atomic_bool handed_over;

json_t *json_text(const char *text)
{
	json_t *string = json_string(text);
	char *escaped = string ? NULL : malloc(4 * strlen(text) + 1), *end = escaped;

	if (!escaped)
		return string;
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		end += *c > 0x7f ? sprintf(end, "\\%03o", *c) : sprintf(end, "%c", *c);
	string = json_string(escaped);
	free(escaped);
	return string;
}

json_t *json_u64(uint64_t value)
{
	return value <= INT64_MAX ? json_integer((json_int_t)value)
				  : json_sprintf("%" PRIu64, value);
}

static void tell_caller(void *messages, int level, const char *message)
{
	json_array_append_new(messages, json_pack("{ss so}", "level", log_level_name(level), "text",
						  json_text(message)));
}

static void tell_both(void *messages, int level, const char *message)
{
	log_at(level, "%s", message);
	tell_caller(messages, level, message);
}

static bool run(struct command *command)
{
	if (command->argc == 0)
		return report(&command->to_caller, LOG_ERR,
			      "the command is malformed, or longer than %d bytes or %d words",
			      CONTROL_MAX_REQUEST, CONTROL_MAX_WORDS);
	if (service_command_line.offline && !control_works_offline(command->argv[0]))
		return report(&command->to_caller, LOG_ERR, "this command needs a running server");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(commands[i].name, command->argv[0]) == 0 &&
		    command->argc > commands[i].fewest && command->argc - 1 <= commands[i].most)
			return commands[i].handler(command);
	return report(&command->to_caller, LOG_ERR,
		      "rnfsd " RNFSD_VERSION
		      " has no such command; use the rnfsctl that came with it");
}

struct request {
	char bytes[CONTROL_MAX_REQUEST + 1];
	char *words[CONTROL_MAX_WORDS + 1];
};

/* Returns the number of words; 0 unless the whole of a well-formed request arrived. */
static int receive(FILE *peer, struct request *request)
{
	size_t len = fread(request->bytes, 1, sizeof(request->bytes), peer);
	int count = 0;

	if (!feof(peer) || len == 0 || request->bytes[len - 1] != '\0')
		return 0;
	for (char *word = request->bytes; word < request->bytes + len; word += strlen(word) + 1) {
		if (count == CONTROL_MAX_WORDS)
			return 0;
		request->words[count++] = word;
	}
	request->words[count] = NULL;
	return count;
}

static json_t *answer(int peer, int argc, char **argv)
{
	json_t *messages = json_array(), *reply;
	char *text = NULL;
	size_t len = 0;
	struct command command = {
		.argc = argc,
		.argv = argv,
		.to_caller = { tell_caller, messages },
		.to_both = { tell_both, messages },
		.result = json_object(),
		.text = open_memstream(&text, &len),
		.peer = peer,
	};
	bool good = command.text && run(&command);

	if (command.text)
		fclose(command.text);
	reply = json_pack("{sb so so}", "ok", good, "messages", messages, "result", command.result);
	if (text && len)
		json_object_set_new(reply, "text", json_text(text));
	free(text);
	return reply;
}

static void *serve(void *arg)
{
	struct request *request = malloc(sizeof(*request));
	FILE *peer = arg;
	json_t *reply =
		request ? answer(fileno(peer), receive(peer, request), request->words) : NULL;
	char *bytes = json_dumps(reply, JSON_COMPACT);

	if (bytes)
		dprintf(fileno(peer), "%s\n", bytes);
	free(bytes);
	json_decref(reply);
	free(request);
	fclose(peer);
	sem_post(&slots);
	return NULL;
}

void control_answer_offline(void)
{
	sem_init(&slots, 0, 0);
	serve(stdin);
}

static bool accept_one(void)
{
	const struct timeval timeout = { .tv_sec = PEER_TIMEOUT_S };
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	FILE *peer;

	if (fd < 0)
		return false;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	peer = fdopen(fd, "r");
	if (peer && thread_spawn(serve, peer) == 0)
		return true;
	if (peer)
		fclose(peer);
	else
		close(fd);
	return false;
}

/* A successor shares the socket, so this thread must not be inside accept() once that listens. */
static void *accept_commands(void *unused)
{
	for (;;) {
		poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, -1);
		if (handed_over)
			return NULL;
		if (sem_wait(&slots) == 0 && !accept_one()) {
			sem_post(&slots);
			usleep(RETRY_US); /* out of descriptors or threads */
		}
	}
}

/* Returns a lock, which tells the socket of a live daemon from one that was left behind. */
static int claim(const char *path)
{
	char name[PATH_MAX];
	struct stat st;
	int lock;

	snprintf(name, sizeof(name), "%s", path);
	mkdir(dirname(name), 0755);
	snprintf(name, sizeof(name), "%s.lock", path);
	lock = open(name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (lock < 0)
		return -errno;
	if (flock(lock, LOCK_EX | LOCK_NB)) {
		close(lock);
		return -EADDRINUSE;
	}
	if (lstat(path, &st) == 0 && S_ISSOCK(st.st_mode))
		unlink(path);
	return lock;
}

static int listen_anew(const char *path)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), err;

	if (fd < 0)
		return -errno;
	/* Nobody can connect before listen(), by when the mode is right. */
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && chmod(path, 0600) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;
	err = -errno;
	close(fd);
	return err;
}

/* A predecessor's socket is of no use once its path has been removed. */
static int open_socket(const char *path)
{
	char lock_name[PATH_MAX];
	int fd, lock;

	if (!control_address(path, &address))
		return -ENAMETOOLONG;
	snprintf(lock_name, sizeof(lock_name), "%s.lock", path);
	lock = access(lock_name, F_OK) == 0 ? inherit_take(lock_name) : -1;
	fd = lock >= 0 && access(path, F_OK) == 0 ? inherit_take(path) : -1;
	if (lock < 0)
		lock = claim(path);
	if (fd < 0)
		fd = lock < 0 ? lock : listen_anew(path);
	if (fd < 0)
		return fd;
	listener = fd;
	return inherit_leave(lock_name, lock) && inherit_leave(path, fd) ? 0 : -ENOMEM;
}

void control_start(const char *path)
{
	int err;

	sem_init(&slots, 0, MAX_COMMANDS);
	err = open_socket(path) ?: thread_spawn(accept_commands, NULL);
	if (err)
		log_warn("rnfsctl will not reach this server: %s: %s; name another path with "
			 "control_socket in rnfsd.conf, or $RNFSD_SOCKET",
			 path, listen_strerror(err));
}

void control_stop(void)
{
	if (listener >= 0)
		unlink(address.sun_path);
}

void control_hand_over(void)
{
	handed_over = true;
}

void control_await_commands(int64_t timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;
	int unused;

	while (sem_getvalue(&slots, &unused) == 0 && unused < MAX_COMMANDS && clock_ms() < deadline)
		usleep(POLL_US);
}
