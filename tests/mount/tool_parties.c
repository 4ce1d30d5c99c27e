/*
 * Two clients and a local process take turns with the same files, against a model.
 *
 * Run it as an ordinary user, so that modes bind it. Each command takes one directory as the first
 * client, the second client and the server see it.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tests/mount/tool.h"

enum {
	LOCAL = 2,
	PARTIES = 3,
	NAMES = 2,
	STEPS = 6, /* A file that is recalled gets no delegation for a while, so rounds are short.
		    */
	MAX_SIZE = 6000,
	PATIENCE_US = 30000000,
	SET_DELEGATION = 1040, /* F_SETDELEG */
};

struct file {
	bool exists;
	mode_t mode;
	size_t size;
	uint8_t data[MAX_SIZE];
};

static char **directories;
static struct file files[NAMES];
static size_t round_number;
static uint64_t seed;
static bool local_changes_wait;
static char history[1024];

struct path {
	char s[PATH_MAX];
};

static struct path path_of(int party, int name)
{
	struct path path;

	snprintf(path.s, sizeof(path.s), "%s/%zu-%d", directories[party], round_number, name);
	return path;
}

static size_t pick(size_t limit)
{
	return tool_random(&seed) % limit;
}

static int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void note(const char *what, int party, int name)
{
	size_t len = strlen(history);

	snprintf(history + len, sizeof(history) - len, " %c:%s(%d)", "ABL"[party], what, name);
}

static void require(bool condition)
{
	if (!condition)
		errx(1, "round %zu went wrong, with \"%s\" as the last error, at the end of:%s",
		     round_number, strerror(errno), history);
}

/* The errno that opening with @flags must give, or 0. */
static int verdict(const struct file *file, int flags)
{
	mode_t needed = (flags == O_WRONLY ? 0 : S_IRUSR) | (flags == O_RDONLY ? 0 : S_IWUSR);

	if (!file->exists)
		return ENOENT;
	return (file->mode & needed) == needed ? 0 : EACCES;
}

static bool opens_as_modelled(int party, int name, int flags)
{
	static uint8_t data[MAX_SIZE + 1];
	const struct file *file = &files[name];
	int fd = open(path_of(party, name).s, flags | O_CLOEXEC);
	bool right;

	if (fd < 0)
		return errno == verdict(file, flags);
	right = !verdict(file, flags) &&
		(flags == O_WRONLY || (read(fd, data, sizeof(data)) == (ssize_t)file->size &&
				       memcmp(data, file->data, file->size) == 0));
	close(fd);
	return right;
}

static void await_modelled(int party, int name, int flags)
{
	int64_t deadline = now_us() + PATIENCE_US;

	while (!opens_as_modelled(party, name, flags)) {
		require(now_us() < deadline);
		usleep(100);
	}
}

/* Where the kernel lets a local change go ahead of its recall, the clients must catch up. */
static void settle(int changer)
{
	if (changer != LOCAL || local_changes_wait)
		return;
	for (int i = 0; i < LOCAL * NAMES; i++) {
		await_modelled(i / NAMES, i % NAMES, O_RDONLY);
		await_modelled(i / NAMES, i % NAMES, O_WRONLY);
	}
}

static void read_file(int party, int name)
{
	note("read", party, name);
	require(opens_as_modelled(party, name, O_RDONLY));
}

static void write_file(int party, int name)
{
	struct file *file = &files[name];
	size_t size = 1 + pick(MAX_SIZE);
	int fd = open(path_of(party, name).s, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	bool created = !file->exists;

	note("write", party, name);
	if (created)
		*file = (struct file){ .exists = true, .mode = 0600 };
	require((fd < 0 ? errno : 0) == verdict(file, O_WRONLY));
	if (fd < 0)
		return;
	tool_fill(file->data, size, tool_random(&seed));
	file->size = size > file->size ? size : file->size;
	require(write(fd, file->data, size) == (ssize_t)size && close(fd) == 0);
	if (created)
		settle(party);
}

static void truncate_file(int party, int name)
{
	struct file *file = &files[name];

	note("truncate", party, name);
	if (verdict(file, O_WRONLY)) {
		/* A client sends nothing for a file that is empty already. */
		require(file->size == 0 ||
			open(path_of(party, name).s, O_RDONLY | O_TRUNC | O_CLOEXEC) < 0);
		return;
	}
	file->size = pick(file->size + 1);
	require(truncate(path_of(party, name).s, (off_t)file->size) == 0);
}

static void rename_file(int party, int name)
{
	if (!files[name].exists)
		return;
	note("rename", party, name);
	require(rename(path_of(party, name).s, path_of(party, !name).s) == 0);
	files[!name] = files[name];
	files[name].exists = false;
	settle(party);
}

static void chmod_file(int party, int name)
{
	if (!files[name].exists)
		return;
	note("chmod", party, name);
	files[name].mode = (pick(2) ? S_IRUSR : 0) | (pick(2) ? S_IWUSR : 0);
	require(chmod(path_of(party, name).s, files[name].mode) == 0);
	settle(party);
}

static void remove_file(int party, int name)
{
	if (!files[name].exists)
		return;
	note("remove", party, name);
	require(unlink(path_of(party, name).s) == 0);
	files[name].exists = false;
	settle(party);
}

static bool lock_byte(int fd, off_t byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

static int open_to_lock(int party, int name)
{
	int fd = open(path_of(party, name).s, O_RDWR | O_CLOEXEC);

	require(fd >= 0);
	return fd;
}

/* The party has two owners, whose locks the server may not have heard of until the rival comes. */
static void lock_file(int party, int name)
{
	int first, second, rival;

	if (verdict(&files[name], O_RDWR))
		return;
	note("lock", party, name);
	first = open_to_lock(party, name);
	second = open_to_lock(party, name);
	require(lock_byte(first, 0) && lock_byte(second, 1));
	rival = open_to_lock((party + 1 + (int)pick(PARTIES - 1)) % PARTIES, name);
	require(!lock_byte(rival, 1) && !lock_byte(rival, 0) && lock_byte(rival, 2));
	require(close(first) == 0 && close(second) == 0);
	require(lock_byte(rival, 0) && lock_byte(rival, 1) && close(rival) == 0);
}

static void play_round(void)
{
	static void (*const steps[])(int party, int name) = {
		read_file,   read_file,	 write_file,  truncate_file,
		rename_file, chmod_file, remove_file, lock_file,
	};
	int party = (int)pick(PARTIES);

	history[0] = '\0';
	for (int name = 0; name < NAMES; name++)
		files[name].exists = false;
	for (int name = 0; name < NAMES; name++) {
		write_file(party, name);
		read_file(party == LOCAL ? (int)pick(LOCAL) : party, name);
	}
	for (int step = 0; step < STEPS; step++) {
		party = pick(2) ? party : (int)pick(PARTIES);
		steps[pick(sizeof(steps) / sizeof(steps[0]))](party, (int)pick(NAMES));
	}
	for (int i = 0; i < PARTIES * NAMES; i++)
		read_file(i / NAMES, i % NAMES);
}

static void begin(char **args)
{
	const struct {
		uint32_t flags;
		uint16_t type, pad;
	} reading = { .type = F_RDLCK };
	int fd = (int)tool_must(open(args[LOCAL], O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), "probe");

	directories = args;
	local_changes_wait = fcntl(fd, SET_DELEGATION, &reading) == 0 || errno != EINVAL;
	close(fd);
	printf("this kernel %s F_SETDELEG\n", local_changes_wait ? "has" : "lacks");
}

/* model FIRST SECOND LOCAL ROUNDS SEED */
static void model(char **args)
{
	begin(args);
	seed = tool_number(args[4]);
	for (round_number = 0; round_number < tool_number(args[3]); round_number++)
		play_round();
}

static int compare_times(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/* moment FIRST SECOND LOCAL ROUNDS: for how long a client can open a file after a local chmod. */
static void moment(char **args)
{
	size_t rounds = tool_number(args[3]);
	int64_t *times = tool_alloc(rounds * sizeof(*times));

	begin(args);
	for (round_number = 0; round_number < rounds; round_number++) {
		int64_t changed_at;

		history[0] = '\0';
		files[0].exists = false;
		write_file(0, 0);
		read_file(0, 0);
		require(chmod(path_of(LOCAL, 0).s, 0) == 0);
		changed_at = now_us();
		files[0].mode = 0;
		for (int64_t tried_at = now_us(); !opens_as_modelled(0, 0, O_RDONLY);
		     tried_at = now_us()) {
			require(!local_changes_wait && tried_at - changed_at < PATIENCE_US);
			times[round_number] = tried_at - changed_at;
			usleep(20);
		}
	}
	qsort(times, rounds, sizeof(*times), compare_times);
	printf("the last open with the old rights began after %jd us (median), %jd us (most)\n",
	       (intmax_t)times[rounds / 2], (intmax_t)times[rounds - 1]);
	free(times);
}

int main(int argc, char **argv)
{
	static const struct tool_command commands[] = {
		{ "model", 5, model },
		{ "moment", 4, moment },
		{ 0 },
	};

	return tool_main(commands, argc, argv);
}
