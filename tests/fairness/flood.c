#include "tests/fairness/flood.h"

#define WARM_SIZE (8 * MiB)
#define COLD_SIZE (64 * MiB)
#define BLOCK	  (4 * KiB)

enum {
	LISTED_FILES = 64,
	POLL_MS = 10,
	RDMA_CREDITS = 128, /* further calls would only wait in the client */
};

static void encode_getattr(struct call *call, const struct flood_connection *conn)
{
	v3_start(call, V3_GETATTR, &conn->target, NULL);
}

static void encode_listing(struct call *call, const struct flood_connection *conn)
{
	v3_put_readdir(call, &conn->target, true, &(struct v3_listing){ 0 }, 16 * KiB);
}

static void encode_large_read(struct call *call, const struct flood_connection *conn)
{
	v3_put_read(call, &conn->target, conn->sent * MiB % WARM_SIZE, MiB);
}

/* The block is dropped from the page cache first. */
static void encode_cold_read(struct call *call, const struct flood_connection *conn)
{
	uint64_t offset = (call->client->next_xid * HASH_GOLDEN >> 32) * BLOCK % COLD_SIZE;

	posix_fadvise(conn->local_fd, (off_t)offset, BLOCK, POSIX_FADV_DONTNEED);
	v3_put_read(call, &conn->target, offset, BLOCK);
}

static void encode_stable_write(struct call *call, const struct flood_connection *conn)
{
	uint64_t offset = conn->sent * BLOCK % WARM_SIZE;

	memset(v3_put_write(call, &conn->target, offset, BLOCK, WRITE_FILE_SYNC), 'x', BLOCK);
}

static void encode_create(struct call *call, const struct flood_connection *conn)
{
	v3_put_create(call, &conn->target, text("%ju", (uintmax_t)conn->sent).s, CREATE_GUARDED,
		      V3_MODE(0644));
}

const struct flood_kind getattr_flood = { "GETATTR", 512, "warm", encode_getattr };
const struct flood_kind listing_flood = { "READDIRPLUS", 64, "listed", encode_listing };
const struct flood_kind large_read_flood = { "1 MiB READ", 4, "warm", encode_large_read };
const struct flood_kind cold_read_flood = { "cold READ", 64, "cold", encode_cold_read };
const struct flood_kind stable_write_flood = { "stable WRITE", 64, "written", encode_stable_write };
const struct flood_kind create_flood = { "CREATE", 512, "created/", encode_create };

static void make_data(const char *path, size_t size)
{
	void *data = must_allocate(size);
	uint64_t seed = 1;
	int fd;

	random_fill(&seed, data, size);
	local_write(path, slice_make(data, size), 0666);
	free(data);
	fd = must(open(path, O_RDONLY | O_CLOEXEC));
	must(fsync(fd));
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	close(fd);
}

void flood_make_files(void)
{
	make_data("warm", WARM_SIZE);
	make_data("written", WARM_SIZE);
	make_data("cold", COLD_SIZE);
	local_mkdir("created", 0777);
	local_mkdir("listed", 0777);
	for (int i = 0; i < LISTED_FILES; i++)
		local_write(text("listed/%d", i).s, TEXT, 0666);
}

static void send_next(const struct flood *flood, struct flood_connection *conn, struct call *call)
{
	flood->kind->encode(call, conn);
	conn->sent++;
	call_send(call);
}

static void take_replies(struct flood *flood, struct flood_connection *conn)
{
	client_step(conn->client);
	for (struct call *call; (call = client_take(conn->client));) {
		uint32_t status = get_u32(call_finish(call));

		expect(status == ST_OK, "a %s got the status %u", flood->kind->name, status);
		flood->answers++;
		send_next(flood, conn, call);
	}
}

static void *drive(void *arg)
{
	struct pollfd fds[FLOOD_MAX_CONNECTIONS];
	struct flood *flood = arg;

	while (!flood->stop) {
		for (unsigned int i = 0; i < flood->count; i++) {
			client_flush(flood->connections[i].client, 0);
			expect(!flood->connections[i].client->closed, "the server hung up");
			fds[i] = client_pollfd(flood->connections[i].client);
		}
		must(poll(fds, flood->count, POLL_MS));
		for (unsigned int i = 0; i < flood->count; i++)
			if (fds[i].revents & ~POLLOUT)
				take_replies(flood, &flood->connections[i]);
	}
	return NULL;
}

static void connect_one(const struct flood *flood, struct flood_connection *conn, enum host host)
{
	static unsigned int directories;
	struct client_options options = options_from(host);
	struct text path = text("%s", flood->kind->target);

	if (path.s[strlen(path.s) - 1] == '/') {
		path = text("%s%u", path.s, directories++);
		local_mkdir(path.s, 0777);
	}
	options.unreserved = true;
	conn->client = client_open(&options);
	conn->target = v3_walk(conn->client, &root, path.s);
	conn->local_fd = must(open(path.s, O_RDONLY | O_CLOEXEC));
	for (unsigned int i = 0; i < flood->depth; i++)
		send_next(flood, conn, call_new(conn->client));
}

void flood_start(struct flood *flood, const struct flood_kind *kind, enum host host,
		 unsigned int connections, unsigned int depth)
{
	if (server->transport == TRANSPORT_RDMA)
		depth = MIN(depth, RDMA_CREDITS);
	*flood = (struct flood){ .kind = kind, .count = connections, .depth = depth };
	for (unsigned int i = 0; i < connections; i++)
		connect_one(flood, &flood->connections[i], host);
	expect(pthread_create(&flood->thread, NULL, drive, flood) == 0, "cannot start a thread");
}

void flood_stop(struct flood *flood)
{
	flood->stop = true;
	pthread_join(flood->thread, NULL);
	for (unsigned int i = 0; i < flood->count; i++) {
		client_close(flood->connections[i].client);
		close(flood->connections[i].local_fd);
	}
}
