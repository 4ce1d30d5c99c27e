/*
 * tool_caller SOURCE UID EXPORT FILE getattr|read|write COUNT PAUSE_MS
 *
 * Mounts EXPORT from the loopback address SOURCE, and makes COUNT such NFSv3 calls on FILE. Reads
 * and writes are of 256 KiB, and each write follows the last. Prints the status of the first call
 * that fails, or else 0.
 */
#include <stdio.h>

#include "tests/client/server.h"

static uint8_t block[256 * KiB];

static uint32_t make_call(struct client *client, const struct fh *file, const char *kind,
			  uint64_t index)
{
	if (strcmp(kind, "read") == 0)
		return v3_read(client, file, 0, sizeof(block), NULL);
	if (strcmp(kind, "write") == 0)
		return v3_write(client, file, index * sizeof(block),
				slice_make(block, sizeof(block)), WRITE_FILE_SYNC, NULL);
	return v3_getattr(client, file, NULL);
}

int main(int argc, char **argv)
{
	struct client_options options = { .address = "127.0.0.1", .port = PORT_MOUNT };
	uint32_t status = ST_OK, uid;
	struct client *client;
	struct fh root, file;

	expect(argc == 8, "usage: tool_caller SOURCE UID EXPORT FILE KIND COUNT PAUSE_MS");
	options.source = argv[1];
	client = client_open(&options);
	expect(mnt_mount(client, argv[3], &root, NULL) == ST_OK, "cannot mount %s", argv[3]);
	client_close(client);

	options.port = PORT_NFS;
	client = client_open(&options);
	uid = (uint32_t)strtoul(argv[2], NULL, 10);
	client->cred = cred_sys(uid, uid);
	file = v3_walk(client, &root, argv[4]);
	for (uint64_t i = 0; i < strtoul(argv[6], NULL, 10) && status == ST_OK; i++) {
		status = make_call(client, &file, argv[5], i);
		sleep_ms((unsigned int)strtoul(argv[7], NULL, 10));
	}
	client_close(client);
	printf("%u\n", status);
	return EXIT_SUCCESS;
}
