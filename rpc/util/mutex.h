/*
 * Mutexes, and the order in which they are taken.
 *
 * A thread may take a mutex only of a later rank than any that it holds, and so never two of one
 * rank. It holds none across I/O or any other wait: whoever finds an object busy with I/O parks on
 * a wait queue. Checked builds abort on a breach of either rule.
 */
#pragma once

#include <pthread.h>

#include "rpc/util/base.h"

enum mutex_rank {
	RANK_CLIENT_TABLE = 1, /* the tables of NFSv4 clients and of NLM hosts */
	RANK_CLIENT,	       /* one NFSv4 client or NLM host */
	RANK_INODE_TABLE,      /* a shard of the table of inodes */
	RANK_INODE,	       /* one inode's opens, share reservations and locks */
	RANK_SERVICE,	       /* client records, grace, copies, blocked locks */
	RANK_EXPORT_TABLE,     /* the exports in service */
	RANK_EXPORT,	       /* one export's mounts, searches and syncs */
	RANK_CACHE,	       /* descriptors, hints, kept replies, upcalls, GSS contexts */
	RANK_HANDOFF,	       /* the hand-off of a loop */
	RANK_IO_LIMITER,       /* the queues for exports' threads */
	RANK_WAITQ,	       /* a bucket of wait queues */
	RANK_BACKGROUND,       /* the queues of exports' background work */
	RANK_POOL_TABLE,       /* the list of buffer pools */
	RANK_POOL,	       /* one pool of buffers, pipes or threads */
	RANK_LEAF,	       /* any under which no other is taken */
};

struct mutex {
	pthread_mutex_t raw;
	enum mutex_rank rank;
};

#define MUTEX_INIT(its_rank)                        \
	{                                           \
		PTHREAD_MUTEX_INITIALIZER, its_rank \
	}

/* These three do the checking, in checked builds. Call them through the functions below. */
void mutex_note_lock(const struct mutex *mutex);
void mutex_note_unlock(const struct mutex *mutex);
void mutex_check_held(uint32_t ranks, uint32_t expected);

static inline void mutex_init(struct mutex *mutex, enum mutex_rank rank)
{
	*mutex = (struct mutex)MUTEX_INIT(rank);
}

static inline void mutex_lock(struct mutex *mutex)
{
	if (RNFSD_CHECKED)
		mutex_note_lock(mutex);
	pthread_mutex_lock(&mutex->raw);
}

static inline void mutex_unlock(struct mutex *mutex)
{
	if (RNFSD_CHECKED)
		mutex_note_unlock(mutex);
	pthread_mutex_unlock(&mutex->raw);
}

/* Marks a call that can wait for a disk, a network or a name service. */
static inline void might_block(void)
{
	if (RNFSD_CHECKED)
		mutex_check_held(UINT32_MAX, 0);
}

/* Waits for @cond, with @mutex and no other held. It is for threads that serve no request. */
void mutex_wait(struct mutex *mutex, pthread_cond_t *cond);

/* As mutex_wait(), but returns false once clock_ms() has reached @deadline. */
bool mutex_wait_until(struct mutex *mutex, pthread_cond_t *cond, int64_t deadline);
