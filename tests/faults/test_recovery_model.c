/*
 * Random locks, crashes and reclaims by clients of NFSv4.0, NFSv4.1 and NLM, against the rule of
 * the grace period: a lock can always be reclaimed, nobody gets one on its file until it has been,
 * and no other file waits. $SEED picks the steps, and $EPISODES how many runs there are.
 *
 * Run: cell check host asan
 * Run: cell full host tsan EPISODES=30
 */
#include "tests/faults/rig.h"
#include "tests/side/nlm.h"

enum {
	PARTIES = 5,
	FILES_EACH = 3, /* few enough for each to be on record by itself */
	FILES = PARTIES + FILES_EACH - 1,
	BYTES = 3,
	STEPS = 150,
	NLM = 3,
};

enum mode {
	FREE,
	SHARED,
	EXCLUSIVE,
};

/* What one client has on one file. */
struct stake {
	struct v4_file open;
	bool is_open;
	enum mode modes[BYTES];
	bool unreclaimed[BYTES];
	unsigned int requests; /* for locks, that the server may have put on record */
	bool may_be_awaited;
};

struct party {
	uint32_t version; /* NFSv4's minor version, or NLM */
	struct session *session;
	struct lockd_lock process;
	struct text name;
	bool logged_in, complete;
	struct stake stakes[FILES];
};

enum outcome {
	GRANTED,
	DENIED,
	HELD_BACK,
};

static uint64_t seed;
static struct party parties[PARTIES];
static const struct fh *files[FILES];
static unsigned int outcomes[3], reclaims, granted_in_grace;

static size_t pick(size_t count)
{
	return (size_t)random_below(&seed, count);
}

static struct lockd_lock nlm_request(const struct party *party, size_t file, size_t byte)
{
	struct lockd_lock lock = lockd_part(party->process, byte, 1);

	lock.fh = files[file];
	return lock;
}

static enum outcome request_lock(struct party *party, size_t file, size_t byte, enum mode mode,
				 bool reclaim)
{
	struct v4_file *open = &party->stakes[file].open;
	struct lockd_lock lock = nlm_request(party, file, byte);
	uint32_t status;

	if (party->version == NLM) {
		lock.shared = mode == SHARED;
		lock.reclaim = reclaim;
		status = lockd_run(LOCKD_LOCK, lock);
		assert_true(status == LCK_GRANTED || status == LCK_DENIED || status == LCK_GRACE);
		return status == LCK_GRANTED ? GRANTED : status == LCK_DENIED ? DENIED : HELD_BACK;
	}
	open->reclaim = reclaim;
	status = v4_lock(open, mode == SHARED ? LOCK_SHARED : LOCK_EXCLUSIVE,
			 (struct v4_range){ byte, 1 }, NULL);
	expect(status == ST_OK || status == ST_DENIED || status == ST_GRACE, "LOCK gave %u",
	       status);
	return status == ST_OK ? GRANTED : status == ST_DENIED ? DENIED : HELD_BACK;
}

/* An ordinary open never waits, and can always be reclaimed. */
static void have_open(struct party *party, size_t file)
{
	struct stake *stake = &party->stakes[file];

	if (party->version == NLM || stake->is_open)
		return;
	stake->open =
		(struct v4_file){ .reclaim = stake->open.session, .owner = stake->open.owner };
	assert_ok(v4_open(party->session, stake->open.reclaim ? files[file] : &root,
			  stake->open.reclaim ? NULL : text("%zu", file).s, &stake->open));
	stake->is_open = true;
}

static void come_back(struct party *party)
{
	struct session *session = party->session;

	if (party->logged_in)
		return;
	client_reconnect(session ? session->client : party->process.client);
	if (session)
		assert_ok(v4_try_login(session, session->client, session->minor,
				       text("%s", session->owner).s));
	party->logged_in = true;
}

static bool has_unreclaimed(const struct stake *stake)
{
	return memchr(stake->unreclaimed, true, BYTES);
}

/* A file's only lock is on record exactly, so the server knows when it is back. */
static void reclaim(struct party *party, size_t file, size_t byte)
{
	struct stake *stake = &party->stakes[file];

	if (!stake->unreclaimed[byte])
		return;
	have_open(party, file);
	assert_int_equal(request_lock(party, file, byte, stake->modes[byte], true), GRANTED);
	stake->unreclaimed[byte] = false;
	stake->may_be_awaited = stake->requests > 1;
	reclaims++;
}

static void complete(struct party *party)
{
	for (size_t file = 0; file < FILES; file++) {
		if (party->stakes[file].open.session)
			have_open(party, file);
		for (size_t byte = 0; byte < BYTES; byte++)
			reclaim(party, file, byte);
		party->stakes[file].may_be_awaited = false;
	}
	assert_ok(v4_reclaim_complete(party->session));
	party->complete = true;
}

static void lock(struct party *party, size_t file, size_t byte, enum mode mode)
{
	bool must_wait = false, may_wait = false, conflicts = false, any_awaited = false;
	enum outcome outcome;

	for (const struct party *each = parties; each < parties + PARTIES; each++) {
		const struct stake *stake = &each->stakes[file];

		must_wait |= has_unreclaimed(stake);
		may_wait |= stake->may_be_awaited;
		conflicts |= each != party && stake->modes[byte] &&
			     MAX(stake->modes[byte], mode) == EXCLUSIVE;
		for (size_t other = 0; other < FILES; other++)
			any_awaited |= has_unreclaimed(&each->stakes[other]);
	}
	have_open(party, file);
	outcome = request_lock(party, file, byte, mode, false);
	if (must_wait)
		assert_int_equal(outcome, HELD_BACK);
	else if (!may_wait || outcome != HELD_BACK)
		assert_int_equal(outcome, conflicts ? DENIED : GRANTED);
	outcomes[outcome]++;
	granted_in_grace += outcome == GRANTED && any_awaited;
	party->stakes[file].requests += outcome != HELD_BACK;
	if (outcome == GRANTED)
		party->stakes[file].modes[byte] = mode;
}

static void unlock(struct party *party, size_t file, size_t byte)
{
	struct stake *stake = &party->stakes[file];

	if (!stake->modes[byte] || has_unreclaimed(stake))
		return;
	if (party->version == NLM)
		assert_lockd(UNLOCK, nlm_request(party, file, byte), GRANTED);
	else
		assert_ok(v4_unlock(&stake->open, (struct v4_range){ byte, 1 }));
	stake->modes[byte] = FREE;
}

static void crash(void)
{
	server_kill(server);
	start_again();
	for (struct party *party = parties; party < parties + PARTIES; party++) {
		party->logged_in = party->complete = false;
		for (struct stake *stake = party->stakes; stake < party->stakes + FILES; stake++) {
			stake->is_open = false;
			stake->may_be_awaited = stake->requests > 0;
			for (size_t byte = 0; byte < BYTES; byte++)
				stake->unreclaimed[byte] = stake->modes[byte];
		}
	}
}

static void step(size_t absent)
{
	size_t index = pick(PARTIES), file = index + pick(FILES_EACH), byte = pick(BYTES);
	struct party *party = &parties[index];

	if (index == absent && !party->logged_in)
		return;
	come_back(party);
	if (party->stakes[file].unreclaimed[byte] || pick(4) == 0) {
		for (; byte < BYTES; byte++)
			reclaim(party, file, byte);
	} else if (party->version == 1 && !party->complete) {
		if (pick(3) == 0)
			complete(party);
	} else if (pick(4) == 0) {
		unlock(party, file, byte);
	} else {
		lock(party, file, byte, pick(2) ? SHARED : EXCLUSIVE);
	}
}

static void begin_episode(void)
{
	static const uint32_t versions[] = { 0, 1, NLM };

	server_stop(server);
	local_remove_tree(server_path(server, "state/records").s);
	start_again();
	for (size_t i = 0; i < PARTIES; i++) {
		struct party *party = &parties[i];

		*party = (struct party){ versions[pick(3)], .logged_in = true, .complete = true };
		if (party->version != NLM) {
			party->session = log_in(party->version);
			continue;
		}
		party->process = lockd_process(ALPHA, NULL);
		party->name = text("host%zu", i);
		party->process.host = party->name.s;
	}
}

static void only_what_could_conflict_waits(void)
{
	unsigned long episodes = strtoul(getenv("EPISODES") ?: "8", NULL, 10);

	seed = random_seed();
	for (size_t file = 0; file < FILES; file++)
		files[file] = make_file(text("%zu", file).s, TEXT, 0666);
	while (episodes-- > 0) {
		size_t absent = pick(PARTIES), first_crash = 5 + pick(STEPS / 4);

		begin_episode();
		for (size_t i = 0; i < STEPS; i++) {
			if (i == first_crash || (i > first_crash && pick(STEPS / 2) == 0))
				crash();
			step(absent);
		}
		come_back(&parties[absent]);
		for (size_t i = 0; i < (size_t)FILES * BYTES; i++)
			reclaim(&parties[absent], i / BYTES, i % BYTES);
	}
	print_message("# %u granted (%u beside unreclaimed locks), %u denied, %u held back, %u "
		      "reclaimed\n",
		      outcomes[GRANTED], granted_in_grace, outcomes[DENIED], outcomes[HELD_BACK],
		      reclaims);
	assert_true(granted_in_grace && outcomes[DENIED] && outcomes[HELD_BACK] && reclaims);
}

static const struct wire_test tests[] = {
	WIRE_TEST(only_what_could_conflict_waits, .settings = "lease = 600; grace = 600;",
		  .fresh = true),
};

WIRE_MAIN(tests)
