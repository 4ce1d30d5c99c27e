/*
 * tool_gatefs DIR: a FUSE file system with one file, "file", which forgets what is written to it.
 * It hangs and fails as gate.h describes.
 */
#define FUSE_USE_VERSION 31

#include <errno.h>
#include <fuse3/fuse.h>
#include <string.h>

#include "tests/harness/gate.h"

enum {
	FILE_SIZE = 4096,
};

static void *gatefs_init(struct fuse_conn_info *conn, struct fuse_config *config)
{
	config->attr_timeout = 0;
	config->direct_io = 1;
	config->remember = -1; /* so that file handles last */
	return NULL;
}

static int gatefs_getattr(const char *path, struct stat *st, struct fuse_file_info *file)
{
	gate_pass(GATE_FUSE);
	if (strcmp(path, "/") == 0)
		*st = (struct stat){ .st_mode = S_IFDIR | 0755, .st_nlink = 2 };
	else if (strcmp(path, "/file") == 0)
		*st = (struct stat){ .st_mode = S_IFREG | 0666,
				     .st_nlink = 1,
				     .st_size = FILE_SIZE };
	else
		return -ENOENT;
	return 0;
}

static int gatefs_open(const char *path, struct fuse_file_info *file)
{
	gate_pass(GATE_OPEN);
	return 0;
}

static int gatefs_read(const char *path, char *data, size_t size, off_t offset,
		       struct fuse_file_info *file)
{
	size_t left = offset < FILE_SIZE ? FILE_SIZE - offset : 0;

	gate_pass(GATE_FUSE);
	size = size < left ? size : left;
	memset(data, 'g', size);
	return (int)size;
}

static int gatefs_write(const char *path, const char *data, size_t size, off_t offset,
			struct fuse_file_info *file)
{
	return (int)size;
}

static int gatefs_fsync(const char *path, int data_only, struct fuse_file_info *file)
{
	gate_pass(GATE_SYNC);
	return unlink(FAIL_NEXT_SYNC) == 0 ? -EIO : 0;
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = {
		.init = gatefs_init,
		.getattr = gatefs_getattr,
		.open = gatefs_open,
		.read = gatefs_read,
		.write = gatefs_write,
		.fsync = gatefs_fsync,
	};
	char *args[] = { argv[0], "-f", "-s", "-oallow_other", argv[1], NULL };

	return argc == 2 ? fuse_main(5, args, &operations, NULL) : 2;
}
