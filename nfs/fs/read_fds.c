#include "nfs/fs/read_fds.h"

#include <stdlib.h>

#include "nfs/fs/private.h"

enum {
	MAX_STREAMS = 32,	    /* of one node */
	MIN_STREAM_READ = 16 * KiB, /* Clients read a stream in larger pieces than this. */
	MIN_STREAM_OFFSET = 2 * MiB,
	REORDERED_READS = 16, /* A stream's calls may overtake one another by this many. */
};

struct read_stream {
	uint64_t next; /* the end of its furthest read */
	uint64_t last_use;
	atomic_int fd; /* -1 until a read has continued the stream */
};

struct read_fds {
	struct mutex mutex; /* covers all but the descriptors */
	uint64_t uses;
	atomic_int direct_fd; /* -1 until it is opened; another negative errno if it cannot be */
	struct read_stream streams[MAX_STREAMS];
};

static atomic_size_t open_fds;

static struct read_fds *read_fds_of(struct fs_node *node)
{
	struct read_fds *fds = node->read_fds, *present = NULL;

	if (fds)
		return fds;
	fds = malloc(sizeof(*fds));
	if (!fds)
		return NULL;
	*fds = (struct read_fds){ .mutex = MUTEX_INIT(RANK_LEAF), .direct_fd = -1 };
	for (size_t i = 0; i < MAX_STREAMS; i++)
		fds->streams[i].fd = -1;
	if (atomic_compare_exchange_strong(&node->read_fds, &present, fds))
		return fds;
	free(fds);
	return present;
}

/* Opens the descriptor for @place, which is -1. The descriptor cache leaves this many spare. */
static int open_into(struct fs_node *node, atomic_int *place, int flags)
{
	const struct fs_inode *inode = fs_inode_of(node);
	int fd, present = -1;

	/* Any further description would end a write delegation. */
	if (open_fds >= fdcache_limit() / 2 || (inode->delegated && inode->writers > 0))
		return -EAGAIN;
	fd = node_reopen(node, O_RDONLY | flags);
	if (fd < 0)
		return fd;
	if (atomic_compare_exchange_strong(place, &present, fd)) {
		open_fds++;
		return fd;
	}
	close(fd);
	return present;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

/* The nearest stream if it is near enough, or else the one that has been idle for longest. */
static struct read_stream *choose_locked(struct read_fds *fds, uint64_t offset, size_t len)
{
	struct read_stream *nearest = fds->streams, *idlest = fds->streams;

	for (struct read_stream *each = fds->streams; each < fds->streams + MAX_STREAMS; each++) {
		if (distance(each->next, offset) < distance(nearest->next, offset))
			nearest = each;
		if (each->last_use < idlest->last_use)
			idlest = each;
	}
	if (distance(nearest->next, offset) <= (uint64_t)REORDERED_READS * len)
		return nearest;
	idlest->next = 0;
	return idlest;
}

int read_fd_for_range(struct fs_node *node, uint64_t offset, size_t len)
{
	bool may_be_stream = len >= MIN_STREAM_READ && offset >= MIN_STREAM_OFFSET;
	struct read_fds *fds = may_be_stream && node->mnt->is_local ? read_fds_of(node) : NULL;
	struct read_stream *stream;
	bool continues;
	int fd;

	if (!fds)
		return node->read_fd;
	mutex_lock(&fds->mutex);
	stream = choose_locked(fds, offset, len);
	continues = stream->next == offset;
	stream->next = MAX(stream->next, offset + len);
	stream->last_use = ++fds->uses;
	mutex_unlock(&fds->mutex);

	fd = stream->fd;
	if (fd < 0 && continues)
		fd = open_into(node, &stream->fd, 0);
	return fd >= 0 ? fd : node->read_fd;
}

int read_fd_for_direct_io(struct fs_node *node)
{
	struct read_fds *fds = node->mnt->is_local ? read_fds_of(node) : NULL;
	int fd = fds ? fds->direct_fd : -EOPNOTSUPP, none = -1;

	if (fd != -1)
		return fd;
	fd = open_into(node, &fds->direct_fd, O_DIRECT);
	if (fd == -EINVAL)
		atomic_compare_exchange_strong(&fds->direct_fd, &none, fd);
	return fd;
}

static void close_if_open(int fd)
{
	if (fd < 0)
		return;
	close(fd);
	open_fds--;
}

void read_fds_free(struct read_fds *fds)
{
	if (!fds)
		return;
	close_if_open(fds->direct_fd);
	for (size_t i = 0; i < MAX_STREAMS; i++)
		close_if_open(fds->streams[i].fd);
	free(fds);
}
