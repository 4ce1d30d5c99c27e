#include "tests/overload/overload.h"

#include <arpa/inet.h>
#include <sys/resource.h>

static size_t status_bytes(const char *field)
{
	struct buffer status = local_read(text("/proc/%d/status", server->pid).s);
	const char *line = strstr((char *)status.data, field);
	size_t bytes;

	expect(line, "the daemon's status has no %s", field);
	bytes = strtoul(line + strlen(field), NULL, 10) * KiB;
	free(status.data);
	return bytes;
}

size_t daemon_memory(void)
{
	return status_bytes("VmRSS:");
}

size_t daemon_peak_memory(void)
{
	return status_bytes("VmHWM:");
}

static double seconds_on(clockid_t clock)
{
	struct timespec time;

	must(clock_gettime(clock, &time));
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double daemon_seconds(void)
{
	clockid_t clock;

	assert_int_equal(clock_getcpuclockid(server->pid, &clock), 0);
	return seconds_on(clock);
}

double seconds_now(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

void raise_descriptor_limit(void)
{
	struct rlimit files;

	must(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	must(setrlimit(RLIMIT_NOFILE, &files));
}

void assert_served(enum host host)
{
	struct client *from = connect_from(host);
	struct slice content = noise(io_max);
	struct v3_object made;
	struct lockd_lock lock = { from, &made.fh, .svid = 1, .state = 3 };
	struct v3_data data;

	assert_ok(v3_create(from, &root, "served", CREATE_UNCHECKED, V3_MODE(0644), &made));
	assert_ok(v3_write(from, &made.fh, 0, content, WRITE_UNSTABLE, NULL));
	assert_ok(v3_read(from, &made.fh, 0, io_max, &data));
	assert_bytes_equal(data.bytes, content);
	assert_lockd(LOCK, lock, GRANTED);
	assert_lockd(UNLOCK, lock, GRANTED);

	for (uint32_t minor = 0; minor < 2; minor++) {
		struct v4_file *file = open4(log_in_from(host, minor), "served");

		assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
		assert_ok(v4_close(file));
	}
}

/* From an unreserved port. */
static int connect_bare(enum host host)
{
	struct sockaddr_in from = { AF_INET, .sin_addr.s_addr = inet_addr(host_address(host)) };
	struct sockaddr_in to = { AF_INET, htons(PORT_NFS),
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const struct linger reset = { .l_onoff = 1 };
	int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));

	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)));
	must(bind(fd, (struct sockaddr *)&from, sizeof(from)));
	must(connect(fd, (struct sockaddr *)&to, sizeof(to)));
	return fd;
}

bool answers(int fd)
{
	uint32_t null[11] = { htonl(LAST_FRAGMENT | 40), 1,	  0, htonl(2),
			      htonl(PROGRAM_NFS),	 htonl(3) };
	uint32_t reply[7];

	return send(fd, null, sizeof(null), MSG_NOSIGNAL) == sizeof(null) &&
	       recv(fd, reply, sizeof(reply), MSG_WAITALL) == sizeof(reply);
}

size_t flood(enum host host, int *fds, size_t most)
{
	for (size_t count = 0; count < most; count++) {
		fds[count] = connect_bare(host);
		if (!answers(fds[count])) {
			close(fds[count]);
			return count;
		}
	}
	return most;
}

void end_flood(const int *fds, size_t count)
{
	uint64_t before = server_stat(server, "connections");

	for (size_t i = 0; i < count; i++)
		close(fds[i]);
	server_await_stat(server, "connections", 0, before - count);
}

/* A session has few slots, so the client takes as many sessions as it needs. */
void ask_and_never_read(enum host host, int version, const struct fh *file, unsigned int count)
{
	static unsigned int readers;
	struct client_options options = options_from(host);
	struct session *sessions = test_memory((count / V4_SLOTS + 1) * sizeof(*sessions));
	struct client *reader;

	options.receive_buffer = 64 * KiB;
	reader = connect_with(options);
	for (unsigned int i = 0; version == 4 && i * V4_SLOTS < count; i++)
		v4_login(&sessions[i], reader, 1, text("reader-%u", readers++).s);
	for (unsigned int i = 0; i < count; i++) {
		struct call *call = call_new(reader);

		if (version == 4) {
			v4_sequence(call, &sessions[i / V4_SLOTS], i % V4_SLOTS, false);
			v4_put_read(v4_put_fh(call, file), NULL, (uint64_t)i * io_max, io_max);
		} else {
			v3_put_read(call, file, (uint64_t)i * io_max, io_max);
		}
		call_send(call);
	}
	assert_true(client_flush(reader, PATIENCE_MS));
}
