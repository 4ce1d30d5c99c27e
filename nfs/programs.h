/* The RPC programs of the NFS service. Each adds itself to the dispatcher. */
#pragma once

void mount_start(void);
void nfs3_start(void);
void nfs3_acl_start(void);
int nfs4_start(void);
void rquota_start(void);

struct fs_node;
struct lock_owner;
struct lock_range;

/* Puts a restored NFSv4 client back among the waiters for a lock. */
int nfs4_restore_waiter(struct fs_node *node, const struct lock_owner *owner,
			const struct lock_range *range);
