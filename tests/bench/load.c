/* Keeping a fixed number of calls in flight on each connection, from one thread. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/bench.h"

enum {
	MAX_WAIT_US = 2000000, /* a longer one counts as this */
	LOOK_UP_ALL_S = 600,
};

struct tally {
	uint64_t work, calls;
	uint32_t waits[MAX_WAIT_US + 1]; /* by microseconds */
};

struct connection {
	struct client *client;
	struct session session;
	struct v4_file big;
	struct slot slots[V4_SLOTS];
};

static struct fh find(struct connection *conn, bool v4, const struct fh *dir, const char *path)
{
	struct fh found;

	if (!v4)
		return v3_walk(conn->client, dir, path);
	expect(v4_walk(&conn->session, dir, path, &found) == ST_OK, "cannot look up %s", path);
	return found;
}

static struct fh find_root(struct connection *conn, bool v4, const struct target *target)
{
	struct client_options options = server_mount_options(target->nfs);
	struct client *mounter;
	struct fh root;

	if (v4)
		return find(conn, v4, NULL, target->path);
	options.port = target->mount_port;
	mounter = client_open(&options);
	expect(mnt_mount(mounter, target->path, &root, NULL) == ST_OK, "cannot mount");
	client_close(mounter);
	return root;
}

static struct fh *find_dirs(struct connection *conn, const struct run *run, const struct fh *root)
{
	const struct file_set *files = run->files;
	struct fh top = find(conn, run->v4, root, files->dir);
	struct fh *dirs = must_allocate(MAX(files->homes, 1) * sizeof(*dirs));

	dirs[0] = top;
	for (unsigned int i = 0; i < files->homes; i++)
		dirs[i] = find(conn, run->v4, &top, text("u%u", i).s);
	return dirs;
}

/*
 * Each slot has a context of its own, so that no call overtakes another of its context. Ganesha's
 * sequence window is 32 calls, its threads overtake one another by more, and it then drops the late
 * call without a word, as RFC 2203 allows. That would cost it a timeout.
 */
static void present_tickets(struct connection *conn, const struct load *load)
{
	for (unsigned int i = 0; i < load->depth; i++)
		conn->slots[i].context = bench_kerberos(conn->client);
	conn->client->cred = cred_kerberos(conn->slots[0].context, load->flavor);
}

static void connect_to(struct connection *conn, const struct target *target, const struct run *run)
{
	static unsigned int logins;
	struct client_options options = target->nfs;

	options.transport = run->load.udp ? TRANSPORT_UDP : TRANSPORT_TCP;
	options.unreserved = true;
	conn->client = client_open(&options);
	conn->client->cred = cred_sys(BENCH_USER, BENCH_USER);
	if (run->load.flavor)
		present_tickets(conn, &run->load);
	if (run->v4)
		v4_login(&conn->session, conn->client, 1, text("bench-%u", logins++).s);
}

/* Gives the slot a lock owner that the server knows, and a byte of its own to lock. */
static void prepare_locks(struct slot *slot)
{
	struct v4_range range = { slot->offset = 2 * (uint64_t)slot->number, 1 };

	slot->own.create = false;
	check_status(v4_open(slot->session, &slot->run->big, NULL, &slot->own));
	check_status(v4_lock(&slot->own, LOCK_EXCLUSIVE, range, NULL));
	check_status(v4_unlock(&slot->own, range));
}

static void prepare_slots(struct run *run, struct connection *conn, unsigned int number)
{
	const struct load *load = &run->load;

	if (run->v4 && load->size && work_is_on_big(load))
		check_status(v4_open(&conn->session, &run->big, NULL, &conn->big));
	for (uint32_t i = 0; i < load->depth; i++) {
		struct slot *slot = &conn->slots[i];

		*slot = (struct slot){
			.run = run,
			.session = &conn->session,
			.context = slot->context,
			.index = i,
			.number = number * load->depth + i,
			.big = &conn->big,
			.own = { .access = load->work == WORK_OPEN ? SHARE_READ : SHARE_WRITE,
				 .create = load->work == WORK_CREATE,
				 .session = &conn->session,
				 .owner = ~(uint64_t)i },
		};
		work_name_temporary(slot);
		if (load->work == WORK_LOCK)
			prepare_locks(slot);
	}
}

static void disconnect(struct connection *conn, const struct run *run)
{
	if (!run->load.flavor)
		conn->client->cred = cred_sys(BENCH_USER, BENCH_USER);
	for (unsigned int i = 0; i < run->load.depth && run->load.work == WORK_LOCK; i++)
		check_status(v4_close(&conn->slots[i].own));
	if (conn->big.session)
		check_status(v4_close(&conn->big));
	if (run->v4)
		v4_logout(&conn->session);
	for (unsigned int i = 0; i < run->load.depth && run->load.flavor; i++)
		kerberos_free(conn->slots[i].context);
	client_close(conn->client);
}

static void send_next(struct call *call, int64_t now)
{
	((struct slot *)call->user)->sent_ns = now;
	work_encode(call);
	call_send(call);
}

static void fill_slots(const struct run *run, struct connection *conn)
{
	for (uint32_t i = 0; i < run->load.depth; i++) {
		struct call *call = call_new(conn->client);
		size_t size = MAX(run->load.size, BENCH_BLOCK) + KiB;

		/* A WRITE stamps its data but leaves the rest as it finds it. */
		memset(buffer_reserve(&call->out, size), 'x', size);
		call->user = &conn->slots[i];
		send_next(call, clock_ns());
	}
	client_flush(conn->client, 0);
}

/* Returns how many of the connection's slots have come to rest. */
static unsigned int take_replies(const struct run *run, struct client *client, int64_t deadline,
				 struct tally *tally)
{
	unsigned int resting = 0;
	int64_t now;

	client_step(client);
	now = clock_ns();
	for (struct call *call; (call = client_take(client));) {
		const struct slot *slot = call->user;

		tally->work += work_check(call);
		tally->calls++;
		tally->waits[MIN((now - slot->sent_ns) / 1000, MAX_WAIT_US)]++;
		if (slot->busy || (now < deadline && (!run->limit || run->begun < run->limit)))
			send_next(call, now);
		else
			resting++;
	}
	return resting;
}

/* Returns once the calls that were started before @deadline are answered. */
static void drive(const struct run *run, struct connection *conns, int64_t deadline,
		  struct tally *tally)
{
	unsigned int count = run->load.connections, in_flight = count * run->load.depth;
	struct pollfd *fds = must_allocate(count * sizeof(*fds));

	for (unsigned int i = 0; i < count; i++) {
		fill_slots(run, &conns[i]);
		fds[i] = client_pollfd(conns[i].client);
	}
	while (in_flight) {
		expect(poll(fds, count, PATIENCE_MS) > 0, "the server does not answer");
		for (unsigned int i = 0; i < count; i++) {
			if (!fds[i].revents)
				continue;
			if (fds[i].revents & ~POLLOUT)
				in_flight -= take_replies(run, conns[i].client, deadline, tally);
			client_flush(conns[i].client, 0);
			expect(!conns[i].client->closed, "the server hung up");
			fds[i] = client_pollfd(conns[i].client);
		}
	}
	free(fds);
}

static double percentile_99(const struct tally *tally)
{
	unsigned int us = 0;

	for (uint64_t seen = tally->waits[0]; seen * 100 < tally->calls * 99;)
		seen += tally->waits[++us];
	return us + 1;
}

/* 0 without a process. */
static double processor_us(pid_t pid)
{
	struct timespec spent;
	clockid_t clock;

	if (!pid)
		return 0;
	expect(clock_getcpuclockid(pid, &clock) == 0, "process %d has gone", pid);
	must(clock_gettime(clock, &spent));
	return (double)spent.tv_sec * 1e6 + (double)spent.tv_nsec / 1e3;
}

/* What a process has read from disks, or 0 without one. */
static double disk_bytes(pid_t pid)
{
	static const char key[] = "read_bytes:";
	FILE *file = pid ? fopen(text("/proc/%d/io", pid).s, "re") : NULL;
	double bytes = 0;

	for (char line[64]; file && fgets(line, sizeof(line), file);) {
		if (strncmp(line, key, strlen(key)) == 0)
			bytes = strtod(line + strlen(key), NULL);
	}
	if (file)
		fclose(file);
	return bytes;
}

static struct figures perform(struct run *run, const struct target *target, double seconds)
{
	unsigned int count = run->load.connections;
	struct connection *conns = must_allocate(count * sizeof(*conns));
	struct tally *tally = must_allocate(sizeof(*tally));
	struct figures figures;
	struct fh root;
	int64_t start;

	for (unsigned int i = 0; i < count; i++)
		connect_to(&conns[i], target, run);
	root = find_root(conns, run->v4, target);
	run->dirs = find_dirs(conns, run, &root);
	run->big = find(conns, run->v4, &root, run->load.huge ? "huge" : "big");
	run->positions = must_allocate(count * sizeof(*run->positions));
	for (unsigned int i = 0; i < count; i++)
		prepare_slots(run, &conns[i], i);

	figures.server_us = processor_us(target->pid);
	figures.client_us = processor_us(getpid());
	figures.disk_bytes = disk_bytes(target->pid);
	start = clock_ns();
	drive(run, conns, start + (int64_t)(seconds * 1e9), tally);
	figures.rate = (double)tally->work * 1e9 / (double)(clock_ns() - start);
	figures.server_us = (processor_us(target->pid) - figures.server_us) / (double)tally->work;
	figures.client_us = (processor_us(getpid()) - figures.client_us) / (double)tally->work;
	figures.disk_bytes = (disk_bytes(target->pid) - figures.disk_bytes) / (double)tally->work;
	figures.p99_us = percentile_99(tally);

	for (unsigned int i = 0; i < count; i++)
		disconnect(&conns[i], run);
	free(run->positions);
	free(run->dirs);
	free(tally);
	free(conns);
	return figures;
}

static struct fh *look_up_all(const struct target *target, const struct run *for_run)
{
	struct run run = *for_run;

	run.load = (struct load){ WORK_LOOKUP, 0, 1, 16, .flavor = run.load.flavor };
	run.limit = run.files->count;
	run.handles = must_allocate(run.limit * sizeof(*run.handles));
	perform(&run, target, LOOK_UP_ALL_S);
	expect(run.begun == run.limit, "looking up the files takes too long");
	return run.handles;
}

struct figures bench_measure(struct target *target, struct load load, bool v4, double seconds)
{
	struct run run = { .load = load, .v4 = v4, .files = data_make(target->path, load.files) };

	if (load.work == WORK_GETATTR || load.work == WORK_SITE ||
	    (load.size && !work_is_on_big(&load)))
		run.handles = target->handles[v4] =
			target->handles[v4] ?: look_up_all(target, &run);
	if (load.cold && load.size)
		run.limit = BENCH_BIG / load.size;
	run.random = (uint64_t)clock_ns();
	if (load.huge)
		data_make_huge(target->path);
	else
		data_settle(target->path, load.cold);
	return perform(&run, target, seconds);
}
