#include "tests/client/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/client/local.h"

#define CAP(name) (UINT64_C(1) << CAP_##name)

/* CAP_SYS_PTRACE is added for the leak checker, which stops threads that serve other users. */
#define CONTAINER_CAPS                                                                          \
	(CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(FOWNER) | CAP(FSETID) | CAP(KILL) | CAP(SETGID) | \
	 CAP(SETUID) | CAP(SETPCAP) | CAP(NET_BIND_SERVICE) | CAP(NET_RAW) | CAP(SYS_CHROOT) |  \
	 CAP(MKNOD) | CAP(AUDIT_WRITE) | CAP(SETFCAP) | CAP(SYS_PTRACE))

enum power power_named(const char *name)
{
	static const char *const names[] = { "root", "user", "container" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return (enum power)i;
	give_up("no daemon is called %s", name);
}

static bool become_user(void)
{
	return setgroups(0, NULL) == 0 && setgid(DAEMON_USER) == 0 && setuid(DAEMON_USER) == 0;
}

static bool enter_container(void)
{
	for (cap_value_t cap = 0; cap < cap_max_bits(); cap++)
		if (!(CONTAINER_CAPS >> cap & 1) && cap_drop_bound(cap))
			return false;
	return true;
}

static bool write_to(const char *path, const char *content)
{
	int fd = open(path, O_WRONLY);

	return fd >= 0 && write(fd, content, strlen(content)) > 0 && close(fd) == 0;
}

static bool enter_namespace(void)
{
	struct text map = text("0 %d 1", DAEMON_USER);

	/* After setuid(), /proc/self is root's until the process is made dumpable again. */
	return become_user() && prctl(PR_SET_DUMPABLE, 1) == 0 && unshare(CLONE_NEWUSER) == 0 &&
	       write_to("/proc/self/setgroups", "deny") && write_to("/proc/self/uid_map", map.s) &&
	       write_to("/proc/self/gid_map", map.s);
}

/* Only a process that stays outside the namespace may map more than one id. */
static bool enter_namespace_of_few(void)
{
	struct text map = text("0 0 %d", FEW_IDS);
	pid_t inside = getpid(), outside = fork();
	int status;

	if (outside == 0) {
		raise(SIGSTOP);
		_exit(!write_to(text("/proc/%d/uid_map", inside).s, map.s) ||
		      !write_to(text("/proc/%d/gid_map", inside).s, map.s));
	}
	return outside > 0 && waitpid(outside, &status, WUNTRACED) > 0 &&
	       unshare(CLONE_NEWUSER) == 0 && kill(outside, SIGCONT) == 0 &&
	       waitpid(outside, &status, 0) > 0 && status == 0;
}

/* Copies the permitted set to @flag's. */
static bool fill_caps(cap_flag_t flag)
{
	cap_t caps = cap_get_proc();
	bool done = caps && cap_fill(caps, flag, CAP_PERMITTED) == 0 && cap_set_proc(caps) == 0;

	cap_free(caps);
	return done;
}

static bool become_capable_user(void)
{
	if (prctl(PR_SET_KEEPCAPS, 1) || !become_user() || !fill_caps(CAP_INHERITABLE))
		return false;
	for (cap_value_t cap = 0; cap < cap_max_bits(); cap++)
		if (cap_get_bound(cap) > 0 &&
		    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, cap, 0, 0))
			return false;
	return true;
}

bool confine_to(enum power power)
{
	static bool (*const steps[])(void) = {
		[POWER_USER] = become_user,
		[POWER_CONTAINER] = enter_container,
		[POWER_NAMESPACE] = enter_namespace,
		[POWER_AMBIENT] = become_capable_user,
		[POWER_FEW_IDS] = enter_namespace_of_few,
	};

	return power == POWER_ROOT || steps[power]();
}

bool confine_without_handles(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_name_to_handle_at, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(code), code };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

void create_as_daemon_user(void)
{
	setfsgid(DAEMON_USER);
	setfsuid(DAEMON_USER);
	expect(fill_caps(CAP_EFFECTIVE), "cannot take up capabilities again");
}

void overlay_mount(const char *dir)
{
	static const char *const parts[] = { "lower", "upper", "work", "merged" };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (!local_exists(text("%s/%s", dir, parts[i]).s))
			local_mkdir(text("%s/%s", dir, parts[i]).s, 0755);
	must(mount("overlay", text("%s/merged", dir).s, "overlay", 0,
		   text("lowerdir=%s/lower,upperdir=%s/upper,workdir=%s/work", dir, dir, dir).s));
}
