/*
 * The kernel's leases, which hold a local process back while a delegation is recalled.
 *
 * F_SETDELEG, of Linux 6.19, holds back every conflicting call. Older kernels have only F_SETLEASE,
 * which holds back opens and truncation, and cannot be had on a directory. The server's own threads
 * break either kind just as other processes do.
 *
 * A lease is under its inode's mutex. None of these calls waits for a disk.
 */
#pragma once

#include "nfs/fs/inode.h"

enum lease_kind {
	LEASE_NONE,
	LEASE_ON_OPENS, /* F_SETLEASE */
	LEASE_ON_ALL,	/* F_SETDELEG */
};

struct lease {
	struct fs_inode *inode;
	int fd; /* borrowed */
	bool writes;

	enum lease_kind kind;
	struct table_node by_fd;
};

/*
 * Main thread. There, and under no mutex, @on_break is later told of each inode whose lease may
 * have been broken.
 */
int leases_start(void (*on_break)(struct fs_inode *inode));

/* Takes the strongest kind to be had. -EAGAIN if the file is in use, -EINVAL if there is none. */
int lease_take(struct lease *lease);

/* Takes over the lease that a predecessor had on the description. False if it has been broken. */
bool lease_inherit(struct lease *lease, enum lease_kind kind);

/* Does nothing if the lease is not held. */
void lease_drop(struct lease *lease);

/* How long the kernel holds a process back, before it ends the lease and tells no one. */
int64_t lease_break_ms(void);
