#include "nfs/fs/lease.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "rpc/util/timer.h"

/* A real-time signal is queued, and says which descriptor it concerns. */
#define BREAK_SIGNAL SIGRTMIN

enum {
	GET_DELEGATION = 1039, /* F_GETDELEG and F_SETDELEG, which older headers lack */
	SET_DELEGATION = 1040,
	USUAL_BREAK_S = 45,
};

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct table leases;
static void (*report_break)(struct fs_inode *inode);
static atomic_bool lacks_delegations;
static int64_t break_s = USUAL_BREAK_S;
static pid_t server_pid;

struct delegation_argument {
	uint32_t flags;
	uint16_t type, pad;
};

static int type_of(const struct lease *lease)
{
	return lease->writes ? F_WRLCK : F_RDLCK;
}

/* During a break, this gives the type to which the lease must fall. */
static int get_lease(int fd, enum lease_kind kind)
{
	struct delegation_argument delegation = { 0 };

	if (kind == LEASE_ON_OPENS)
		return fcntl(fd, F_GETLEASE);
	return fcntl(fd, GET_DELEGATION, &delegation) ? -1 : delegation.type;
}

static int set_lease(int fd, enum lease_kind kind, int type)
{
	struct delegation_argument delegation = { .type = (uint16_t)type };
	int result;

	CRED_RAISED_SCOPE();
	result = kind == LEASE_ON_ALL ? fcntl(fd, SET_DELEGATION, &delegation)
				      : fcntl(fd, F_SETLEASE, type);
	return result ? -errno : 0;
}

static int take_strongest(struct lease *lease)
{
	int type = type_of(lease);
	int err = lacks_delegations ? -EINVAL : set_lease(lease->fd, LEASE_ON_ALL, type);
	enum lease_kind kind = err == -EINVAL ? LEASE_ON_OPENS : LEASE_ON_ALL;

	if (kind == LEASE_ON_OPENS)
		err = set_lease(lease->fd, kind, type);
	if (err)
		return err;
	/* A file system that has leases has delegations too, if the kernel knows of them. */
	lacks_delegations = kind == LEASE_ON_OPENS;
	lease->kind = kind;
	return 0;
}

static void forget(struct lease *lease)
{
	mutex_lock(&mutex);
	table_remove(&leases, &lease->by_fd);
	mutex_unlock(&mutex);
}

/* Has the signal of a break come to this process, and lead to @lease. */
static int listen_for_break(struct lease *lease)
{
	bool listed;

	/* Each release resets these. By default the signal would go to a thread, which may end. */
	if (fcntl(lease->fd, F_SETSIG, BREAK_SIGNAL) || fcntl(lease->fd, F_SETOWN, server_pid))
		return -errno;
	mutex_lock(&mutex);
	listed =
		table_add_hashed(&leases, &lease->by_fd, TABLE_KEY(lease->fd), (uint32_t)lease->fd);
	mutex_unlock(&mutex);
	return listed ? 0 : -ENOMEM;
}

int lease_take(struct lease *lease)
{
	int err = listen_for_break(lease);

	if (err)
		return err;
	err = take_strongest(lease);
	if (err)
		forget(lease);
	return err;
}

/* Taking it again makes the signal name the descriptor by its new number. */
bool lease_inherit(struct lease *lease, enum lease_kind kind)
{
	if (listen_for_break(lease)) {
		set_lease(lease->fd, kind, F_UNLCK);
		return false;
	}
	lease->kind = kind;
	return set_lease(lease->fd, kind, type_of(lease)) == 0 &&
	       get_lease(lease->fd, kind) == type_of(lease);
}

void lease_drop(struct lease *lease)
{
	if (lease->kind == LEASE_NONE)
		return;
	set_lease(lease->fd, lease->kind, F_UNLCK);
	lease->kind = LEASE_NONE;
	forget(lease);
}

int64_t lease_break_ms(void)
{
	return break_s * 1000;
}

/* A late signal may name a descriptor that now has another lease, which costs only a recall. */
static void report_descriptor(int fd)
{
	struct fs_inode *inode = NULL;
	struct table_node *entry;

	mutex_lock(&mutex);
	entry = table_find_hashed(&leases, TABLE_KEY(fd), (uint32_t)fd);
	if (entry)
		inode = fs_inode_get(container_of(entry, struct lease, by_fd)->inode);
	mutex_unlock(&mutex);
	if (inode)
		report_break(inode);
	fs_inode_put(inode);
}

static void report_any(struct fs_inode *inode, void *unused)
{
	report_break(inode);
}

/* Plain SIGIO says that the queue of signals was full. */
static void on_signal(evutil_socket_t fd, short events, void *unused)
{
	struct signalfd_siginfo info;

	while (read(fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGIO)
			fs_inode_for_each(report_any, NULL);
		else
			report_descriptor(info.ssi_fd);
	}
}

/* With 0 the kernel waits for ever, and the usual time is then as good a bound as any. */
static void read_break_time(void)
{
	FILE *file = fopen("/proc/sys/fs/lease-break-time", "re");
	char line[32];

	if (!file)
		return;
	if (fgets(line, sizeof(line), file) && strtol(line, NULL, 10) > 0)
		break_s = strtol(line, NULL, 10);
	fclose(file);
}

int leases_start(void (*on_break)(struct fs_inode *inode))
{
	struct event *event;
	sigset_t signals;
	int fd;

	report_break = on_break;
	server_pid = getpid();
	read_break_time();

	sigemptyset(&signals);
	sigaddset(&signals, BREAK_SIGNAL);
	sigaddset(&signals, SIGIO);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	event = event_new(rpc_service_base(), fd, EV_READ | EV_PERSIST, on_signal, NULL);
	return event && event_add(event, NULL) == 0 ? 0 : -ENOMEM;
}
