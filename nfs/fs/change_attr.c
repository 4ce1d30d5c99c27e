/*
 * NFSv4's change attribute, and the ctime that stands in for it in NFSv3.
 *
 * Both rest on ctime, which outlasts the server. But a ctime does not name one state of the file
 * while a change is under way, since the kernel stamps the file first; nor, where timestamps are
 * coarse, until its clock tick is over. During that time clients get provisional values, made
 * unique with the monotonic clock, so that none is ever given again. No counter is involved, and so
 * none can be lost.
 *
 * The step from a provisional value to the final one makes a client drop its cache, even if it made
 * the last change itself. That is avoided where it can be:
 *
 *  - With multigrain timestamps, a ctime that has been read is never used again.
 *  - On an exclusive export every change is ours, so the time of our latest one names the state.
 *  - In a directory that is watched, so does the time of the latest change that we have heard of.
 *  - NFSv3's ctime shows in stat(2), so the client that made the latest change gets the true one.
 */
#include <sys/mman.h>

#include "nfs/fs/local_changes.h"
#include "nfs/fs/private.h"

#define NS_PER_SECOND INT64_C(1000000000)

enum {
	LONGEST_TICK_NS = 10000000,
	PROBES = 4,

	/* The range of what is added to a provisional ctime. It is shorter than any tick. */
	MIN_CTIME_OFFSET_NS = 1000,
	CTIME_OFFSETS = 500000,
};

static bool kernel_is_multigrain;

static int64_t coarse_realtime_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Only a multigrain timestamp can be ahead of the coarse clock. A tick may spoil one probe. */
void change_attr_start(void)
{
	int fd = memfd_create("timestamps", MFD_CLOEXEC);
	struct statx stx;

	if (fd < 0)
		return;
	for (int i = 0; i < PROBES && write(fd, "", 1) == 1 && stat_at(fd, "", &stx) == 0; i++)
		kernel_is_multigrain |= timestamp_ns(stx.stx_ctime) > coarse_realtime_ns();
	close(fd);
}

struct fs_instant change_attr_now(void)
{
	return (struct fs_instant){ clock_ns(), coarse_realtime_ns() };
}

struct fs_instant change_attr_batch_time(struct rpc_batch_epoch batch)
{
	return (struct fs_instant){ batch.began_ns ?: clock_ns(), coarse_realtime_ns() };
}

/* No call tells a file system's granularity, so this is the coarsest that @time could have. */
static int64_t granularity_of(struct statx_timestamp time)
{
	if (time.tv_nsec == 0)
		return time.tv_sec % 2 ? NS_PER_SECOND : 2 * NS_PER_SECOND;
	return time.tv_nsec % LONGEST_TICK_NS ? 1000 : LONGEST_TICK_NS;
}

/* A ctime far in the future comes from another clock, and would stay provisional for too long. */
static bool may_recur(struct statx_timestamp ctime, struct fs_instant read_at)
{
	int64_t ahead = (int64_t)((uint64_t)timestamp_ns(ctime) - (uint64_t)read_at.coarse_real_ns);

	return ahead > -granularity_of(ctime) && ahead < 2 * NS_PER_SECOND;
}

bool change_attr_is_coarse(const struct fs_mount *mnt)
{
	return !kernel_is_multigrain || !mnt->may_be_multigrain;
}

static bool is_coarse(const struct fs_mount *mnt, struct statx_timestamp ctime)
{
	return change_attr_is_coarse(mnt) || ctime.tv_nsec == 0;
}

/* How far apart two changes can be that both get @ctime. */
static int64_t tick_of(struct statx_timestamp ctime)
{
	return granularity_of(ctime) + LONGEST_TICK_NS;
}

void change_attr_note_client(struct fs_inode *inode, uint64_t client)
{
	struct inode_changes *changes = &inode->changes;

	if (changes->last_client != client && atomic_exchange(&changes->last_client, client))
		advance_time(&changes->last_client_since_ns, clock_ns());
}

bool change_attr_ctime_is_shared(const struct fs_node *node, const struct fs_attr *attr)
{
	const struct inode_changes *changes = &fs_inode_of(node)->changes;
	int64_t since_ns = changes->last_client_since_ns;

	return since_ns && is_coarse(node->mnt, attr->stx.stx_ctime) &&
	       since_ns >= changes->last_ended_ns - tick_of(attr->stx.stx_ctime);
}

static bool has_just_changed(const struct fs_caller *caller, const struct fs_inode *inode,
			     struct statx_timestamp ctime, struct fs_instant read_at)
{
	return inode && inode->changes.last_client == caller->client &&
	       inode_changed_since(inode, read_at.monotonic_ns - tick_of(ctime));
}

/* For coarse timestamps: the time of the latest change, if that names the file's state; else 0. */
static int64_t time_of_state(const struct fs_caller *caller, const struct fs_mount *mnt,
			     struct fs_inode *inode, struct statx_timestamp ctime, bool in_tick)
{
	/* A remote file system's ticks cannot be told from our clock, but our changes can be. */
	if (caller->exclusive || (!mnt->is_local && !in_tick))
		return inode->changes.last_ended_ns;
	return local_changes_name_state(inode, timestamp_ns(ctime), in_tick);
}

void change_attr_settle(const struct fs_node *dir, struct statx_timestamp ctime,
			struct fs_instant read_at)
{
	if (is_coarse(dir->mnt, ctime) && !may_recur(ctime, read_at))
		local_changes_settle(dir, timestamp_ns(ctime));
}

void change_attr_set(struct fs_attr *attr, const struct fs_caller *caller,
		     const struct fs_mount *mnt, struct fs_inode *inode, struct fs_instant read_at)
{
	struct statx_timestamp ctime = attr->stx.stx_ctime;
	bool coarse = is_coarse(mnt, ctime), in_tick = coarse && may_recur(ctime, read_at);
	int64_t state_ns = coarse && inode ? time_of_state(caller, mnt, inode, ctime, in_tick) : 0;
	bool changing = inode && (inode_changed_since(inode, read_at.monotonic_ns) ||
				  state_ns >= read_at.monotonic_ns);
	bool provisional = changing || in_tick;

	attr->change = (uint64_t)timestamp_ns(ctime);
	if (state_ns && !changing) {
		attr->change += (uint64_t)state_ns;
		inode_retain(inode);
	} else if (provisional) {
		attr->change += (uint64_t)clock_ns();
	}

	attr->ctime_offset = 0;
	if (provisional && !has_just_changed(caller, inode, ctime, read_at))
		attr->ctime_offset = MIN_CTIME_OFFSET_NS + clock_ns() / 1000 % CTIME_OFFSETS;
}

struct statx_timestamp fs_attr_ctime(const struct fs_attr *attr)
{
	struct statx_timestamp ctime = attr->stx.stx_ctime;

	ctime.tv_nsec += attr->ctime_offset;
	if (ctime.tv_nsec >= NS_PER_SECOND) {
		ctime.tv_nsec -= NS_PER_SECOND;
		ctime.tv_sec++;
	}
	return ctime;
}

bool fs_attr_had_ctime(const struct fs_attr *attr, struct timespec given)
{
	struct statx_timestamp ctime = attr->stx.stx_ctime;
	int64_t offset = (given.tv_sec - (uint32_t)ctime.tv_sec) * NS_PER_SECOND + given.tv_nsec -
			 ctime.tv_nsec;

	return offset == 0 ||
	       (offset >= MIN_CTIME_OFFSET_NS && offset < MIN_CTIME_OFFSET_NS + CTIME_OFFSETS);
}
