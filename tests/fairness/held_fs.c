#define FUSE_USE_VERSION 31

#include "tests/fairness/held_fs.h"

#include <fuse3/fuse_lowlevel.h>
#include <pthread.h>

#include "tests/client/client.h"
#include "tests/client/local.h"
#include "tests/harness/gate.h"

enum {
	FIRST_FILE = FUSE_ROOT_ID + 1,
	FILE_SIZE = 1 << 30,
	TRUSTED_S = 3600,
	GATE_POLL_MS = 10,
};

struct held {
	fuse_req_t req;
	uint64_t offset;
	bool is_read;
	TAILQ_ENTRY(held) link;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, held) queue = TAILQ_HEAD_INITIALIZER(queue);
static atomic_size_t held_count;
static struct fuse_session *session;

static struct stat attributes_of(fuse_ino_t ino)
{
	return (struct stat){
		.st_ino = ino,
		.st_mode = ino == FUSE_ROOT_ID ? S_IFDIR | 0777 : S_IFREG | 0666,
		.st_nlink = 1,
		.st_size = FILE_SIZE,
	};
}

static void on_init(void *context, struct fuse_conn_info *conn)
{
	conn->want |= FUSE_CAP_EXPORT_SUPPORT;
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct fuse_entry_param entry = { .attr_timeout = TRUSTED_S, .entry_timeout = TRUSTED_S };

	if (name[0] == '.')
		entry.ino = name[1] ? FUSE_ROOT_ID : parent;
	else
		entry.ino = FIRST_FILE + strtoul(name, NULL, 10);
	entry.attr = attributes_of(entry.ino);
	fuse_reply_entry(req, &entry);
}

static void on_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
	struct stat st = attributes_of(ino);

	fuse_reply_attr(req, &st, TRUSTED_S);
}

static void on_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *st, int which,
		       struct fuse_file_info *file)
{
	on_getattr(req, ino, file);
}

static void on_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
	file->direct_io = 1;
	fuse_reply_open(req, file);
}

static void hold(fuse_req_t req, uint64_t offset, bool is_read)
{
	struct held *held = must_allocate(sizeof(*held));

	*held = (struct held){ .req = req, .offset = offset, .is_read = is_read };
	pthread_mutex_lock(&mutex);
	TAILQ_INSERT_TAIL(&queue, held, link);
	held_count++;
	pthread_mutex_unlock(&mutex);
}

static void on_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
		    struct fuse_file_info *file)
{
	hold(req, (uint64_t)offset, true);
}

static void on_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *file)
{
	hold(req, 0, false);
}

/* A read gets one byte. False if nothing is held. */
static bool release(uint64_t *offset)
{
	struct held *held;

	pthread_mutex_lock(&mutex);
	held = TAILQ_FIRST(&queue);
	if (held) {
		TAILQ_REMOVE(&queue, held, link);
		held_count--;
	}
	pthread_mutex_unlock(&mutex);
	if (!held)
		return false;
	if (held->is_read)
		fuse_reply_buf(held->req, "h", 1);
	else
		fuse_reply_err(held->req, 0);
	*offset = held->offset;
	free(held);
	return true;
}

static void *serve(void *unused)
{
	struct pollfd device = { .fd = fuse_session_fd(session), .events = POLLIN };
	static struct fuse_buf buffer;
	uint64_t offset;

	for (;;) {
		if (poll(&device, 1, GATE_POLL_MS) > 0 &&
		    fuse_session_receive_buf(session, &buffer) > 0)
			fuse_session_process_buf(session, &buffer);
		while (access(GATE_FUSE, F_OK) != 0 && release(&offset))
			continue;
	}
	return NULL;
}

void held_fs_mount(void)
{
	static const struct fuse_lowlevel_ops ops = {
		.init = on_init,
		.lookup = on_lookup,
		.getattr = on_getattr,
		.setattr = on_setattr,
		.open = on_open,
		.read = on_read,
		.fsync = on_fsync,
	};
	char *argv[] = { "held_fs", "-oallow_other", NULL };
	struct fuse_args args = FUSE_ARGS_INIT(2, argv);
	pthread_t thread;

	if (session)
		return;
	if (!local_exists("/dev/fuse"))
		local_run((const char *[]){ "modprobe", "fuse", NULL });
	local_mkdir(HELD_FS_DIR, 0755);
	session = fuse_session_new(&args, &ops, sizeof(ops), NULL);
	fuse_opt_free_args(&args);
	expect(session && fuse_session_mount(session, HELD_FS_DIR) == 0, "cannot mount FUSE");
	/* A request that poll() announced may have been withdrawn since. */
	must(fcntl(fuse_session_fd(session), F_SETFL, O_NONBLOCK));
	expect(pthread_create(&thread, NULL, serve, NULL) == 0, "cannot start a thread");
	pthread_detach(thread);
}

void held_fs_await(size_t count)
{
	for (int64_t deadline = clock_ms() + PATIENCE_MS; held_count < count; sleep_ms(1))
		expect(clock_ms() < deadline, "%zu operations are held, not %zu",
		       (size_t)held_count, count);
}

uint64_t held_fs_release_oldest(void)
{
	uint64_t offset;

	held_fs_await(1);
	expect(release(&offset), "the gate is open");
	return offset;
}
