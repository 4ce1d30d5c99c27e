#include "tests/hang/trap.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	MAX_HUNG = 4096,
	DEFAULT_PATIENCE_MS = 20000,
	TICK_MS = 100,
	PAGE = 4096,
};

/* For each argument: f is a descriptor, p a path from the descriptor before it, - anything else. */
#define CALL(name, arguments)                \
	{                                    \
		SYS_##name, #name, arguments \
	}

static const struct file_call {
	long number;
	const char *name, *arguments;
} file_calls[] = {
	CALL(close, "f"),
	CALL(copy_file_range, "f-f"),
	CALL(faccessat, "fp"),
	CALL(faccessat2, "fp"),
	CALL(fadvise64, "f"),
	CALL(fallocate, "f"),
	CALL(fchmod, "f"),
	CALL(fchmodat, "fp"),
	CALL(fchown, "f"),
	CALL(fchownat, "fp"),
	CALL(fcntl, "f"),
	CALL(fdatasync, "f"),
	CALL(fgetxattr, "f"),
	CALL(flistxattr, "f"),
	CALL(flock, "f"),
	CALL(fremovexattr, "f"),
	CALL(fsetxattr, "f"),
	CALL(fstat, "f"),
	CALL(fstatfs, "f"),
	CALL(fsync, "f"),
	CALL(ftruncate, "f"),
	CALL(getdents64, "f"),
	CALL(getxattr, "p"),
	CALL(ioctl, "f"),
	CALL(lgetxattr, "p"),
	CALL(linkat, "fpfp"),
	CALL(listxattr, "p"),
	CALL(lseek, "f"),
	CALL(mkdirat, "fp"),
	CALL(mknodat, "fp"),
	CALL(name_to_handle_at, "fp"),
	CALL(newfstatat, "fp"),
	CALL(open_by_handle_at, "f"),
	CALL(openat, "fp"),
	CALL(openat2, "fp"),
	CALL(pread64, "f"),
	CALL(preadv, "f"),
	CALL(preadv2, "f"),
	CALL(pwrite64, "f"),
	CALL(pwritev, "f"),
	CALL(pwritev2, "f"),
	CALL(quotactl_fd, "f"),
	CALL(read, "f"),
	CALL(readlinkat, "fp"),
	CALL(removexattr, "p"),
	CALL(renameat2, "fpfp"),
	CALL(sendfile, "ff"),
	CALL(setxattr, "p"),
	CALL(splice, "f-f"),
	CALL(statfs, "p"),
	CALL(statx, "fp"),
	CALL(symlinkat, "-fp"),
	CALL(syncfs, "f"),
	CALL(truncate, "p"),
	CALL(unlinkat, "fp"),
	CALL(utimensat, "fp"),
	CALL(write, "f"),
	CALL(writev, "f"),
#ifdef SYS_open /* Newer architectures have only the calls above. */
	CALL(access, "p"),
	CALL(chmod, "p"),
	CALL(chown, "p"),
	CALL(readlink, "p"),
	CALL(renameat, "fpfp"),
	CALL(sync_file_range, "f"),
#endif
};

/* Shared between the test and the supervisor. */
static struct trap {
	pthread_mutex_t mutex;
	atomic_int listener; /* the test's descriptor, until the supervisor has a copy */
	pid_t pid;	     /* 0 while it is not armed */
	dev_t device;
	unsigned int calls_left;
	bool wide, overdue;
	const char *only, *caught;
	int64_t counted_at, heard_at;
	size_t nhung;
	uint64_t hung[MAX_HUNG];
} * trap;

static bool is_on_device(const char *path, int flags)
{
	struct stat st;

	return fstatat(AT_FDCWD, path, &st, flags) == 0 && st.st_dev == trap->device;
}

/* Reads page by page, since a string may end just before one that is not mapped. */
static struct text read_memory(pid_t thread, uintptr_t address)
{
	struct text bytes = { "" };
	size_t most = sizeof(bytes.s) / 2, first = MIN(most, PAGE - address % PAGE);
	/* NOLINTBEGIN(performance-no-int-to-ptr): the addresses are another process's. */
	struct iovec from[] = { { (void *)address, first },
				{ (void *)(address + first), most - first } };
	/* NOLINTEND(performance-no-int-to-ptr) */

	process_vm_readv(thread, &(struct iovec){ bytes.s, most }, 1, from, 2, 0);
	return bytes;
}

static bool path_is_on_device(pid_t thread, int dir_fd, const char *path, int flags)
{
	static const char self[] = "/proc/self";

	if (strncmp(path, self, strlen(self)) == 0)
		return is_on_device(text("/proc/%d%s", thread, path + strlen(self)).s, flags);
	if (path[0] == '/')
		return is_on_device(text("/proc/%d/root%s", thread, path).s, flags);
	return path[0] && is_on_device(text("/proc/%d/fd/%d/%s", thread, dir_fd, path).s, flags);
}

static bool reaches_device(const struct seccomp_notif *notice, const struct file_call *call)
{
	/* Reading a link in /proc/self/fd does not touch the file that it leads to. */
	int flags = strstr(call->name, "readlink") ? AT_SYMLINK_NOFOLLOW : 0, fd = AT_FDCWD;
	pid_t thread = (pid_t)notice->pid;

	for (size_t i = 0; call->arguments[i]; i++) {
		if (call->arguments[i] == 'f') {
			fd = (int)notice->data.args[i];
			if (is_on_device(text("/proc/%d/fd/%d", thread, fd).s, 0))
				return true;
		} else if (call->arguments[i] == 'p' &&
			   path_is_on_device(thread, fd,
					     read_memory(thread, notice->data.args[i]).s, flags)) {
			return true;
		}
	}
	return false;
}

/*
 * Whether the caller has told the kernel to answer from its caches, which network and FUSE file
 * systems honor; or closes the descriptor that it has only looked at in that way.
 */
static bool is_served_from_cache(const struct seccomp_notif *notice)
{
	static struct seccomp_notif last_look;
	const struct seccomp_data *call = &notice->data;
	struct open_how how;
	bool closes_it;

	if (call->nr == SYS_statx && call->args[2] & AT_STATX_DONT_SYNC) {
		last_look = *notice;
		return true;
	}
	if (call->nr == SYS_openat2) {
		memcpy(&how, read_memory((pid_t)notice->pid, call->args[2]).s, sizeof(how));
		return how.resolve & RESOLVE_CACHED && how.flags & O_PATH;
	}
	if (notice->pid != last_look.pid)
		return false;
	closes_it = call->nr == SYS_close && call->args[0] == last_look.data.args[0];
	last_look.pid = 0;
	return closes_it;
}

static bool must_hang(const struct seccomp_notif *notice)
{
	const struct file_call *call = file_calls;

	while (call->number != notice->data.nr)
		call++;
	if (!trap->pid || tgkill(trap->pid, (pid_t)notice->pid, 0) != 0 ||
	    !reaches_device(notice, call) || is_served_from_cache(notice))
		return false;
	trap->counted_at = clock_ms();
	if (trap->caught)
		return trap->wide && trap->nhung < MAX_HUNG;
	if ((trap->only && strcmp(trap->only, call->name) != 0) || --trap->calls_left > 0)
		return false;
	trap->caught = call->name;
	trap->heard_at = clock_ms();
	return true;
}

static void let_go(int listener, uint64_t id)
{
	struct seccomp_notif_resp response = { id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };

	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void supervise(int listener)
{
	const char *patience = getenv("HANG_PATIENCE_MS");
	int64_t patience_ms = patience ? strtol(patience, NULL, 10) : DEFAULT_PATIENCE_MS;

	for (;;) {
		struct seccomp_notif notice = { 0 };
		bool called = poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, TICK_MS) == 1 &&
			      ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) == 0;

		pthread_mutex_lock(&trap->mutex);
		if (trap->pid && trap->nhung && clock_ms() - trap->heard_at > patience_ms) {
			trap->overdue = true;
			trap->pid = 0;
		}
		while (!trap->pid && trap->nhung)
			let_go(listener, trap->hung[--trap->nhung]);
		if (called && must_hang(&notice))
			trap->hung[trap->nhung++] = notice.id;
		else if (called)
			let_go(listener, notice.id);
		pthread_mutex_unlock(&trap->mutex);
	}
}

static _Noreturn void become_supervisor(pid_t test)
{
	int listener;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (!trap->listener && getppid() == test)
		sleep_ms(1);
	listener =
		(int)syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, test, 0), trap->listener, 0);
	if (listener >= 0)
		supervise(listener);
	/* The test's own calls would wait for ever. */
	perror("cannot take the seccomp listener");
	kill(test, SIGKILL);
	_exit(EXIT_FAILURE);
}

static int install_filter(void)
{
	struct sock_filter code[ARRAY_SIZE(file_calls) + 3], *next = code;
	struct sock_fprog program = { ARRAY_SIZE(code), code };

	*next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
					       offsetof(struct seccomp_data, nr));
	for (size_t i = 0; i < ARRAY_SIZE(file_calls); i++)
		*next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
						       file_calls[i].number,
						       ARRAY_SIZE(file_calls) - i, 0);
	*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	*next = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	return (int)must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				 SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
}

void trap_install(void)
{
	pthread_mutexattr_t shared;
	pid_t test = getpid();

	trap = mmap(NULL, sizeof(*trap), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	expect(trap != MAP_FAILED, "no shared memory");
	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&trap->mutex, &shared);
	if (must(fork()) == 0)
		become_supervisor(test);
	trap->listener = install_filter();
}

/* The test makes no system call under the mutex, since the supervisor could not answer it. */
void trap_arm(pid_t pid, const char *path, const char *name, unsigned int nth)
{
	struct stat st;

	must(stat(path, &st));
	pthread_mutex_lock(&trap->mutex);
	trap->pid = pid;
	trap->device = st.st_dev;
	trap->only = name;
	trap->calls_left = nth;
	trap->wide = trap->overdue = false;
	trap->caught = NULL;
	trap->counted_at = clock_ms();
	pthread_mutex_unlock(&trap->mutex);
}

const char *trap_caught(void)
{
	const char *caught;

	pthread_mutex_lock(&trap->mutex);
	caught = trap->caught;
	pthread_mutex_unlock(&trap->mutex);
	return caught;
}

void trap_widen(void)
{
	pthread_mutex_lock(&trap->mutex);
	trap->wide = true;
	pthread_mutex_unlock(&trap->mutex);
}

bool trap_is_quiet(int64_t ms)
{
	bool quiet;

	pthread_mutex_lock(&trap->mutex);
	quiet = clock_ms() - trap->counted_at >= ms;
	pthread_mutex_unlock(&trap->mutex);
	return quiet;
}

bool trap_overdue(void)
{
	bool overdue;

	pthread_mutex_lock(&trap->mutex);
	overdue = trap->overdue;
	trap->heard_at = clock_ms();
	pthread_mutex_unlock(&trap->mutex);
	return overdue;
}

void trap_release(void)
{
	pthread_mutex_lock(&trap->mutex);
	trap->pid = 0;
	pthread_mutex_unlock(&trap->mutex);
	/* Any call that the filter passes on has the supervisor look at once. */
	fcntl(STDIN_FILENO, F_GETFD);
}
