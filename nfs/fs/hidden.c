#include "nfs/fs/hidden.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "nfs/fs/private.h"

enum {
	MAX_LINKS = 40, /* in one path, as in the kernel */
};

struct known_inode {
	struct fs_inode_id id;
	int64_t birth; /* tells a removed state file from a later file with its number */
};

/* Sorted by id, and never changed once requests run. */
struct inode_list {
	struct known_inode *inodes;
	size_t count;
};

/* Files that are made later need no entry, because no client can have their signed handles. */
static struct inode_list files;
static struct inode_list ancestors;
static struct fs_inode_id directory;
static const char *directory_path;

/* File systems that keep no birth time leave only the time of the last write to go by. */
static int64_t birth_of(const struct statx *stx)
{
	return timestamp_ns(stx->stx_mask & STATX_BTIME ? stx->stx_btime : stx->stx_mtime);
}

static int by_id(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct fs_inode_id));
}

static const struct known_inode *list_find(const struct inode_list *list, struct fs_inode_id id)
{
	if (list->count == 0)
		return NULL;
	return bsearch(&id, list->inodes, list->count, sizeof(*list->inodes), by_id);
}

static int list_add(struct inode_list *list, const struct statx *stx)
{
	struct known_inode *inodes = reallocarray(list->inodes, list->count + 1, sizeof(*inodes));

	if (!inodes)
		return -ENOMEM;
	list->inodes = inodes;
	inodes[list->count++] = (struct known_inode){ fs_inode_id_of(stx), birth_of(stx) };
	return 0;
}

static void list_sort(struct inode_list *list)
{
	if (list->count > 0)
		qsort(list->inodes, list->count, sizeof(*list->inodes), by_id);
}

/* A subdirectory holds no state, and may be exported by its own path. */
static int add_files(const char *path)
{
	DIR *dir = opendir(path);
	struct statx stx;
	int err = 0;

	if (!dir)
		return -errno;
	for (const struct dirent *entry; !err && (entry = readdir(dir));) {
		if (stat_at(dirfd(dir), entry->d_name, &stx) == 0 && !S_ISDIR(stx.stx_mode))
			err = list_add(&files, &stx);
	}
	closedir(dir);
	return err;
}

static int add_ancestors(const char *path, unsigned int links);

static int add_link_target(const char *link, unsigned int links)
{
	char text[PATH_MAX], target[2 * PATH_MAX];
	int len = errno_unless(readlink(link, text, sizeof(text)));
	int dir_len = (int)(strrchr(link, '/') - link);

	if (len < 0 || links == MAX_LINKS)
		return len < 0 ? len : -ELOOP;
	snprintf(target, sizeof(target), "%.*s/%.*s", text[0] == '/' ? 0 : dir_len, link, len,
		 text);
	return add_ancestors(target, links + 1);
}

/* Adds everything that the kernel passes on its way along the absolute @path. */
static int add_ancestors(const char *path, unsigned int links)
{
	char *prefix = strdup(path), *slash;
	int err = prefix ? 0 : -ENOMEM;
	struct statx stx;

	while (!err && (slash = strrchr(prefix, '/'))) {
		err = stat_at(AT_FDCWD, prefix, &stx) ?: list_add(&ancestors, &stx);
		if (!err && S_ISLNK(stx.stx_mode))
			err = add_link_target(prefix, links);
		*slash = '\0';
	}
	free(prefix);
	return err;
}

int fs_hide_directory(const char *path)
{
	char cwd[PATH_MAX] = "", absolute[2 * PATH_MAX];
	struct statx stx;
	int err;

	if (path[0] != '/' && !getcwd(cwd, sizeof(cwd)))
		return -errno;
	snprintf(absolute, sizeof(absolute), "%s/%s", cwd, path);
	if (statx(AT_FDCWD, path, 0, STATX_INO, &stx))
		return -errno;
	directory = fs_inode_id_of(&stx);
	directory_path = path;
	err = add_files(path) ?: add_ancestors(absolute, 0);
	list_sort(&files);
	list_sort(&ancestors);
	return err;
}

bool fs_is_hidden(const struct statx *stx)
{
	const struct known_inode *file = list_find(&files, fs_inode_id_of(stx));

	return file ? file->birth == birth_of(stx) : same_inode(fs_inode_id_of(stx), directory);
}

int fs_check_not_hidden(const struct statx *stx)
{
	struct fs_inode_id id = fs_inode_id_of(stx);
	DIR *dir;
	int err = 0;

	if (id.dev != directory.dev || S_ISDIR(stx->stx_mode))
		return 0;
	might_block();
	dir = opendir(directory_path);
	if (!dir)
		return -errno;
	for (const struct dirent *entry; !err && (entry = readdir(dir));)
		err = entry->d_ino == id.ino ? -EACCES : 0;
	closedir(dir);
	return err;
}

bool fs_is_hidden_directory(struct fs_inode_id id)
{
	return same_inode(id, directory);
}

bool fs_leads_to_hidden(struct fs_inode_id id)
{
	return list_find(&ancestors, id);
}
