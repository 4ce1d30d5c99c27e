/*
 * Whether a change had its file to itself.
 *
 * A client keeps what it has cached of a file only if it is told that nothing but its own change
 * lay between two readings of the attributes. On an exclusive export every change is one of ours,
 * so counting them settles that, and nobody waits. Inodes share counters, which errs towards "no".
 */
#include "nfs/fs/private.h"

enum {
	TALLY_BITS = 10,
};

static struct tally {
	_Alignas(CACHE_LINE) _Atomic uint32_t begun;
	_Atomic uint32_t ended;
} tallies[1 << TALLY_BITS];

static _Thread_local uint32_t begun_here[1 << TALLY_BITS];

static size_t index_of(struct fs_inode_id id)
{
	return change_hash(id) >> (64 - TALLY_BITS);
}

void alone_note_begun(struct fs_inode_id id)
{
	begun_here[index_of(id)]++;
	tallies[index_of(id)].begun++;
}

void alone_note_ended(struct fs_inode_id id)
{
	tallies[index_of(id)].ended++;
}

void alone_watch(struct fs_inode_id id, struct fs_before *before)
{
	size_t index = index_of(id);
	uint32_t begun = tallies[index].begun;

	before->was_quiet = tallies[index].ended == begun;
	before->index = index;
	before->begun_elsewhere = begun - begun_here[index];
}

bool fs_changed_alone(const struct fs_before *before)
{
	return before->was_quiet &&
	       tallies[before->index].begun - begun_here[before->index] == before->begun_elsewhere;
}
