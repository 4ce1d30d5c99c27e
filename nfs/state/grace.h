/*
 * The grace period after a restart, in which clients may reclaim their state and whatever could
 * conflict with that must wait: RFC 7530, 9.6.2. NFSv4 and NLM share it.
 *
 * It keeps the awaited clients, each with the holdings that its record names. Ordinary opens are
 * not on record, so while any NFSv4 client is awaited no new deny mode or delegation is granted. It
 * passes its deadline only while the records of absent clients cannot be removed.
 *
 * No call blocks, and any may be made under a mutex of an earlier rank than RANK_SERVICE.
 */
#pragma once

#include "nfs/state/holdings.h"
#include "rpc/util/snapshot.h"

struct grace_participant {
	/*
	 * Stably forgets what was not reclaimed by the deadline, and releases its clients. It runs
	 * on a background thread and may block. Until it returns true, it is called again.
	 */
	bool (*forget_absent)(void);
	struct grace_participant *next;
};

/* At start, for a protocol that has clients on record. It may be repeated. */
void grace_join(struct grace_participant *participant);

/* After every protocol has had its chance to join. */
int grace_start(void);

/* Who is awaited. */
struct grace_identity {
	enum grace_protocol {
		GRACE_NLM,
		GRACE_NFS4_0,
		GRACE_NFS4_1, /* or later */
	} protocol;
	union net_addr addr; /* AF_UNSPEC if the record does not say */
	struct slice name;
};

struct grace_client;

/* At start. It copies its arguments. NULL if memory is out. */
struct grace_client *grace_await(const struct grace_identity *identity,
				 const struct holding *holdings, size_t count);

/* The holding at @index has been reclaimed in full. */
void grace_note_reclaimed(struct grace_client *client, size_t index);

/*
 * An NFSv4.0 client is back. It cannot say when it has finished, so it may reclaim opens until the
 * deadline; but once its holdings are back too, it no longer keeps the grace period going.
 */
void grace_note_return(struct grace_client *client);

/* The client will reclaim nothing more. Frees it. */
void grace_release(struct grace_client *client);

/*
 * A client has asked for an export that is not available yet, and so may have state there that it
 * cannot reclaim. Puts off the deadline by five minutes in all at most.
 */
void grace_prolong(void);

/* Puts a longer lease in force, which the next grace period must cover. */
void grace_lengthen_lease(unsigned int lease_s);

/* Whether any client is awaited. */
bool grace_active(void);

/* Whether any of them may have opens. */
bool grace_awaits_opens(void);

/* Whether reclaims are accepted. It turns false before anything stops being held back. */
bool grace_allows_reclaim(void);

/* Whether state of any of these @kinds may be reclaimed on @node; or for NULL, on every file. */
bool grace_holds_back(const struct fs_node *node, unsigned int kinds);

/* Whether a new open or share with these SHARE_ bits must wait. */
bool grace_holds_back_open(const struct fs_node *node, uint32_t access, uint32_t deny);

/* While any client is awaited. */
unsigned int grace_seconds_to_deadline(void);

/* The same, but 0 once all that was on record is back, or forgotten. */
unsigned int grace_seconds_left(void);

/* A successor restores its awaited clients one by one, and then this section. */
void grace_client_save(struct snapshot_out *out, const struct grace_client *client);
struct grace_client *grace_client_restore(struct snapshot_in *in);
extern const struct snapshot_section grace_section;

struct grace_client_info {
	struct grace_identity identity;
	bool returned;			/* see grace_note_return() */
	const struct holding *holdings; /* those that are still awaited */
	size_t count;
};

/* @visit runs under a mutex, and must not block. */
void grace_each_client(void (*visit)(const struct grace_client_info *client, void *arg), void *arg);
