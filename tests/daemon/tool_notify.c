/* tool_notify PATH: stands in for systemd's notification socket, and prints what it is sent. */
#include <stdio.h>
#include <sys/socket.h>

#include "daemon/control/protocol.h"
#include "tests/client/expect.h"

int main(int argc, char **argv)
{
	int fd = must(socket(AF_UNIX, SOCK_DGRAM, 0));
	struct sockaddr_un addr;
	char message[1024];

	expect(argc == 2 && control_address(argv[1], &addr), "usage: tool_notify PATH");
	must(bind(fd, (struct sockaddr *)&addr, sizeof(addr)));
	for (;;) {
		int len = must(recv(fd, message, sizeof(message), 0));

		printf("%.*s\n", len, message);
		fflush(stdout);
		if (memmem(message, len, "STOPPING=1", strlen("STOPPING=1")))
			return 0;
	}
}
