#include "daemon/rnfsctl/offline.h"

#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/control/protocol.h"
#include "rpc/util/log.h"

bool offline_can_answer(const char *path, const char *command)
{
	char usual[PATH_MAX];

	control_default_path(usual, sizeof(usual));
	return control_works_offline(command) && strcmp(path, usual) == 0 &&
	       !getenv("RNFSD_SOCKET");
}

/* Returns 0 or an errno. */
static int spawn(char *program, int input)
{
	char *argv[] = { program, "--offline", NULL };
	posix_spawn_file_actions_t actions;
	int err = posix_spawn_file_actions_init(&actions);

	if (err)
		return err;
	err = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)
		      ?: posix_spawn(NULL, program, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return err;
}

int offline_connect(void)
{
	char self[PATH_MAX], program[PATH_MAX + sizeof("/rnfsd")];
	int ends[2], err;

	if (!realpath("/proc/self/exe", self) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
		log_error("rnfsd is not running, and cannot be asked to read its files: %m");
		return -1;
	}
	snprintf(program, sizeof(program), "%s/rnfsd", dirname(self));
	err = spawn(program, ends[1]);
	close(ends[1]);
	if (!err)
		return ends[0];
	log_error("rnfsd is not running, and %s cannot be run to read its files: %s", program,
		  strerror(err));
	close(ends[0]);
	return -1;
}
