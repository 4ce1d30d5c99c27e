/* tool_vanish PID: when that process closes its TCP connections, their peers will hear nothing. */
#include <dirent.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "tests/mount/tool.h"

int main(int argc, char **argv)
{
	unsigned int silenced = 0;
	struct dirent *entry;
	char path[64];
	int process, on = 1;
	pid_t pid;
	DIR *fds;

	if (argc != 2)
		errx(2, "usage: tool_vanish PID");
	pid = (pid_t)tool_number(argv[1]);
	process = tool_must(pidfd_open(pid, 0), "pidfd_open");
	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	fds = opendir(path);
	if (!fds)
		err(1, "%s", path);

	/* A socket under repair closes silently. Any other kind of descriptor refuses the option.
	 */
	while ((entry = readdir(fds))) {
		int fd = *entry->d_name == '.'
				 ? -1
				 : pidfd_getfd(process, (int)tool_number(entry->d_name), 0);

		if (fd < 0)
			continue;
		silenced += setsockopt(fd, IPPROTO_TCP, TCP_REPAIR, &on, sizeof(on)) == 0;
		close(fd);
	}
	closedir(fds);
	if (!silenced)
		errx(1, "found no connection");
	return 0;
}
