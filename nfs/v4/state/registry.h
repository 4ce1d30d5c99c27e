/* The registry of NFSv4 clients by name, through which every client begins and ends. */
#pragma once

#include "nfs/v4/state/client.h"

void nfs4_registry_lock(void);

/* Also destroys the clients that were dropped meanwhile. It never blocks. */
void nfs4_registry_unlock(void);

/* The next eight need the registry's mutex. Those that return a client give no reference. */

struct nfs4_client *nfs4_registry_find(const struct compound *c, struct slice name, bool confirmed);
struct nfs4_client *nfs4_registry_find_id(const struct compound *c, uint64_t id);

/* Whether the caller may have @name for a client, or else NFS4ERR_CLID_INUSE. */
nfs4_status_t nfs4_registry_check_name(const struct compound *c, const struct nfs4_origin *origin,
				       struct slice name);

/* A new unconfirmed client, in place of any other of that name. NULL if there are too many. */
struct nfs4_client *nfs4_registry_add(const struct compound *c, const struct nfs4_origin *origin,
				      struct slice name, uint64_t verifier);

/* Enters a predecessor's client, for the caller to fill in. NULL if memory is out. */
struct nfs4_client *nfs4_registry_restore(uint64_t id, const struct nfs4_origin *origin,
					  struct slice key, bool confirmed);

/* Drops the confirmed client that has @name, if there is one and the caller may. It can defer. */
nfs4_status_t nfs4_registry_displace(const struct compound *c, const struct nfs4_origin *origin,
				     struct slice name);

/* Follows nfs4_registry_displace(). If memory is out, it drops @client and returns false. */
bool nfs4_registry_confirm(struct nfs4_client *client);

void nfs4_registry_drop(struct nfs4_client *client);

/*
 * Destroys the client @id if its lease has expired, and logs @reason if it had state. Returns 0 if
 * there is no such client any more, and -EBUSY if its lease is good. While its record is not stably
 * removed, it returns as records_remove() does. It never blocks.
 */
int nfs4_client_expire(uint64_t id, const char *reason, struct waiter *waiter);

/* As nfs4_client_expire(), for a client in another's way. A record that stays gives -EBUSY. */
int nfs4_client_expire_on_conflict(uint64_t id, struct waiter *waiter);

/* Destroys the client @id whatever its lease, unless its record stays. It blocks. */
bool nfs4_client_evict(uint64_t id);
