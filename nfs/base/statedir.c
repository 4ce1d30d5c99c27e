#include "nfs/base/statedir.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "rpc/util/inherit.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/xdr.h"

#define MAGIC	      "rnfsdsta"
#define IDENTITY_FILE "identity"
#define OWNER_FILE    "owner"
#define RESERVE_FILE  "reserve"
#define INHERITED_AS  "state directory"
#define TEMP_PREFIX   "new."

enum {
	FORMAT_VERSION = 1,
	MAGIC_SIZE = sizeof(MAGIC) - 1,
	HEADER_SIZE = MAGIC_SIZE + XDR_UNIT,
	SUM_SIZE = 16,
};

struct server_identity server_identity;
struct server_owner server_owner;

static const char *dir_path;
static int dir_fd = -1;
static bool inherited;
static bool unsynced; /* statedir_remove_all() has removed a file */

static void checksum(uint8_t sum[SUM_SIZE], const uint8_t header[HEADER_SIZE], struct slice body)
{
	crypto_generichash_blake2b_state state;

	crypto_generichash_blake2b_init(&state, NULL, 0, SUM_SIZE);
	crypto_generichash_blake2b_update(&state, header, HEADER_SIZE);
	crypto_generichash_blake2b_update(&state, body.data, body.len);
	crypto_generichash_blake2b_final(&state, sum, SUM_SIZE);
}

static int complain(const char *verb, const char *name, int err)
{
	log_limited(LOG_ERR, "cannot %s %s/%s: %s", verb, dir_path, name, strerror(-err));
	return err;
}

int statedir_damaged(const char *name)
{
	log_error(
		"%s/%s is damaged; restore it from a backup, or remove it and remount the clients",
		dir_path, name);
	return -EBADMSG;
}

/* Returns the length of the body, which it puts in a buffer at *@body even if it then fails. */
static ssize_t read_checked(int fd, const char *name, uint8_t **body)
{
	uint8_t header[HEADER_SIZE], sum[SUM_SIZE], expected[SUM_SIZE];
	struct stat st;
	ssize_t got;
	size_t len;

	if (fstat(fd, &st))
		return complain("read", name, -errno);
	if (st.st_size < HEADER_SIZE + SUM_SIZE)
		return statedir_damaged(name);
	len = (size_t)st.st_size - HEADER_SIZE - SUM_SIZE;
	*body = malloc(len + 1);
	if (!*body)
		return complain("read", name, -ENOMEM);
	got = readv(fd,
		    (struct iovec[]){ { header, HEADER_SIZE }, { *body, len }, { sum, SUM_SIZE } },
		    3);
	if (got < 0)
		return complain("read", name, -errno);
	if (got != st.st_size || memcmp(header, MAGIC, MAGIC_SIZE) != 0)
		return statedir_damaged(name);
	checksum(expected, header, slice_make(*body, len));
	if (memcmp(sum, expected, SUM_SIZE) != 0)
		return statedir_damaged(name);
	if (load_be32(header + MAGIC_SIZE) != FORMAT_VERSION) {
		log_error("%s/%s was written by a later rnfsd; run that version", dir_path, name);
		return -EBADMSG;
	}
	return (ssize_t)len;
}

ssize_t statedir_load(const char *name, uint8_t **body)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	ssize_t len;

	*body = NULL;
	if (fd < 0)
		return errno == ENOENT ? -ENOENT : complain("read", name, -errno);
	len = read_checked(fd, name, body);
	close(fd);
	if (len < 0) {
		free(*body);
		*body = NULL;
	}
	return len;
}

ssize_t statedir_read(const char *name, uint8_t body[STATEDIR_MAX_BODY])
{
	uint8_t *loaded;
	ssize_t len = statedir_load(name, &loaded);

	if (len > STATEDIR_MAX_BODY)
		len = statedir_damaged(name);
	else if (loaded && len > 0)
		memcpy(body, loaded, (size_t)len);
	free(loaded);
	return len;
}

static int write_stably(const char *name, struct slice body)
{
	uint8_t header[HEADER_SIZE], sum[SUM_SIZE];
	struct xdr_out out = xdr_out_make(header, sizeof(header));
	const struct iovec parts[] = { { header, HEADER_SIZE },
				       { (void *)body.data, body.len },
				       { sum, SUM_SIZE } };
	int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), err = 0;

	if (fd < 0)
		return -errno;
	xdr_put_fixed(&out, MAGIC, MAGIC_SIZE);
	xdr_put_u32(&out, FORMAT_VERSION);
	checksum(sum, header, body);
	errno = ENOSPC; /* the cause of a short write */
	if (writev(fd, parts, ARRAY_SIZE(parts)) != (ssize_t)(HEADER_SIZE + body.len + SUM_SIZE) ||
	    fsync(fd))
		err = -errno;
	close(fd);
	return err;
}

int statedir_write(const char *name, struct slice body)
{
	char temp[NAME_MAX];
	int err;

	snprintf(temp, sizeof(temp), TEMP_PREFIX "%d", gettid());
	might_block();
	err = write_stably(temp, body);
	if (!err && (renameat(dir_fd, temp, dir_fd, name) || fsync(dir_fd)))
		err = -errno;
	if (!err)
		return 0;
	unlinkat(dir_fd, temp, 0);
	return complain("write", name, err);
}

/* Failures are ignored, since the reserve matters only once the disk is full. */
void statedir_reserve(size_t size)
{
	int fd;

	might_block();
	if (size == 0) {
		unlinkat(dir_fd, RESERVE_FILE, 0);
		return;
	}
	fd = openat(dir_fd, RESERVE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0)
		return;
	posix_fallocate(fd, 0, (off_t)(HEADER_SIZE + size + SUM_SIZE));
	close(fd);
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

static int unlink_file(const char *name)
{
	if (unlinkat(dir_fd, name, 0))
		return complain("remove", name, -errno);
	unsynced = true;
	return 0;
}

int statedir_remove_all(const char *prefix)
{
	int err = statedir_each(prefix, unlink_file);

	if (!err && unsynced && fsync(dir_fd))
		err = complain("sync", ".", -errno);
	unsynced = false;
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
		return statedir_damaged(IDENTITY_FILE);
	memcpy(&server_identity, body, sizeof(server_identity));
	return 0;
}

static int load_owner(void)
{
	uint8_t body[STATEDIR_MAX_BODY];
	ssize_t len = statedir_read(OWNER_FILE, body);
	struct slice owner = len == -ENOENT ? slice_make(server_identity.server_id, SERVER_ID_SIZE)
					    : slice_make(body, (size_t)len);

	if (len < 0 && len != -ENOENT)
		return (int)len;
	if (owner.len > sizeof(server_owner.bytes))
		return statedir_damaged(OWNER_FILE);
	memcpy(server_owner.bytes, owner.data, owner.len);
	server_owner.len = owner.len;
	return 0;
}

int statedir_set_owner(const struct server_owner *owner)
{
	return statedir_write(OWNER_FILE, slice_make(owner->bytes, owner->len));
}

/* The new directory's own name must be stable too, or a crash could take the key with it. */
static int make_directory(const char *path)
{
	int fd, parent, err;

	err = mkdir(path, 0700) ? -errno : 0;
	if (err == -ENOENT && strlen(path) < PATH_MAX) {
		char *above = dirname(strdupa(path));

		err = make_directory(above);
		if (!err && mkdir(path, 0700))
			err = -errno;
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

static int open_and_lock(const char *path)
{
	int err = make_directory(path);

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
	return statedir_remove_all(TEMP_PREFIX);
}

static int check_inherited(const char *path)
{
	struct stat theirs, ours;

	if (fstat(dir_fd, &theirs) == 0 && stat(path, &ours) == 0 && theirs.st_dev == ours.st_dev &&
	    theirs.st_ino == ours.st_ino)
		return 0;
	log_error("%s is not the last server's state directory; a change needs a stop and a start",
		  path);
	return -ESTALE;
}

/* The lock comes with a predecessor's descriptor, so no other server can slip in between. */
int statedir_open(const char *path)
{
	int err;

	dir_path = path;
	dir_fd = inherit_take(INHERITED_AS);
	inherited = dir_fd >= 0;
	err = inherited ? check_inherited(path) : open_and_lock(path);
	if (!err && !inherit_leave(INHERITED_AS, dir_fd))
		err = -ENOMEM;
	return err ?: load_identity() ?: load_owner();
}

void statedir_unlock(void)
{
	flock(dir_fd, LOCK_UN);
}

bool statedir_is_inherited(void)
{
	return inherited;
}
