#include "daemon/config/control_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

void control_default_path(char *path, size_t size)
{
	const char *named = getenv("RNFSD_SOCKET"), *runtime = getenv("XDG_RUNTIME_DIR");

	if (named && *named)
		snprintf(path, size, "%s", named);
	else
		snprintf(path, size, "%s/rnfsd/control",
			 geteuid() != 0 && runtime ? runtime : "/run");
}

bool control_address(const char *path, struct sockaddr_un *addr)
{
	*addr = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return snprintf(addr->sun_path, sizeof(addr->sun_path), "%s", path) <= CONTROL_MAX_PATH;
}
