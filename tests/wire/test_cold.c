/*
 * Reads of data that is not in the page cache, through io_uring, threads and direct I/O.
 *
 * Run: cell check host asan
 * Run: cell check host asan FORCE_DEFER=1
 * Run: cell check host tsan
 * Run: cell full host plain TRANSPORT=udp
 * Run: cell full guest asan TRANSPORT=rdma
 */
#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/client/local.h"
#include "tests/harness/harness.h"

enum {
	PAGE = 4 * KiB,
	FILE_SIZE = 6 * MiB + 1234,
	IN_FLIGHT = 8,
	ROUNDS = 12,
	STREAMS = 3,
};

static struct slice content;

static void drop_from_cache(void)
{
	int fd = must(open("file", O_RDONLY | O_CLOEXEC));

	must(fsync(fd));
	must(-posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
	close(fd);
}

static const struct fh *cold_file(void)
{
	const struct fh *file = make_file("file", content = noise(FILE_SIZE), 0644);

	drop_from_cache();
	return file;
}

static const struct fh *direct_file(void)
{
	export_to("*(rw,no_root_squash,direct_read)");
	return cold_file();
}

static size_t cached_pages(void)
{
	unsigned char present[howmany(FILE_SIZE, PAGE)];
	int fd = must(open("file", O_RDONLY | O_CLOEXEC));
	void *map = mmap(NULL, FILE_SIZE, PROT_READ, MAP_SHARED, fd, 0);
	size_t count = 0;

	must(mincore(map, FILE_SIZE, present));
	for (size_t i = 0; i < sizeof(present); i++)
		count += present[i] & 1;
	munmap(map, FILE_SIZE);
	close(fd);
	return count;
}

static struct slice part(uint64_t offset, uint32_t count)
{
	offset = MIN(offset, content.len);
	return slice_make(content.data + offset, MIN(count, content.len - offset));
}

struct range {
	uint64_t offset;
	uint32_t count;
};

/* Most are aligned, and some end past the end of the file. */
static struct range random_range(uint64_t *seed)
{
	uint64_t lot = random_below(seed, 8), offset = random_below(seed, FILE_SIZE);
	uint32_t count = lot < 3 ? PAGE : lot < 5 ? io_max : 1 + random_below(seed, io_max);

	if (lot == 4)
		offset = FILE_SIZE - count / 2;
	return (struct range){ lot == 7 ? offset : offset - offset % PAGE, count };
}

static void read_together(const struct fh *file, uint64_t *seed)
{
	struct range ranges[IN_FLIGHT];
	struct call *calls[IN_FLIGHT];
	struct v3_data data;

	for (int i = 0; i < IN_FLIGHT; i++) {
		ranges[i] = random_range(seed);
		calls[i] = v3_put_read(call_new(client), file, ranges[i].offset, ranges[i].count);
		call_send(calls[i]);
		if (server->transport == TRANSPORT_UDP)
			call_finish(calls[i]);
	}
	for (int i = 0; i < IN_FLIGHT; i++) {
		assert_ok(v3_get_read(calls[i], &data));
		assert_bytes_equal(data.bytes, part(ranges[i].offset, ranges[i].count));
		assert_int_equal(data.eof, ranges[i].offset + ranges[i].count >= FILE_SIZE);
		call_free(calls[i]);
	}
}

static void read_at_random(const struct fh *file)
{
	uint64_t seed = random_seed();

	for (int round = 0; round < ROUNDS; round++) {
		drop_from_cache();
		read_together(file, &seed);
	}
}

static bool uses_io_uring(void)
{
	json_t *status = server_command(server, "status");
	bool uses = json_is_true(json_object_get(status, "io_uring"));

	json_decref(status);
	return uses;
}

static void cold_reads_give_the_right_bytes(void)
{
	read_at_random(cold_file());
}

static void threads_serve_where_io_uring_is_off(void)
{
	assert_false(uses_io_uring());
	read_at_random(cold_file());
	must(unlink("file"));
	read_at_random(direct_file());
}

static void direct_reads_give_the_right_bytes(void)
{
	read_at_random(direct_file());
	assert_true(uses_io_uring());
	assert_true(server_stat(server, "waits.disk_read.waits") > 0);
}

static void direct_reads_leave_the_page_cache_alone(void)
{
	const struct fh *file = direct_file();
	struct v3_data data;

	for (uint64_t offset = 0; offset < FILE_SIZE; offset += MiB) {
		assert_ok(v3_read(client, file, offset, io_max, &data));
		assert_bytes_equal(data.bytes, part(offset, io_max));
	}
	assert_int_equal(cached_pages(), 0);
}

static void a_direct_read_sees_writes_that_are_only_in_the_cache(void)
{
	const struct fh *file = direct_file();
	struct v3_data data;

	for (int i = 0; i < ROUNDS; i++) {
		struct slice fresh = slice_make(content.data + i, PAGE);

		assert_ok(v3_write(client, file, PAGE, fresh, WRITE_UNSTABLE, NULL));
		assert_ok(v3_read(client, file, PAGE, PAGE, &data));
		assert_bytes_equal(data.bytes, fresh);
	}
}

static void one_compound_reads_twice(void)
{
	struct session *session;
	struct call *call;

	direct_file();
	session = log_in(1);
	call = v4_begin(session, handle4(session, "file"));
	v4_put_read(call, NULL, 0, PAGE + 1);
	v4_put_read(call, NULL, MiB, PAGE);
	assert_ok(v4_run(call, OP_READ));
	assert_false(get_bool(call));
	assert_bytes_equal(get_payload(call), part(0, PAGE + 1));
	assert_ok(v4_next(call, OP_READ));
	assert_false(get_bool(call));
	assert_bytes_equal(get_payload(call), part(MiB, PAGE));
}

static void a_client_may_leave_with_reads_in_flight(void)
{
	const struct fh *file = direct_file();

	for (int round = 0; round < ROUNDS; round++) {
		struct client *leaver = connect_another();

		for (uint64_t i = 0; i < IN_FLIGHT; i++)
			call_send(v3_put_read(call_new(leaver), file, i * PAGE, io_max));
		client_flush(leaver, PATIENCE_MS);
		client_disconnect(leaver);
	}
	read_at_random(file);
}

static int descriptors_of_file(void)
{
	DIR *dir = opendir(text("/proc/%d/fd", server->pid).s);
	struct stat file = local_stat("file"), status;
	int count = 0;

	for (struct dirent *entry; (entry = readdir(dir));)
		count += fstatat(dirfd(dir), entry->d_name, &status, 0) == 0 &&
			 status.st_ino == file.st_ino && status.st_dev == file.st_dev;
	closedir(dir);
	return count;
}

/* The kernel reads ahead for each descriptor. The open keeps the file from being closed as idle. */
static void each_stream_has_a_descriptor_of_its_own(void)
{
	const uint32_t size = 16 * KiB;
	const struct fh *file = cold_file();
	struct v4_file open = { .access = SHARE_READ };
	struct session *session = log_in(1);
	struct v3_data data;
	int before;

	assert_ok(v4_open(session, handle4(session, "file"), NULL, &open));
	before = descriptors_of_file();
	for (uint64_t step = 0; step < ROUNDS; step++) {
		for (uint64_t stream = 0; stream < STREAMS; stream++) {
			uint64_t offset = (2 + stream) * MiB + step * size;

			assert_ok(v3_read(client, file, offset, size, &data));
			assert_bytes_equal(data.bytes, part(offset, size));
		}
	}
	assert_int_equal(descriptors_of_file(), before + STREAMS);
	assert_ok(v4_close(&open));
}

static const struct wire_test tests[] = {
	WIRE_TEST(cold_reads_give_the_right_bytes),
	WIRE_TEST(direct_reads_give_the_right_bytes),
	WIRE_TEST(direct_reads_leave_the_page_cache_alone),
	WIRE_TEST(a_direct_read_sees_writes_that_are_only_in_the_cache),
	WIRE_TEST(one_compound_reads_twice, .only = ON_CONNECTIONS),
	WIRE_TEST(a_client_may_leave_with_reads_in_flight, .only = ON_CONNECTIONS),
	WIRE_TEST(each_stream_has_a_descriptor_of_its_own, .only = ON_CONNECTIONS),
	WIRE_TEST(threads_serve_where_io_uring_is_off, .settings = "io_uring = false;"),
};

WIRE_MAIN(tests)
