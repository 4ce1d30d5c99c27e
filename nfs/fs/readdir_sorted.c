#include "nfs/fs/readdir_sorted.h"

#include <dirent.h>
#include <sodium.h>

#include "nfs/fs/private.h"
#include "rpc/util/xdr.h"

/* Every hashed cookie has this bit and not the sign bit. "." and ".." are 1 and 2. */
#define HASHED_COOKIE (UINT64_C(1) << 62)

enum {
	LAST_DOTS_COOKIE = 2,
	BATCH = 8192, /* One reading of the directory keeps at least this many entries. */
};

struct sorted_entry {
	uint64_t cookie, ino;
	char *name;
};

/* The entries whose cookies lie above @after and up to @upto. */
struct sorted_dir {
	int fd;
	uint64_t after, upto;
	size_t count, given;
	uint8_t key[crypto_shorthash_siphash24_KEYBYTES];
	_Alignas(uint64_t) uint8_t buffer[32 * KiB];
	struct sorted_entry entries[2 * BATCH];
};

static uint64_t cookie_of(const struct sorted_dir *dir, const char *name)
{
	uint8_t hash[crypto_shorthash_siphash24_BYTES];

	if (fs_name_is_dots(name))
		return strlen(name);
	crypto_shorthash_siphash24(hash, (const uint8_t *)name, strlen(name), dir->key);
	return HASHED_COOKIE | load_be64(hash) >> 2;
}

static int by_cookie(const void *a, const void *b)
{
	const struct sorted_entry *first = a, *second = b;

	return (first->cookie > second->cookie) - (first->cookie < second->cookie);
}

static void sort(struct sorted_dir *dir)
{
	qsort(dir->entries, dir->count, sizeof(dir->entries[0]), by_cookie);
}

static void truncate_to(struct sorted_dir *dir, size_t count)
{
	while (dir->count > count)
		free(dir->entries[--dir->count].name);
}

static int add(struct sorted_dir *dir, const struct dirent64 *record)
{
	struct sorted_entry entry = { cookie_of(dir, record->d_name), record->d_ino, NULL };

	if (entry.cookie <= dir->after || entry.cookie > dir->upto)
		return 0;
	entry.name = strdup(record->d_name);
	if (!entry.name)
		return -ENOMEM;
	dir->entries[dir->count++] = entry;
	if (dir->count == ARRAY_SIZE(dir->entries)) {
		sort(dir);
		truncate_to(dir, BATCH);
		dir->upto = dir->entries[BATCH - 1].cookie;
	}
	return 0;
}

/* Reads the whole directory, for the entries that follow the present batch. */
static int read_batch(struct sorted_dir *dir)
{
	int filled, err = 0;

	truncate_to(dir, 0);
	dir->given = 0;
	dir->after = dir->upto;
	dir->upto = UINT64_MAX;
	might_block();
	if (lseek(dir->fd, 0, SEEK_SET) == -1)
		return -errno;
	while (!err &&
	       (filled = errno_unless(getdents64(dir->fd, dir->buffer, sizeof(dir->buffer))))) {
		err = MIN(filled, 0);
		for (int at = 0; !err && at < filled;) {
			const struct dirent64 *record = (const void *)(dir->buffer + at);

			err = add(dir, record);
			at += record->d_reclen;
		}
	}
	sort(dir);
	return err;
}

int sorted_dir_open(int fd, uint64_t cookie, struct sorted_dir **result)
{
	struct slice purpose = slice_from_string("cookie");
	struct sorted_dir *dir;

	if (cookie > LAST_DOTS_COOKIE && (cookie < HASHED_COOKIE || cookie > INT64_MAX))
		return -EBADCOOKIE;
	dir = malloc(sizeof(*dir));
	if (!dir)
		return -ENOMEM;
	dir->fd = fd;
	dir->upto = cookie;
	dir->count = dir->given = 0;
	store_be64(store_be64(dir->key, fs_stable_hash(purpose, slice_from_string("1"))),
		   fs_stable_hash(purpose, slice_from_string("2")));
	*result = dir;
	return 0;
}

int sorted_dir_next(struct sorted_dir *dir, struct fs_dirent *entry)
{
	const struct sorted_entry *next;
	int err = dir->given == dir->count && dir->upto != UINT64_MAX ? read_batch(dir) : 0;

	if (err || dir->given == dir->count)
		return err;
	next = &dir->entries[dir->given++];
	*entry = (struct fs_dirent){ next->name, next->ino, next->cookie };
	return 1;
}

void sorted_dir_close(struct sorted_dir *dir)
{
	if (dir)
		truncate_to(dir, 0);
	free(dir);
}
