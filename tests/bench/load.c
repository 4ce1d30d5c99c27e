/* Keeping a fixed number of calls in flight on each of a few connections, from one thread. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/client/local.h"

struct connection {
	struct client *client;
	struct session session;
	struct v4_file big;
	struct slot slots[V4_SLOTS];
};

static void give_to_user(const char *path, const char *name)
{
	must(chown(text("%s/%s", path, name).s, BENCH_USER, BENCH_USER));
}

void bench_make_data(const char *path)
{
	int fd = must(open(text("%s/big", path).s, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
	uint8_t block[BENCH_BLOCK];

	memset(block, 'x', sizeof(block));
	for (uint64_t at = 0; at < BENCH_BIG; at += sizeof(block)) {
		memcpy(block, &at, sizeof(at));
		expect(write(fd, block, sizeof(block)) == sizeof(block), "cannot write the data");
	}
	give_to_user(path, "big");
	must(fchmod(fd, 0666)); /* for BENCH_PRINCIPAL */
	local_mkdir(text("%s/d", path).s, 0755);
	give_to_user(path, "d");
	for (int i = 0; i < BENCH_FILES; i++) {
		must(mknod(text("%s/d/f%d", path, i).s, S_IFREG | 0644, 0));
		give_to_user(path, text("d/f%d", i).s);
	}
	must(syncfs(fd));
	close(fd);
}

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

static void find_files(struct run *run, struct connection *conn, const struct target *target)
{
	struct fh root = find_root(conn, run->v4, target);

	run->dir = find(conn, run->v4, &root, "d");
	run->big = find(conn, run->v4, &root, "big");
	for (int i = 0; i < BENCH_FILES; i++) {
		typeof(run->files[0]) *file = &run->files[i];

		snprintf(file->name, sizeof(file->name), "f%d", i);
		file->inode = local_stat(text("%s/d/%s", target->path, file->name).s).st_ino;
		if (run->load.work <= WORK_LOOKUP)
			file->fh = find(conn, run->v4, &run->dir, file->name);
	}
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

static void send_next(struct call *call)
{
	const struct slot *slot = call->user;

	call->client->cred.kerberos = slot->context;
	work_encode(call);
	call_send(call);
}

static void connect_to(struct connection *conn, const struct target *target, const struct run *run)
{
	static unsigned int logins;

	conn->client = client_open(&target->nfs);
	conn->client->cred = cred_sys(BENCH_USER, BENCH_USER);
	if (run->load.flavor)
		present_tickets(conn, &run->load);
	if (run->v4)
		v4_login(&conn->session, conn->client, 1, text("bench-%u", logins++).s);
}

static void disconnect(struct connection *conn, const struct run *run)
{
	if (run->v4) {
		expect(!run->load.size || v4_close(&conn->big) == ST_OK, "cannot close");
		v4_logout(&conn->session);
	}
	for (unsigned int i = 0; i < run->load.depth && run->load.flavor; i++)
		kerberos_free(conn->slots[i].context);
	client_close(conn->client);
}

static void fill_slots(struct run *run, struct connection *conn, unsigned int number)
{
	for (uint32_t i = 0; i < run->load.depth; i++) {
		struct call *call = call_new(conn->client);
		struct slot *slot = &conn->slots[i];

		*slot = (struct slot){
			.run = run,
			.session = &conn->session,
			.context = slot->context,
			.index = i,
			.big = &conn->big,
			.created = { .access = SHARE_WRITE,
				     .create = true,
				     .session = &conn->session,
				     .owner = i },
		};
		snprintf(slot->name, sizeof(slot->name), "t%u.%u", number, i);
		/* A WRITE stamps its data but leaves the rest as it finds it. */
		memset(buffer_reserve(&call->out, run->load.size + KiB), 'x', run->load.size + KiB);
		call->user = slot;
		send_next(call);
	}
}

/* Returns the work done by the time that the calls started before @deadline are answered. */
static uint64_t drive(const struct run *run, struct connection *conns, int64_t deadline)
{
	unsigned int count = run->load.connections, in_flight = count * run->load.depth;
	struct pollfd fds[BENCH_MAX_CONNECTIONS];
	uint64_t done = 0;

	while (in_flight) {
		bool going_on = clock_ns() < deadline;

		for (unsigned int i = 0; i < count; i++) {
			client_flush(conns[i].client, 0);
			expect(!conns[i].client->closed, "the server hung up");
			fds[i] = client_pollfd(conns[i].client);
		}
		expect(poll(fds, count, PATIENCE_MS) > 0, "the server does not answer");
		for (unsigned int i = 0; i < count; i++) {
			if (!(fds[i].revents & ~POLLOUT))
				continue;
			client_step(conns[i].client);
			for (struct call *call; (call = client_take(conns[i].client));) {
				const struct slot *slot = call->user;

				done += work_check(call);
				if (going_on || slot->removing)
					send_next(call);
				else
					in_flight--;
			}
			client_flush(conns[i].client, 0);
		}
	}
	return done;
}

static double processor_us(pid_t pid)
{
	struct timespec spent;
	clockid_t clock;

	expect(clock_getcpuclockid(pid, &clock) == 0, "process %d has gone", pid);
	must(clock_gettime(clock, &spent));
	return (double)spent.tv_sec * 1e6 + (double)spent.tv_nsec / 1e3;
}

struct figures bench_measure(const struct target *target, struct load load, bool v4, double seconds)
{
	struct connection *conns = must_allocate(load.connections * sizeof(*conns));
	struct run *run = must_allocate(sizeof(*run));
	struct figures figures;
	int64_t start;
	double done;

	run->load = load;
	run->v4 = v4;
	for (unsigned int i = 0; i < load.connections; i++)
		connect_to(&conns[i], target, run);
	find_files(run, conns, target);
	for (unsigned int i = 0; i < load.connections && v4 && load.size; i++)
		expect(v4_open(&conns[i].session, &run->big, NULL, &conns[i].big) == ST_OK,
		       "cannot open");

	figures.server_us = processor_us(target->pid);
	figures.client_us = processor_us(getpid());
	start = clock_ns();
	for (unsigned int i = 0; i < load.connections; i++)
		fill_slots(run, &conns[i], i);
	done = (double)drive(run, conns, start + (int64_t)(seconds * 1e9));
	figures.rate = done * 1e9 / (double)(clock_ns() - start);
	figures.server_us = (processor_us(target->pid) - figures.server_us) / done;
	figures.client_us = (processor_us(getpid()) - figures.client_us) / done;

	for (unsigned int i = 0; i < load.connections; i++)
		disconnect(&conns[i], run);
	free(run);
	free(conns);
	return figures;
}
