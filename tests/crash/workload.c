#include "tests/crash/workload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/client/local.h"

static void start_tree(struct workload *workload, const struct server *server, const char *path)
{
	struct client_options options = server_mount_options(server_nfs_options(server));
	struct client *mounter = client_open(&options);
	const struct actor *actor = &workload->actors[DIALECT_3];
	struct ledger *ledger = &workload->ledger;
	struct v3_written written;
	struct fh root;
	uint32_t status = mnt_mount(mounter, path, &root, NULL);

	client_close(mounter);
	for (size_t i = 0; i < LEDGER_DIRS && !status; i++)
		status = act_create(actor, &root, text("dir%zu", i).s, FT_DIR, NULL,
				    &ledger->dirs[i]);
	status = status ?: act_create(actor, &root, "locks", FT_REG, NULL, &ledger->lock_file);
	expect(!status && !act_commit(actor, &ledger->lock_file, &written),
	       "cannot start the tree");
	ledger->verifier = written.verifier;
}

static void log_in(struct workload *workload, struct session *session, uint32_t minor,
		   const char *owner)
{
	uint32_t status = v4_try_login(session, workload->client, minor, owner);

	expect(status == ST_OK, "%s cannot log in: status %u", owner, status);
}

static void finish_reclaiming(struct session *sessions, size_t count)
{
	for (struct session *session = sessions; session < sessions + count; session++)
		expect(session->minor == 0 || v4_reclaim_complete(session) == ST_OK,
		       "RECLAIM_COMPLETE failed");
}

struct workload *workload_open(const struct server *server, const char *path, const char *journal,
			       uint64_t seed)
{
	struct workload *workload = must_allocate(sizeof(*workload));

	workload->journal = must(open(journal, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
	workload->client = workload->actors[DIALECT_3].client = server_connect(server);
	for (enum dialect i = DIALECT_4_0; i < DIALECTS; i++) {
		log_in(workload, &workload->sessions[i], i - DIALECT_4_0, text("worker%u", i).s);
		workload->actors[i] = (struct actor){ workload->client, &workload->sessions[i] };
	}
	for (size_t i = 0; i < LEDGER_HOLDERS; i++)
		log_in(workload, &workload->holders[i], 1 + i % 2, text("holder%zu", i).s);

	if (ledger_load(&workload->ledger, workload->journal))
		workload_audit(workload);
	else
		start_tree(workload, server, path);
	finish_reclaiming(workload->sessions, DIALECTS);
	finish_reclaiming(workload->holders, LEDGER_HOLDERS);

	workload->ledger.random = seed;
	must(ftruncate(workload->journal, 0));
	ledger_append(&workload->ledger, workload->journal);
	return workload;
}

void workload_close(struct workload *workload)
{
	if (!workload)
		return;
	client_close(workload->client);
	close(workload->journal);
	free(workload);
}

uint32_t workload_take_lock(struct workload *workload, size_t holder, bool reclaim)
{
	struct v4_file *file = &workload->locks[holder];
	uint32_t status;

	*file = (struct v4_file){ .reclaim = reclaim };
	status = v4_open(&workload->holders[holder], &workload->ledger.lock_file, NULL, file);
	if (status)
		return status;
	/* A crash between the two calls leaves an open that can be reclaimed, and no lock. */
	status = v4_lock(file, LOCK_EXCLUSIVE, (struct v4_range){ holder, 1 }, NULL);
	if (status && reclaim)
		expect(v4_close(file) == ST_OK, "a reclaimed open cannot be closed");
	return status;
}

uint32_t workload_step(struct workload *workload, const struct step *step, enum dialect dialect)
{
	uint32_t status = step->run(workload, &workload->actors[dialect], step->variant);

	if (status == ST_OK) {
		ledger_promise(&workload->ledger);
		ledger_append(&workload->ledger, workload->journal);
	}
	return status;
}

uint32_t workload_run(struct workload *workload, uint64_t steps)
{
	uint64_t *random = &workload->ledger.random;

	while (steps > 0) {
		const struct step *step = &workload_steps[random_below(random, workload_nsteps)];
		enum dialect dialect =
			random_below(random, 2) ? DIALECT_3 : random_below(random, DIALECTS);
		uint32_t status;

		while (!(step->dialects & 1U << dialect))
			dialect = random_below(random, DIALECTS);
		status = workload_step(workload, step, dialect);
		if (status != ST_OK && status != STEP_IMPOSSIBLE)
			return status;
		steps -= status == ST_OK;
	}
	return ST_OK;
}
