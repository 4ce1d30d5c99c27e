/*
 * tool_reach SOURCE PATH: mounts PATH from the loopback address SOURCE, and prints what the daemon
 * grants its root there: "rw", "ro", "refused", "retry", or another status as a number.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/client/server.h"

int main(int argc, char **argv)
{
	struct client_options options = { .transport = TRANSPORT_TCP, .port = PORT_MOUNT };
	uint32_t status, granted = 0;
	struct client *client;
	struct fh root;

	expect(argc == 3, "usage: tool_reach SOURCE PATH");
	options.source = argv[1];
	options.address = strchr(argv[1], ':') ? "::1" : "127.0.0.1";
	client = client_open(&options);
	status = mnt_mount(client, argv[2], &root, NULL);
	client_close(client);

	if (status == ST_OK) {
		options.port = PORT_NFS;
		client = client_open(&options);
		status = v3_access(client, &root, MAY_MODIFY, &granted);
		client_close(client);
	}
	if (status == ST_OK)
		puts(granted ? "rw" : "ro");
	else if (status == ST_ACCES)
		puts("refused");
	else if (status == ST_SERVERFAULT)
		puts("retry");
	else
		printf("%u\n", status);
	return EXIT_SUCCESS;
}
