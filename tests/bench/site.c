/*
 * A site's mix of calls, in the proportions of SPECsfs2008. Each slot acts for one user, in that
 * user's directory. On NFSv4 an OPEN comes before each READ or WRITE and a CLOSE after it, and
 * each of the three counts as a call.
 */
#include "tests/bench/bench.h"
#include "tests/client/local.h"

enum {
	SITE_LISTING = 8 * KiB,
	FRACTION_BITS = 24,
};

/* CREATE is followed by REMOVE, so the two make up the hundred. */
static const struct {
	enum work work;
	unsigned int percent;
} mix[] = {
	{ WORK_GETATTR, 27 }, { WORK_LOOKUP, 24 }, { WORK_READ, 18 },
	{ WORK_ACCESS, 11 },  { WORK_WRITE, 10 },  { WORK_SETATTR, 4 },
	{ WORK_READDIR, 3 },  { WORK_CREATE, 1 },  { WORK_FSSTAT, 1 },
};

static enum work choose_work(struct run *run)
{
	uint64_t lot = random_below(&run->random, 99);
	size_t i = 0;

	for (; lot >= mix[i].percent; i++)
		lot -= mix[i].percent;
	return mix[i].work;
}

static unsigned int choose_skewed(struct run *run, unsigned int count)
{
	uint64_t fraction = random_below(&run->random, 1 << FRACTION_BITS);
	uint64_t scaled = (uint64_t)count << FRACTION_BITS;

	for (unsigned int i = 0; i < run->load.skew; i++)
		scaled = scaled * fraction >> FRACTION_BITS;
	return (unsigned int)(scaled >> FRACTION_BITS);
}

void site_choose(struct slot *slot, struct run *run)
{
	const struct file_set *files = run->files;
	enum work work = choose_work(run);
	bool opens = run->v4 && (work == WORK_READ || work == WORK_WRITE);

	slot->user = slot->number % run->load.users;
	slot->file = slot->user % files->homes * files_per_home(files) +
		     choose_skewed(run, files_per_home(files));
	slot->size = work == WORK_READDIR ? SITE_LISTING
		     : work == WORK_READ  ? (uint32_t)files->size
					  : BENCH_BLOCK;
	slot->offset = 0;
	if (work == WORK_WRITE)
		slot->offset = BENCH_BLOCK * random_below(&run->random, files->size / BENCH_BLOCK);
	slot->listing = (struct v3_listing){ 0 };
	slot->work = opens ? WORK_OPEN : work;
	slot->then = work;
	slot->own.access = work == WORK_READ ? SHARE_READ : SHARE_WRITE;
	slot->own.create = work == WORK_CREATE;
	(work == WORK_CREATE ? work_name_temporary : work_name_file)(slot);
}

void site_advance(struct slot *slot)
{
	if (slot->work == WORK_OPEN && slot->undoing) {
		slot->work = slot->then;
		slot->undoing = false;
	} else if (slot->run->v4 && (slot->work == WORK_READ || slot->work == WORK_WRITE)) {
		slot->work = WORK_OPEN;
		slot->undoing = slot->busy = true;
	}
}
