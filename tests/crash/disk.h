/*
 * Small real file systems on loop devices, whose disks can fail. The image is in memory, and the
 * device goes away with its last user, so a test that dies leaves nothing behind.
 */
#pragma once

#include "tests/client/expect.h"

struct disk {
	const char *type; /* "ext4" or "xfs" */
	const char *options;
	struct text dir;
	int image, device;
};

/* Mounts a new file system on @dir, made if need be. @options may be NULL. */
void disk_make(struct disk *disk, const char *type, const char *options, const char *dir);
void disk_free(struct disk *disk);

/* From this instant no write reaches the image. Any thread. */
void disk_cut_power(const struct disk *disk);

/* Forgets what the kernel holds in memory, and mounts the image again. No file may be open. */
void disk_restore_power(struct disk *disk);

enum {
	DISK_BAD_FROM = 6 * MiB, /* past ext4's inodes, journal and first directories */
};

/* Makes reads and writes from DISK_BAD_FROM on fail with EIO, or work again. */
void disk_set_bad(const struct disk *disk, bool bad);
