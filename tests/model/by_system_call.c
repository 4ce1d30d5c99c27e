#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "tests/model/model.h"

struct model_attr model_attr_of(const struct stat *st)
{
	uint32_t type = S_ISDIR(st->st_mode) ? FT_DIR : S_ISLNK(st->st_mode) ? FT_LNK : FT_REG;

	return (struct model_attr){ type,	  st->st_mode & ALLPERMS,
				    st->st_nlink, st->st_uid,
				    st->st_gid,	  st->st_size };
}

void model_see_attr(struct buffer *seen, struct model_attr attr)
{
	if (attr.type == FT_DIR)
		attr.size = 0;
	buffer_append(seen, &attr, sizeof(attr));
}

static struct text path_of(int fd)
{
	return text("/proc/self/fd/%d", fd);
}

static long see_stat(int fd, const char *name, struct buffer *seen)
{
	struct stat st;

	if (fstatat(fd, name, &st, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
		return -1;
	model_see_attr(seen, model_attr_of(&st));
	return 0;
}

static long see_names(int fd, struct buffer *seen)
{
	DIR *dir = opendir(path_of(fd).s);

	if (!dir)
		return -1;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (entry->d_name[0] != '.')
			buffer_append(seen, entry->d_name, strlen(entry->d_name) + 1);
	}
	return closedir(dir);
}

static long see_bytes(ssize_t len, struct buffer *seen)
{
	seen->len += MAX(len, 0);
	return len;
}

static long closed(int fd, long result)
{
	int err = errno;

	close(fd);
	errno = err;
	return result;
}

static long copy(int from_path, int to, const struct model_op *op)
{
	int from = open(path_of(from_path).s, O_RDONLY | O_CLOEXEC);
	off_t offset = (off_t)op->offset;

	return from < 0 ? -1
			: closed(from, copy_file_range(from, &(off_t){ 0 }, to, &offset,
						       op->bytes.len, 0));
}

static long use_data(enum model_side side, const struct model_op *op, struct buffer *seen)
{
	int fd = open(path_of(op->file->fd[side]).s,
		      (op->verb == MODEL_READ ? O_RDONLY : O_WRONLY) | O_CLOEXEC);
	off_t offset = (off_t)op->offset, len = (off_t)op->bytes.len;

	if (fd < 0)
		return -1;
	switch (op->verb) {
	case MODEL_READ:
		return closed(fd,
			      see_bytes(pread(fd, buffer_reserve(seen, len), len, offset), seen));
	case MODEL_WRITE:
		return closed(fd, pwrite(fd, op->bytes.data, len, offset));
	case MODEL_TRUNCATE:
		return closed(fd, ftruncate(fd, offset));
	case MODEL_ALLOCATE:
		return closed(fd, fallocate(fd, 0, offset, len));
	case MODEL_PUNCH:
		return closed(
			fd, fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, len));
	default:
		return closed(fd, copy(op->other->fd[side], fd, op));
	}
}

static long call(enum model_side side, const struct model_op *op, struct buffer *seen)
{
	int fd = op->file->fd[side], made;

	switch (op->verb) {
	case MODEL_CREATE:
		made = openat(fd, op->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
		return made < 0 ? -1 : close(made);
	case MODEL_MKDIR:
		return mkdirat(fd, op->name, 0755);
	case MODEL_SYMLINK:
		return symlinkat(op->other_name, fd, op->name);
	case MODEL_REMOVE:
		return unlinkat(fd, op->name, op->names_directory ? AT_REMOVEDIR : 0);
	case MODEL_RENAME:
		return renameat(fd, op->name, op->other->fd[side], op->other_name);
	case MODEL_LINK:
		return linkat(AT_FDCWD, path_of(op->other->fd[side]).s, fd, op->name,
			      AT_SYMLINK_FOLLOW);
	case MODEL_LOOKUP:
		return see_stat(fd, op->name, seen);
	case MODEL_LIST:
		return see_names(fd, seen);
	case MODEL_STAT:
		return see_stat(fd, "", seen);
	case MODEL_CHMOD:
		return chmod(path_of(fd).s, op->value);
	case MODEL_CHOWN:
		return fchownat(fd, "", op->value, op->value, AT_EMPTY_PATH);
	case MODEL_READLINK:
		return see_bytes(
			readlinkat(fd, "", (char *)buffer_reserve(seen, PATH_MAX), PATH_MAX), seen);
	default:
		return use_data(side, op, seen);
	}
}

uint32_t model_by_system_call(enum model_side side, const struct model_op *op, struct buffer *seen)
{
	if (call(side, op, seen) >= 0)
		return ST_OK;
	/* The other statuses that can arise have the numbers that Linux gives them. */
	return errno == ENOTEMPTY ? ST_NOTEMPTY : errno;
}
