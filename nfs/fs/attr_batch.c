/*
 * One statx() for the calls that wait together.
 *
 * Calls that arrive in a batch often ask about one file: a run of READs, look-ups in a directory,
 * a LOOKUP and its GETATTR. Attributes that were read after a call arrived are a current answer to
 * it, so they are used until the moment ends (see rpc_batch_epoch()) or the file is changed through
 * us. This is no cache: a call never gets attributes from before it was sent.
 */
#include "nfs/fs/private.h"

enum {
	SIGHTINGS = 8
};

static _Thread_local struct sighting {
	uint64_t moment, serial;
	uint32_t count;
	struct statx stx;
} sightings[SIGHTINGS];

const struct statx *sighting_of(const struct fs_node *node, uint32_t count)
{
	const struct sighting *sighting = &sightings[node->serial % SIGHTINGS];

	if (sighting->serial != node->serial || sighting->moment != rpc_batch_epoch() ||
	    sighting->count != count)
		return NULL;
	return &sighting->stx;
}

/* @count is the file's change_count() from before @stx was read. */
void sighting_note(const struct fs_node *node, const struct statx *stx, uint32_t count)
{
	struct sighting *sighting = &sightings[node->serial % SIGHTINGS];
	uint64_t moment = rpc_batch_epoch();

	/* Other file systems may answer each user differently. */
	if (!moment || !node->mnt->is_local)
		return;
	sighting->moment = moment;
	sighting->serial = node->serial;
	sighting->count = count;
	sighting->stx = *stx;
}
