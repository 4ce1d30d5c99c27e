/* What the benchmark's calls are about, and the checks that both versions share. */
#include <stdio.h>

#include "tests/bench/bench.h"
#include "tests/client/local.h"

enum {
	USUAL_GROUPS = 5,
	SCATTER = 40503, /* odd, so that its multiples reach every block once */
};

bool work_is_on_big(const struct load *load)
{
	return load->work == WORK_LOCK || (load->size && load->files != FILES_MANY);
}

enum stability work_stability(const struct run *run)
{
	return run->load.work == WORK_SYNC ? WRITE_FILE_SYNC : WRITE_UNSTABLE;
}

void check_status(uint32_t status)
{
	expect(status == ST_OK, "a call failed with status %u", status);
}

/* Ganesha runs out of descriptors when many files are read. Any other failure is an error. */
bool is_put_off(const struct run *run, uint32_t status)
{
	if (status == ST_DELAY && run->load.files == FILES_MANY)
		return true;
	check_status(status);
	return false;
}

void check_written(const struct slot *slot, uint32_t count, uint32_t committed)
{
	expect(count == slot->size && committed >= work_stability(slot->run),
	       "a short or unstable WRITE");
}

void check_inode(const struct run *run, size_t file, uint64_t fileid)
{
	expect(file < run->files->count && fileid == run->files->inodes[file],
	       "another file's attributes");
}

void check_entry(const struct run *run, struct slice name, uint64_t fileid)
{
	size_t file = 0;

	if (name.data[0] != 'f')
		return;
	for (size_t i = 1; i < name.len; i++)
		file = 10 * file + name.data[i] - '0';
	check_inode(run, file, fileid);
}

struct cred work_guest(const struct load *load, uint32_t number)
{
	struct cred cred = cred_sys(BENCH_FIRST_GUEST + number, BENCH_FIRST_GUEST + number);

	for (; cred.ngroups + 1 < (load->groups ?: USUAL_GROUPS); cred.ngroups++)
		cred.groups[cred.ngroups] = cred.gid + cred.ngroups;
	cred.groups[cred.ngroups++] = BENCH_PROJECT_GROUP;
	return cred;
}

const struct fh *work_dir(const struct slot *slot)
{
	return &slot->run->dirs[slot->file / files_per_home(slot->run->files)];
}

const struct fh *work_file(const struct slot *slot)
{
	const struct run *run = slot->run;

	return work_is_on_big(&run->load) ? &run->big : &run->handles[slot->file];
}

void work_name_temporary(struct slot *slot)
{
	snprintf(slot->name, sizeof(slot->name), "t%u", slot->number);
}

/* Quicker than snprintf(), which would show in the fastest rows. */
void work_name_file(struct slot *slot)
{
	size_t len = 2;

	for (unsigned int rest = slot->file; rest >= 10; rest /= 10)
		len++;
	slot->name[len] = '\0';
	for (unsigned int rest = slot->file; --len > 0; rest /= 10)
		slot->name[len] = (char)('0' + rest % 10);
	slot->name[0] = 'f';
}

static void choose(struct slot *slot, struct run *run)
{
	const struct load *load = &run->load;

	slot->work = load->work;
	slot->size = load->size ?: BENCH_LISTING;
	slot->user = run->files->homes ? run->begun / files_per_home(run->files)
				       : run->begun % MAX(load->users, 1);
	if (load->size && load->streams) {
		uint64_t stream = slot->number / load->depth;
		uint64_t places = BENCH_HUGE / load->size / load->connections;

		slot->offset = load->size * (stream * places + run->positions[stream]++ % places);
	} else if (load->size && work_is_on_big(load)) {
		uint64_t places = (load->huge ? BENCH_HUGE : BENCH_BIG) / load->size;

		slot->offset = load->size * (run->limit ? run->begun * SCATTER % places
							: random_below(&run->random, places));
	} else if (load->work != WORK_CREATE) {
		slot->file =
			run->limit ? run->begun : random_below(&run->random, run->files->count);
		work_name_file(slot);
	}
	if (load->files != FILES_MILLION || slot->listing.eof)
		slot->listing = (struct v3_listing){ 0 };
	run->begun++;
}

void work_encode(struct call *call)
{
	struct slot *slot = call->user;
	struct run *run = slot->run;

	if (!slot->busy)
		(run->load.work == WORK_SITE ? site_choose : choose)(slot, run);
	if (run->load.users || run->files->homes)
		call->client->cred = work_guest(&run->load, slot->user);
	call->client->cred.kerberos = slot->context;
	(run->v4 ? work4_encode : work3_encode)(call, slot, run);
}

unsigned int work_check(struct call *call)
{
	struct slot *slot = call->user;
	const struct run *run = slot->run;
	enum work work = slot->work;
	unsigned int done = (run->v4 ? work4_check : work3_check)(call, slot, run);

	slot->undoing =
		(work == WORK_CREATE || work == WORK_OPEN || work == WORK_LOCK) && !slot->undoing;
	slot->busy = slot->undoing;
	if (run->load.work != WORK_SITE)
		return done;
	site_advance(slot);
	return MIN(done, 1);
}
