/*
 * What the name service is asked about clients. Private to nfs/exports/.
 *
 * No key depends on the table, so answers outlive a reload. Everything here may block.
 */
#pragma once

#include <netdb.h>

#include "rpc/upcall/upcall.h"

enum names_question {
	NAMES_ADDRESSES,   /* a host name -> an array of union net_addr */
	NAMES_OF_ADDRESS,  /* a numeric address -> its confirmed names, each ending in a NUL */
	NAMES_IN_NETGROUP, /* see netgroup_resolve() */
	NAMES_QUESTIONS,
};

enum {
	NAMES_SCRATCH = 16 * KiB, /* for the C library to keep one answer in */
	NAMES_MAX_BYTES = 768, /* of all the names of one address; further aliases are left out */
};

extern const struct upcall_ops names_ops[NAMES_QUESTIONS];

/*
 * getaddrinfo() with the canonical name and one result for each address. Returns 0, -ENOENT, or
 * -EAGAIN if the service could not say.
 */
int names_look_up(const char *host, struct addrinfo **found);

/* As names_look_up(), but returns -ETIMEDOUT after @timeout_s. */
int names_look_up_within(const char *host, unsigned int timeout_s, struct addrinfo **found);

/*
 * Whoever owns an address writes its reverse record, so @name counts only if it leads back to
 * @addr. Returns 0 if it does, and else as names_look_up().
 */
int names_confirm(const char *name, const union net_addr *addr);

bool names_include(const struct addrinfo *found, const union net_addr *addr);
