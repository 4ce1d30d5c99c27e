/* Whole-file locks. A command that keeps one prints "locked", and lets go on SIGTERM. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tests/mount/tool.h"

enum {
	RECORD_SIZE = 10007,
	RECORDS_PER_SYNC = 8,
	MAX_RECORDS = 100000,
	PAUSE_NS = 20 * 1000 * 1000,
	LONG_PAUSE_NS = 250 * 1000 * 1000,
	STALL_S = 5,
};

static sigset_t release;

static void set_lock(int fd, int command, short type)
{
	tool_must(fcntl(fd, command, &(struct flock){ .l_type = type }), "lock");
}

static int open_locked(const char *path, int command)
{
	int fd = tool_must(open(path, O_RDWR | O_CREAT, 0644), path);

	set_lock(fd, command, F_WRLCK);
	puts("locked");
	fflush(stdout);
	return fd;
}

static void unlock_and_close(int fd)
{
	tool_must(fsync(fd), "fsync");
	set_lock(fd, F_SETLK, F_UNLCK);
	tool_must(close(fd), "close");
}

/* try FILE */
static void try_lock(char **args)
{
	unlock_and_close(open_locked(args[0], F_SETLK));
}

/* hold FILE: the client fails the last write if it has lost the lock meanwhile. */
static void hold(char **args)
{
	int fd = open_locked(args[0], F_SETLKW);

	tool_must(sigwaitinfo(&release, NULL), "sigwaitinfo");
	tool_write(fd, "held", 4, 0);
	unlock_and_close(fd);
}

static void append_records(const char *path, struct timespec pause, bool tell_stalls)
{
	int fd = open_locked(path, F_SETLKW);
	uint8_t record[RECORD_SIZE];
	size_t count = 0;

	while (count < MAX_RECORDS && sigtimedwait(&release, NULL, &pause) < 0) {
		time_t began = time(NULL);

		tool_fill(record, sizeof(record), count);
		tool_write(fd, record, sizeof(record), count * sizeof(record));
		if (++count % RECORDS_PER_SYNC == 0)
			tool_must(fsync(fd), "fsync");
		else
			tool_must(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE), "writeback");
		if (tell_stalls && time(NULL) - began >= STALL_S)
			dprintf(STDOUT_FILENO, "stalled %jd s\n", (intmax_t)(time(NULL) - began));
	}
	unlock_and_close(fd);
	printf("%zu\n", count);
}

/* write FILE: appends records, and prints how many. */
static void write_records(char **args)
{
	append_records(args[0], (struct timespec){ .tv_nsec = PAUSE_NS }, false);
}

/* trickle FILE: the same but slowly, and prints each long wait for the server. */
static void trickle(char **args)
{
	append_records(args[0], (struct timespec){ .tv_nsec = LONG_PAUSE_NS }, true);
}

/* verify FILE RECORDS */
static void verify(char **args)
{
	int fd = tool_must(open(args[0], O_RDONLY), args[0]);
	size_t count = tool_number(args[1]);
	uint8_t record[RECORD_SIZE];

	for (size_t i = 0; i < count; i++) {
		tool_fill(record, sizeof(record), i);
		tool_expect(fd, record, sizeof(record), sizeof(record), i * sizeof(record));
	}
	tool_expect(fd, "", 0, 1, count * sizeof(record));
}

int main(int argc, char **argv)
{
	static const struct tool_command commands[] = {
		{ "try", 1, try_lock },	   { "hold", 1, hold },	    { "write", 1, write_records },
		{ "trickle", 1, trickle }, { "verify", 2, verify }, { 0 },
	};

	sigemptyset(&release);
	sigaddset(&release, SIGTERM);
	sigprocmask(SIG_BLOCK, &release, NULL);
	return tool_main(commands, argc, argv);
}
