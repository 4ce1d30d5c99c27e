#include "nfs/fs/handle/hints.h"

#include <stdlib.h>

#include "nfs/fs/private.h"

enum {
	SHARDS = 16
};

#define SHARD_BYTES (HINTS_MAX_BYTES / SHARDS)

/* How many times eviction passes over an unused entry. A file is found through its directory. */
enum {
	NEW_LIVES = 1,
	FILE_LIVES = 2,
	DIRECTORY_LIVES = 4,
};

struct entry {
	struct table_node node;
	uint64_t key;
	struct fs_inode_id id, parent;
	uint64_t handle_tag, epoch;
	bool is_directory;
	uint8_t lives;
	char name[];
};

static struct shard {
	_Alignas(CACHE_LINE) struct mutex mutex;
	struct table entries;
	size_t bytes;
} shards[SHARDS] = { [0 ... SHARDS - 1] = { .mutex = MUTEX_INIT(RANK_CACHE) } };

static _Atomic uint64_t epoch;

struct gone {
	struct table_node node;
	int64_t until;
	struct fs_handle handle;
};

static struct mutex gone_mutex = MUTEX_INIT(RANK_CACHE);
static struct table gone_handles;

static size_t size_for(const char *name)
{
	return sizeof(struct entry) + strlen(name) + 1;
}

static struct shard *lock_shard(uint64_t key)
{
	struct shard *shard = &shards[inode_key_shard(key, SHARDS)];

	mutex_lock(&shard->mutex);
	return shard;
}

static struct entry *find(struct shard *shard, uint64_t key, struct fs_inode_id id)
{
	INODE_KEY_FOREACH(node, &shard->entries, key) {
		struct entry *entry = container_of(node, struct entry, node);

		if (same_inode(entry->id, id))
			return entry;
	}
	return NULL;
}

static void use(struct entry *entry)
{
	entry->lives = entry->is_directory ? DIRECTORY_LIVES : FILE_LIVES;
}

static void append(struct shard *shard, struct entry *entry)
{
	if (inode_key_add(&shard->entries, &entry->node, &entry->key))
		shard->bytes += size_for(entry->name);
	else
		free(entry);
}

static struct entry *take(struct shard *shard, struct entry *entry)
{
	table_remove(&shard->entries, &entry->node);
	shard->bytes -= size_for(entry->name);
	return entry;
}

static void make_room(struct shard *shard, size_t size)
{
	while (shard->bytes + size > SHARD_BYTES) {
		struct table_node *node = table_oldest(&shard->entries);
		struct entry *oldest = take(shard, container_of(node, struct entry, node));

		if (oldest->lives-- > 0)
			append(shard, oldest);
		else
			free(oldest);
	}
}

static void add(struct shard *shard, uint64_t key, const struct hint *hint, enum hint_need need)
{
	size_t size = size_for(hint->name);
	struct entry *entry = malloc(size);

	if (!entry)
		return;
	*entry = (struct entry){
		.key = key,
		.id = hint->id,
		.parent = hint->parent,
		.handle_tag = hint->handle_tag,
		.epoch = epoch,
		.is_directory = hint->is_directory,
		.lives = need == HINT_NEEDED ? NEW_LIVES : 0,
	};
	memcpy(entry->name, hint->name, size - sizeof(*entry));
	if (hint->is_directory)
		use(entry);
	make_room(shard, size);
	append(shard, entry);
}

void hint_note(uint32_t fs_id, const struct hint *hint, enum hint_need need)
{
	uint64_t key = inode_key(fs_id, hint->id.ino);
	struct shard *shard = lock_shard(key);
	struct entry *old = find(shard, key, hint->id);

	if (old && same_inode(old->parent, hint->parent) && strcmp(old->name, hint->name) == 0) {
		old->handle_tag = hint->handle_tag ?: old->handle_tag;
		old->epoch = epoch;
		if (need == HINT_NEEDED)
			use(old);
	} else if (old) {
		struct hint moved = *hint;

		moved.handle_tag = hint->handle_tag ?: old->handle_tag;
		free(take(shard, old));
		add(shard, key, &moved, HINT_NEEDED);
	} else if (need == HINT_NEEDED || shard->bytes < SHARD_BYTES / 4 * 3) {
		add(shard, key, hint, need);
	}
	mutex_unlock(&shard->mutex);
}

void hint_set_tag(uint32_t fs_id, struct fs_inode_id id, uint64_t handle_tag)
{
	uint64_t key = inode_key(fs_id, id.ino);
	struct shard *shard = lock_shard(key);
	struct entry *entry = find(shard, key, id);

	if (entry)
		entry->handle_tag = handle_tag;
	mutex_unlock(&shard->mutex);
}

void hint_drop(uint32_t fs_id, struct fs_inode_id id)
{
	uint64_t key = inode_key(fs_id, id.ino);
	struct shard *shard = lock_shard(key);
	struct entry *entry = find(shard, key, id);

	if (entry)
		free(take(shard, entry));
	mutex_unlock(&shard->mutex);
}

bool hint_of_inode(uint32_t fs_id, struct fs_inode_id id, struct hint *hint, struct fs_name *name)
{
	uint64_t key = inode_key(fs_id, id.ino);
	struct shard *shard = lock_shard(key);
	struct entry *entry = find(shard, key, id);

	if (entry) {
		use(entry);
		memcpy(name->text, entry->name, strlen(entry->name) + 1);
		*hint = (struct hint){ id, entry->parent, entry->is_directory, name->text,
				       entry->handle_tag };
	}
	mutex_unlock(&shard->mutex);
	return entry != NULL;
}

bool hint_candidate(uint32_t fs_id, uint32_t ino, unsigned int nth,
		    struct hint_candidate *candidate)
{
	uint64_t key = inode_key(fs_id, ino);
	struct shard *shard = lock_shard(key);
	bool found = false;

	INODE_KEY_FOREACH(node, &shard->entries, key) {
		const struct entry *entry = container_of(node, struct entry, node);

		if (nth-- == 0) {
			*candidate = (struct hint_candidate){ entry->id, entry->handle_tag,
							      entry->epoch };
			found = true;
			break;
		}
	}
	mutex_unlock(&shard->mutex);
	return found;
}

void hints_each(uint64_t since, void (*visit)(uint32_t fs_id, const struct hint *hint, void *arg),
		void *arg)
{
	for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
		mutex_lock(&shard->mutex);
		TABLE_FOREACH(node, &shard->entries) {
			const struct entry *entry = container_of(node, struct entry, node);
			struct hint hint = { entry->id, entry->parent, entry->is_directory,
					     entry->name, entry->handle_tag };

			if (entry->epoch >= since)
				visit(entry->key >> 32, &hint, arg);
		}
		mutex_unlock(&shard->mutex);
	}
}

uint64_t hints_new_epoch(void)
{
	return ++epoch;
}

void hints_note_gone(const struct fs_handle *handle, int64_t until)
{
	struct gone *gone = malloc(sizeof(*gone));
	struct table_node *old;

	if (!gone)
		return;
	*gone = (struct gone){ .until = until, .handle = *handle };
	mutex_lock(&gone_mutex);
	old = table_find(&gone_handles, fs_handle_bytes(handle));
	if (!old && table_count(&gone_handles) >= GONE_MAX_HANDLES)
		old = table_oldest(&gone_handles);
	if (old) {
		table_remove(&gone_handles, old);
		free(container_of(old, struct gone, node));
	}
	if (!table_add(&gone_handles, &gone->node, fs_handle_bytes(&gone->handle)))
		free(gone);
	mutex_unlock(&gone_mutex);
}

bool hints_is_gone(struct slice handle)
{
	const struct gone *gone;
	bool has;

	mutex_lock(&gone_mutex);
	gone = container_or_null(table_find(&gone_handles, handle), struct gone, node);
	has = gone && clock_ms() < gone->until;
	mutex_unlock(&gone_mutex);
	return has;
}
