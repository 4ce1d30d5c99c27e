/*
 * These are raw system calls, because glibc's wrappers change every thread. Only the effective
 * ids move: the real and saved ones stay the server's, which keeps its permitted capabilities
 * and keeps users from signalling it.
 *
 * A server that cannot switch has one identity, its own. If it has capabilities all the same, they
 * are still kept from its callers.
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
/* Not CAP_SYS_RESOURCE, with which ext4 would let a client's root write past a project's quota. */
#define CAPS_ROOT                                                                          \
	(CAPS_USER | CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(DAC_READ_SEARCH) | CAP(FOWNER) | \
	 CAP(FSETID) | CAP(MKNOD))
#define CAPS_TO_SWITCH (CAP(SETUID) | CAP(SETGID) | CAP(DAC_OVERRIDE))

#define NO_ID ((uid_t)-1)

enum {
	REMEMBERED_GROUPS = 256,
	LONG_TURN = 64, /* checks in a row for one user, after which the thread becomes that user */
	USUAL_OVERFLOW_ID = 65534,
	MAX_ID_RANGES = 340, /* in a user namespace's map: user_namespaces(7) */
};

static uint64_t permitted;
static struct fs_cred server;
static bool single;
static id_t overflow_uid, overflow_gid;

/* The groups that the server's user namespace maps. */
static struct id_range {
	uint64_t first, count;
} mapped_groups[MAX_ID_RANGES];
static size_t mapped_group_ranges;

static _Thread_local bool is_main_thread;

/* A new thread has its maker's credentials, so it starts out knowing nothing. */
static _Thread_local struct {
	bool ids_known, groups_known, caps_known;
	bool raised, acts_as_root;
	uint64_t caps;
	uid_t uid;
	gid_t gid, root_group_as;
	uid_t turn_of;
	unsigned int turn_length;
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

static uint64_t caps_of_identity(void)
{
	return thread.acts_as_root ? CAPS_ROOT : CAPS_USER;
}

static bool is_mapped_group(gid_t gid)
{
	for (size_t i = 0; i < mapped_group_ranges; i++) {
		if (gid - mapped_groups[i].first < mapped_groups[i].count)
			return true;
	}
	return false;
}

static gid_t group_at(const struct fs_cred *cred, size_t index)
{
	return cred->groups[index] ?: cred->root_group_as;
}

bool cred_in_group(const struct fs_cred *cred, gid_t gid)
{
	for (size_t i = 0; i < cred->ngroups; i++) {
		if (group_at(cred, i) == gid)
			return true;
	}
	return cred->gid == gid;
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
		/* The kernel would refuse the whole list for one group that is not mapped. */
		if (is_mapped_group(group_at(cred, i)))
			groups[count++] = group_at(cred, i);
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
	/* Without this, a server that is not root loses its capabilities after acting as root. */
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

static bool has_ids_of(const struct fs_cred *cred)
{
	return thread.ids_known && thread.uid == cred->uid && thread.gid == cred->gid;
}

static bool switch_to(const struct fs_cred *cred)
{
	bool groups_match = same_groups(cred);

	if (groups_match && has_ids_of(cred))
		return true;
	if (!thread.caps_known)
		set_caps(CAPS_USER);
	return (groups_match || set_groups(cred)) && set_ids(cred);
}

bool cred_is_foreign(const struct fs_cred *cred)
{
	return single && cred->uid != server.uid;
}

int cred_check(const struct fs_cred *cred)
{
	/* To the kernel, -1 means "stay as you are". */
	return cred->uid != NO_ID && cred->gid != NO_ID ? 0 : -EACCES;
}

int cred_assume(const struct fs_cred *cred)
{
	bool switched;

	if (unlikely(cred_check(cred) || cred_is_foreign(cred)))
		return -EACCES;
	switched = single || switch_to(cred);
	if (unlikely(!switched))
		log_limited(LOG_WARNING,
			    "cannot act as uid %u, gid %u: %m; a user namespace must map both",
			    cred->uid, cred->gid);
	thread.raised = false;
	thread.acts_as_root = switched && cred->uid == 0;
	set_caps(caps_of_identity());
	return switched ? 0 : -EACCES;
}

/* RDMA stops working for a thread that has set its credentials, even to the same ones. */
int cred_assume_server(void)
{
	return is_main_thread ? 0 : cred_assume(&server);
}

static void set_raised(bool raised)
{
	if (is_main_thread)
		return;
	thread.raised = raised;
	set_caps(raised ? permitted : caps_of_identity());
}

void cred_override_modes(void)
{
	if (!is_main_thread && !thread.raised)
		set_caps(caps_of_identity() | CAP(DAC_READ_SEARCH) | CAP(DAC_OVERRIDE));
}

bool cred_may_open_by_handle(void)
{
	return thread.caps_known && thread.caps & CAP(DAC_READ_SEARCH);
}

bool cred_is_current(const struct fs_cred *cred)
{
	return has_ids_of(cred) && thread.caps_known &&
	       thread.caps == (caps_of_identity() & permitted) && same_groups(cred);
}

/* Only the kernel can judge in a user namespace that leaves some ids unmapped. */
bool cred_is_passing(const struct fs_cred *cred)
{
	if (single || mapped_groups[0].count != NO_ID || cred->uid == 0 || cred_check(cred))
		return false;
	thread.turn_length = thread.turn_of == cred->uid ? thread.turn_length + 1 : 0;
	thread.turn_of = cred->uid;
	return thread.turn_length % LONG_TURN != LONG_TURN - 1 && !cred_is_current(cred);
}

bool cred_may_be_unmapped(uid_t uid, gid_t gid)
{
	return uid == overflow_uid || gid == overflow_gid;
}

bool cred_scope_begin(void)
{
	bool was_raised = thread.raised;

	set_raised(true);
	return was_raised;
}

void cred_scope_end(const bool *was_raised)
{
	set_raised(*was_raised);
}

bool cred_overrides_modes(void)
{
	return permitted & CAP(DAC_OVERRIDE);
}

struct caps {
	uint64_t effective, permitted;
};

static struct caps read_caps(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[2] = { 0 };

	syscall(SYS_capget, &header, data);
	return (struct caps){
		.effective = (uint64_t)data[1].effective << 32 | data[0].effective,
		.permitted = (uint64_t)data[1].permitted << 32 | data[0].permitted,
	};
}

static bool kernel_sees(const struct fs_cred *cred)
{
	uint64_t allowed = cred->uid == 0 ? CAPS_ROOT : CAPS_USER;

	return geteuid() == cred->uid && getegid() == cred->gid &&
	       !(read_caps().effective & ~allowed);
}

void cred_assert(const struct fs_cred *cred)
{
	if (!RNFSD_CHECKED || kernel_sees(single ? &server : cred))
		return;
	log_error("a change for uid %u was about to be made with other credentials", cred->uid);
	abort();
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
	return (read_caps().permitted & CAPS_TO_SWITCH) == CAPS_TO_SWITCH && may_set_groups();
}

/* A kernel without user namespaces has no map, and every group. */
static void read_group_map(void)
{
	FILE *map = fopen("/proc/self/gid_map", "re");
	char line[64], *next;

	if (!map) {
		mapped_groups[mapped_group_ranges++] = (struct id_range){ 0, NO_ID };
		return;
	}
	while (mapped_group_ranges < MAX_ID_RANGES && fgets(line, sizeof(line), map)) {
		struct id_range *range = &mapped_groups[mapped_group_ranges++];

		range->first = strtoull(line, &next, 10);
		(void)strtoull(next, &next, 10); /* the first id outside the namespace */
		range->count = strtoull(next, NULL, 10);
	}
	fclose(map);
}

static id_t read_overflow_id(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[16];
	id_t id = file && fgets(line, sizeof(line), file) ? strtoul(line, NULL, 10)
							  : USUAL_OVERFLOW_ID;

	if (file)
		fclose(file);
	return id;
}

void cred_start(void)
{
	read_group_map();
	overflow_uid = read_overflow_id("/proc/sys/kernel/overflowuid");
	overflow_gid = read_overflow_id("/proc/sys/kernel/overflowgid");
	is_main_thread = true;
	permitted = read_caps().permitted;
	server = (struct fs_cred){ .uid = geteuid(), .gid = getegid() };
	single = !cred_can_switch();
}
