/*
 * These are raw system calls, because glibc's wrappers change every thread. Only the effective
 * ids move: the real and saved ones stay the server's, which keeps its permitted capabilities
 * and keeps users from signalling it.
 *
 * A server that cannot switch has one identity, its own, and serves only callers who are mapped to
 * that. If it has capabilities all the same, they are still kept from those callers.
 */
#include "nfs/fs/cred.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rpc/util/log.h"

#define CAP(name) (UINT64_C(1) << CAP_##name)

/* None of these bears on files. Every identity keeps them, to switch and to register memory. */
#define CAPS_USER (CAP(SETUID) | CAP(SETGID) | CAP(IPC_LOCK))
#define CAPS_ROOT                                                                          \
	(CAPS_USER | CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(DAC_READ_SEARCH) | CAP(FOWNER) | \
	 CAP(FSETID) | CAP(MKNOD) | CAP(SYS_RESOURCE))
#define CAPS_TO_SWITCH (CAP(SETUID) | CAP(SETGID) | CAP(DAC_OVERRIDE))

#define NO_ID ((uid_t)-1)

enum {
	REMEMBERED_GROUPS = 256
};

static uint64_t permitted;
static struct fs_cred server;
static bool single;

static _Thread_local bool is_main_thread;

/* A new thread has its maker's credentials, so it starts out knowing nothing. */
static _Thread_local struct {
	bool ids_known, groups_known, caps_known;
	uint64_t caps;
	uid_t uid;
	gid_t gid, root_group_as;
	size_t ngroups;
	gid_t groups[REMEMBERED_GROUPS];
} thread;

static void set_caps(uint64_t caps)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[2];

	caps &= permitted;
	if (!permitted || (thread.caps_known && thread.caps == caps))
		return;
	for (int i = 0; i < 2; i++) {
		data[i] = (struct __user_cap_data_struct){
			.effective = (uint32_t)(caps >> 32 * i),
			.permitted = (uint32_t)(permitted >> 32 * i),
		};
	}
	/* To go on would be to serve a caller with someone else's power. */
	if (syscall(SYS_capset, &header, data)) {
		log_error("cannot set capabilities: %m");
		abort();
	}
	thread.caps = caps;
	thread.caps_known = true;
}

static bool same_groups(const struct fs_cred *cred)
{
	return thread.groups_known && thread.root_group_as == cred->root_group_as &&
	       slice_equal(slice_make(thread.groups, thread.ngroups * sizeof(gid_t)),
			   slice_make(cred->groups, cred->ngroups * sizeof(gid_t)));
}

static bool set_groups(const struct fs_cred *cred)
{
	gid_t *groups = calloc(cred->ngroups + 1, sizeof(*groups));
	size_t count = 0;
	bool done;

	thread.groups_known = false;
	if (!groups)
		return false;
	for (size_t i = 0; i < cred->ngroups; i++) {
		gid_t group = cred->groups[i] ?: cred->root_group_as;

		if (group != NO_ID)
			groups[count++] = group;
	}
	done = syscall(SYS_setgroups, count, groups) == 0;
	free(groups);

	if (done && cred->ngroups <= REMEMBERED_GROUPS) {
		for (size_t i = 0; i < cred->ngroups; i++)
			thread.groups[i] = cred->groups[i];
		thread.ngroups = cred->ngroups;
		thread.root_group_as = cred->root_group_as;
		thread.groups_known = true;
	}
	return done;
}

static bool set_ids(const struct fs_cred *cred)
{
	bool known = thread.ids_known;

	thread.ids_known = false;
	/* A server that is not root itself would lose every capability on ceasing to act as root.
	 */
	if (!known && server.uid != 0 && prctl(PR_SET_KEEPCAPS, 1))
		return false;
	if ((!known || thread.gid != cred->gid) && syscall(SYS_setresgid, NO_ID, cred->gid, NO_ID))
		return false;
	if (!known || thread.uid != cred->uid) {
		/* The kernel rewrites the effective set on the way to or from root. */
		if (!known || thread.uid == 0 || cred->uid == 0)
			thread.caps_known = false;
		if (syscall(SYS_setresuid, NO_ID, cred->uid, NO_ID))
			return false;
	}
	thread.uid = cred->uid;
	thread.gid = cred->gid;
	thread.ids_known = true;
	return true;
}

static bool switch_to(const struct fs_cred *cred)
{
	bool groups_match = same_groups(cred);

	if (groups_match && thread.ids_known && thread.uid == cred->uid && thread.gid == cred->gid)
		return true;
	if (!thread.caps_known)
		set_caps(CAPS_USER);
	return (groups_match || set_groups(cred)) && set_ids(cred);
}

static bool is_server(const struct fs_cred *cred)
{
	return cred->uid == server.uid && cred->gid == server.gid;
}

int cred_check(const struct fs_cred *cred)
{
	/* To the kernel, -1 means "stay as you are". */
	bool possible = single ? is_server(cred) : cred->uid != NO_ID && cred->gid != NO_ID;

	return possible ? 0 : -EACCES;
}

int cred_assume(const struct fs_cred *cred)
{
	if (unlikely(cred_check(cred) || (!single && !switch_to(cred))))
		return -EACCES;
	set_caps(cred->uid == 0 ? CAPS_ROOT : CAPS_USER);
	return 0;
}

void cred_raise(void)
{
	if (!is_main_thread)
		set_caps(permitted);
}

int cred_assume_server(void)
{
	int err;

	/* RDMA stops working for a thread that has set its credentials, even to the same ones. */
	if (is_main_thread)
		return 0;
	err = cred_assume(&server);
	cred_raise();
	return err;
}

bool cred_overrides_modes(void)
{
	return permitted & CAP(DAC_OVERRIDE);
}

static uint64_t permitted_caps(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[2] = { 0 };

	syscall(SYS_capget, &header, data);
	return (uint64_t)data[1].permitted << 32 | data[0].permitted;
}

/* A user namespace that an ordinary user has made for itself has every capability, and one id. */
static bool may_set_groups(void)
{
	FILE *file = fopen("/proc/self/setgroups", "re");
	bool denied = file && fgetc(file) == 'd';

	if (file)
		fclose(file);
	return !denied;
}

bool cred_can_switch(void)
{
	return (permitted_caps() & CAPS_TO_SWITCH) == CAPS_TO_SWITCH && may_set_groups();
}

void cred_start(void)
{
	is_main_thread = true;
	permitted = permitted_caps();
	server = (struct fs_cred){ .uid = geteuid(), .gid = getegid() };
	single = !cred_can_switch();
}
