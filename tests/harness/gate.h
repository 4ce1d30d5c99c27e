/*
 * Gates, with which a test really hangs a name service or a file system. A gate is shut while its
 * file exists, and whoever finds it so adds one byte to that file and waits. Nothing here needs a
 * library, since the name service module runs inside the daemon.
 */
#pragma once

#include <fcntl.h>
#include <unistd.h>

#define GATE_NAMES "/run/gate-names"
#define GATE_FUSE  "/run/gate-fuse"
#define GATE_OPEN  "/run/gate-open"
#define GATE_SYNC  "/run/gate-sync"

/* No gate: while this file exists, the next sync on the FUSE file system fails and removes it. */
#define FAIL_NEXT_SYNC "/run/fail-next-sync"

static inline void gate_pass(const char *gate)
{
	int fd = open(gate, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd < 0)
		return;
	if (write(fd, "", 1) == 1)
		while (access(gate, F_OK) == 0)
			usleep(10000);
	close(fd);
}
