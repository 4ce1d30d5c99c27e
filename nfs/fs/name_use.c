#include "nfs/fs/name_use.h"

#include "nfs/fs/private.h"

/* The high half of a counter is how many uses have begun, and the low half how many still last. */
#define ONE_BEGUN (UINT64_C(1) << 32)

static _Atomic uint64_t counters[4096];

static _Atomic uint64_t *counter_of(const struct fs_node *dir, const char *name)
{
	return &counters[(table_hash(slice_from_string(name)) + dir->info.id.ino) %
			 ARRAY_SIZE(counters)];
}

struct name_use name_use_begin(const struct fs_node *dir, const char *name)
{
	_Atomic uint64_t *counter = counter_of(dir, name);

	return (struct name_use){ counter, atomic_fetch_add(counter, ONE_BEGUN + 1) };
}

bool name_use_end(struct name_use use)
{
	uint64_t now = atomic_fetch_sub(use.counter, 1);

	return (uint32_t)use.before > 0 || now != use.before + ONE_BEGUN + 1;
}

bool fs_name_leads_to(const struct fs_caller *caller, const struct fs_node *dir, const char *name,
		      const struct fs_node *node)
{
	uint64_t uses = *counter_of(dir, name);
	struct statx stx;

	return (uint32_t)uses == 0 && caller_assume(caller, dir, X_OK) == 0 &&
	       stat_at(dir->fd, name, &stx) == 0 && same_inode(fs_inode_id_of(&stx), node->info.id);
}
