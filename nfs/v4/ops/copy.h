/* Copies that run in the background, as the rest of NFSv4 sees them. Under no lock. */
#pragma once

#include "nfs/v4/state/client.h"

/* Stops those that use a file which @doomed picks, or if that is NULL, all. */
void nfs4_copies_cancel(struct nfs4_client *client, bool (*doomed)(const struct fs_node *node));

/* Forgets those that ended more than a lease ago. */
void nfs4_copies_expire(struct nfs4_client *client);
