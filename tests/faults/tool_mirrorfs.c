/*
 * tool_mirrorfs FROM DIR serial|parallel: a FUSE file system on DIR that shows the directory FROM.
 * Like most, it keeps a removed file that is still open under a hidden name. An open waits at
 * GATE_OPEN, and a close at GATE_FUSE.
 */
#define FUSE_USE_VERSION 31

#include <errno.h>
#include <fuse3/fuse.h>
#include <stdio.h>

#include "tests/harness/gate.h"

static int outcome(long result)
{
	return result < 0 ? -errno : (int)result;
}

static void *mirror_init(struct fuse_conn_info *conn, struct fuse_config *config)
{
	config->attr_timeout = 0;
	config->use_ino = 1;
	config->remember = -1; /* so that file handles last */
	return NULL;
}

static int mirror_getattr(const char *path, struct stat *st, struct fuse_file_info *file)
{
	return outcome(fstatat(AT_FDCWD, path + 1, st, AT_EMPTY_PATH));
}

static int mirror_chmod(const char *path, mode_t mode, struct fuse_file_info *file)
{
	return outcome(chmod(path + 1, mode));
}

static int mirror_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
	int fd = outcome(open(path + 1, file->flags, mode));

	file->fh = fd;
	return fd < 0 ? fd : 0;
}

static int mirror_open(const char *path, struct fuse_file_info *file)
{
	gate_pass(GATE_OPEN);
	return mirror_create(path, 0, file);
}

static int mirror_read(const char *path, char *data, size_t size, off_t offset,
		       struct fuse_file_info *file)
{
	return outcome(pread((int)file->fh, data, size, offset));
}

static int mirror_write(const char *path, const char *data, size_t size, off_t offset,
			struct fuse_file_info *file)
{
	return outcome(pwrite((int)file->fh, data, size, offset));
}

static int mirror_flush(const char *path, struct fuse_file_info *file)
{
	gate_pass(GATE_FUSE);
	return 0;
}

static int mirror_release(const char *path, struct fuse_file_info *file)
{
	return outcome(close((int)file->fh));
}

static int mirror_unlink(const char *path)
{
	return outcome(unlink(path + 1));
}

static int mirror_rmdir(const char *path)
{
	return outcome(rmdir(path + 1));
}

static int mirror_rename(const char *from, const char *to, unsigned int flags)
{
	return outcome(renameat2(AT_FDCWD, from + 1, AT_FDCWD, to + 1, flags));
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = {
		.init = mirror_init,
		.getattr = mirror_getattr,
		.chmod = mirror_chmod,
		.create = mirror_create,
		.open = mirror_open,
		.read = mirror_read,
		.write = mirror_write,
		.flush = mirror_flush,
		.release = mirror_release,
		.unlink = mirror_unlink,
		.rmdir = mirror_rmdir,
		.rename = mirror_rename,
	};
	struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
	struct fuse *fuse;

	if (argc != 4 || chdir(argv[1]) || fuse_opt_add_arg(&args, argv[0]) ||
	    fuse_opt_add_arg(&args, "-oallow_other,default_permissions"))
		return 2;
	fuse = fuse_new(&args, &operations, sizeof(operations), NULL);
	if (!fuse || fuse_mount(fuse, argv[2]))
		return 1;
	_exit((argv[3][0] == 'p' ? fuse_loop_mt(fuse, 0) : fuse_loop(fuse)) != 0);
}
