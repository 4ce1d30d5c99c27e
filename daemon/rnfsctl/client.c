#include "daemon/rnfsctl/client.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/control/protocol.h"
#include "daemon/rnfsctl/offline.h"
#include "rpc/util/log.h"

static int connect_to(const char *path, const char *command)
{
	struct sockaddr_un addr;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), err;

	if (!control_address(path, &addr))
		errno = ENAMETOOLONG;
	else if (fd >= 0 && connect(fd, (struct sockaddr *)&addr, sizeof(addr)) == 0)
		return fd;
	err = errno;
	if (fd >= 0)
		close(fd);
	if ((err == ENOENT || err == ECONNREFUSED) && offline_can_answer(path, command))
		return offline_connect();
	log_error("cannot reach rnfsd at %s: %s; %s", path, strerror(err),
		  err == EACCES || geteuid() != 0 ? "is it running, and as this user?"
						  : "is it running?");
	return -1;
}

static void print_messages(const json_t *reply)
{
	json_t *message;
	size_t i;

	json_array_foreach(json_object_get(reply, "messages"), i, message) {
		const char *text;

		if (json_unpack(message, "{ss}", "text", &text) == 0)
			log_info("%s", text);
	}
}

static FILE *send_command(const char *path, int argc, char **argv)
{
	int fd = connect_to(path, argv[0]);
	FILE *peer = fd < 0 ? NULL : fdopen(fd, "r");

	if (!peer)
		return NULL;
	/* If the daemon stops reading, its reply says why. */
	for (int i = 0; i < argc; i++)
		if (send(fd, argv[i], strlen(argv[i]) + 1, MSG_NOSIGNAL) < 0)
			break;
	shutdown(fd, SHUT_WR);
	return peer;
}

#define NO_ANSWER "rnfsd closed the connection without an answer; see its log"
#define NO_MORE	  "rnfsd has stopped or been upgraded; run the command again"

static json_t *receive(FILE *peer, const char *if_closed)
{
	json_t *reply = json_loadf(peer, JSON_DISABLE_EOF_CHECK, NULL);

	if (!reply)
		log_error("%s", if_closed);
	print_messages(reply);
	return reply;
}

json_t *client_call(const char *path, int argc, char **argv)
{
	FILE *peer = send_command(path, argc, argv);
	json_t *reply = peer ? receive(peer, NO_ANSWER) : NULL;

	if (peer)
		fclose(peer);
	return reply;
}

/* One line for each leaf: its path, with dots, and its value. */
static void print_leaves(const char *name, json_t *value)
{
	char child_name[PATH_MAX];
	const char *key;
	json_t *child;
	size_t i;

	if (json_is_object(value)) {
		json_object_foreach(value, key, child) {
			snprintf(child_name, sizeof(child_name), "%s%s%s", name, *name ? "." : "",
				 key);
			print_leaves(child_name, child);
		}
	} else if (json_is_array(value)) {
		json_array_foreach(value, i, child) {
			snprintf(child_name, sizeof(child_name), "%s.%zu", name, i);
			print_leaves(child_name, child);
		}
	} else {
		printf("%-32s ", name);
		json_dumpf(value, stdout, JSON_ENCODE_ANY);
		putchar('\n');
	}
}

int client_finish(json_t *reply, bool json)
{
	const char *text = json_string_value(json_object_get(reply, "text"));
	json_t *result = json_object_get(reply, "result");
	bool good = json_is_true(json_object_get(reply, "ok"));

	if (json && result) {
		json_dumpf(result, stdout, JSON_INDENT(2));
		putchar('\n');
	} else if (text) {
		fputs(text, stdout);
	} else if (good && result) {
		print_leaves("", result);
	}
	json_decref(reply);
	if (fflush(stdout) || ferror(stdout)) {
		log_error("cannot print the result: %m");
		good = false;
	}
	return good ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Prints and frees @part. Returns whether there is any point in going on. */
static bool print_part(json_t *part, bool json)
{
	const char *text = json_string_value(json_object_get(part, "text"));

	if (text && json)
		json_dumpf(json_object_get(part, "result"), stdout, JSON_COMPACT);
	if (text)
		puts(json ? "" : text);
	json_decref(part);
	return fflush(stdout) == 0;
}

int client_run(const char *path, int argc, char **argv, bool json)
{
	FILE *peer = send_command(path, argc, argv);
	json_t *reply = peer ? receive(peer, NO_ANSWER) : NULL;

	while (json_is_true(json_object_get(reply, "more")))
		reply = print_part(reply, json) ? receive(peer, NO_MORE) : NULL;
	if (peer)
		fclose(peer);
	return client_finish(reply, json);
}
