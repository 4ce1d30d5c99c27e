#include "nfs/base/statedir.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nfs/fs/cred.h"
#include "rpc/sched/loop.h"
#include "rpc/util/log.h"
#include "rpc/util/xdr.h"

#define MAGIC	      "rnfsdsta"
#define IDENTITY_FILE "identity"
#define TEMP_PREFIX   "new."

enum {
	FORMAT_VERSION = 1,
	MAGIC_SIZE = sizeof(MAGIC) - 1,
	HEADER_SIZE = MAGIC_SIZE + XDR_UNIT,
	SUM_SIZE = 16,
	MAX_FILE = HEADER_SIZE + STATEDIR_MAX_BODY + SUM_SIZE,
};

struct server_identity server_identity;

static const char *dir_path;
static int dir_fd = -1;

static void checksum(uint8_t sum[SUM_SIZE], const uint8_t *bytes, size_t len)
{
	crypto_generichash_blake2b(sum, SUM_SIZE, bytes, len, NULL, 0);
}

static int complain(const char *verb, const char *name, int err)
{
	log_limited(LOG_ERR, "cannot %s %s/%s: %s", verb, dir_path, name, strerror(-err));
	return err;
}

static int damaged(const char *name)
{
	log_error(
		"%s/%s is damaged; restore it from a backup, or remove it and remount the clients",
		dir_path, name);
	return -EBADMSG;
}

ssize_t statedir_read(const char *name, uint8_t body[STATEDIR_MAX_BODY])
{
	uint8_t file[MAX_FILE + 1], sum[SUM_SIZE];
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? -1 : read(fd, file, sizeof(file));
	int err = len < 0 ? -errno : 0;

	if (fd >= 0)
		close(fd);
	if (len < 0)
		return err == -ENOENT ? err : complain("read", name, err);
	if (len < HEADER_SIZE + SUM_SIZE || len > MAX_FILE || memcmp(file, MAGIC, MAGIC_SIZE) != 0)
		return damaged(name);
	len -= SUM_SIZE;
	checksum(sum, file, (size_t)len);
	if (memcmp(sum, file + len, SUM_SIZE) != 0)
		return damaged(name);
	if (load_be32(file + MAGIC_SIZE) != FORMAT_VERSION) {
		log_error("%s/%s was written by a later rnfsd; run that version", dir_path, name);
		return -EBADMSG;
	}
	memcpy(body, file + HEADER_SIZE, (size_t)len - HEADER_SIZE);
	return len - HEADER_SIZE;
}

static int write_stably(const char *name, struct slice bytes)
{
	int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), err = 0;

	if (fd < 0)
		return -errno;
	errno = ENOSPC; /* the cause of a short write */
	if (write(fd, bytes.data, bytes.len) != (ssize_t)bytes.len || fsync(fd))
		err = -errno;
	close(fd);
	return err;
}

int statedir_write(const char *name, struct slice body)
{
	uint8_t file[MAX_FILE];
	struct xdr_out out = xdr_out_make(file, sizeof(file) - SUM_SIZE);
	char temp[NAME_MAX];
	int err;

	xdr_put_fixed(&out, MAGIC, MAGIC_SIZE);
	xdr_put_u32(&out, FORMAT_VERSION);
	xdr_put_fixed(&out, body.data, body.len);
	assert(!out.overflow);
	checksum(file + out.len, file, out.len);
	snprintf(temp, sizeof(temp), TEMP_PREFIX "%d", gettid());

	rpc_will_block();
	err = cred_assume_server() ?: write_stably(temp, slice_make(file, out.len + SUM_SIZE));
	if (!err && (renameat(dir_fd, temp, dir_fd, name) || fsync(dir_fd)))
		err = -errno;
	if (!err)
		return 0;
	unlinkat(dir_fd, temp, 0);
	return complain("write", name, err);
}

int statedir_remove(const char *name)
{
	int err;

	rpc_will_block();
	err = cred_assume_server();
	if (!err && ((unlinkat(dir_fd, name, 0) && errno != ENOENT) || fsync(dir_fd)))
		err = -errno;
	return err ? complain("remove", name, err) : 0;
}

int statedir_each(const char *prefix, int (*visit)(const char *name))
{
	DIR *dir = opendir(dir_path);
	struct dirent *entry;
	int err = 0;

	if (!dir)
		return complain("list", ".", -errno);
	for (errno = 0; !err && (entry = readdir(dir)); errno = 0) {
		if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0)
			err = visit(entry->d_name);
	}
	if (!err && errno)
		err = complain("list", ".", -errno);
	closedir(dir);
	return err;
}

static int load_identity(void)
{
	uint8_t body[STATEDIR_MAX_BODY];
	ssize_t len = statedir_read(IDENTITY_FILE, body);

	if (len == -ENOENT) {
		randombytes_buf(&server_identity, sizeof(server_identity));
		return statedir_write(IDENTITY_FILE,
				      slice_make(&server_identity, sizeof(server_identity)));
	}
	if (len < 0)
		return (int)len;
	if (len != sizeof(server_identity))
		return damaged(IDENTITY_FILE);
	memcpy(&server_identity, body, sizeof(server_identity));
	return 0;
}

/* The new directory's own name must be stable too, or a crash could take the key with it. */
static int make_directory(const char *path)
{
	int fd, parent, err;

	err = mkdir(path, 0700) ? -errno : 0;
	if (err == -ENOENT && strlen(path) < PATH_MAX) {
		char *above = dirname(strdupa(path));

		err = make_directory(above) ?: mkdir(path, 0700) ? -errno : 0;
	}
	if (err)
		return err == -EEXIST ? 0 : err;
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	parent = openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	err = parent < 0 || fsync(parent) ? -errno : 0;
	if (parent >= 0)
		close(parent);
	close(fd);
	return err;
}

int statedir_open(const char *path)
{
	int err = make_directory(path);

	dir_path = path;
	if (!err && (dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		err = -errno;
	if (err) {
		log_error("cannot use %s as the state directory: %s", path, strerror(-err));
		return err;
	}
	if (flock(dir_fd, LOCK_EX | LOCK_NB)) {
		log_error(
			"another rnfsd is using %s; stop it, or give this one its own --state-dir",
			path);
		return -EBUSY;
	}
	/* The last daemon may have been killed between a change and its sync. */
	if (fsync(dir_fd) && errno != EINVAL)
		return complain("sync", ".", -errno);
	return statedir_each(TEMP_PREFIX, statedir_remove) ?: load_identity();
}
