/*
 * The state directory. Each file in it is
 *
 *   "rnfsdsta"  format version (32 bits)  body, in XDR  BLAKE2b-128 of all that
 *
 * and is replaced atomically. The calls block, and use the calling thread's credentials, so they
 * are not for threads that serve requests. Names are relative to the directory.
 */
#pragma once

#include "rpc/util/base.h"

enum {
	STATEDIR_MAX_BODY = 8 * KiB,
	SERVER_KEY_SIZE = 16,
	SERVER_ID_SIZE = 16,
	SERVER_OWNER_MAX = 256,
};

/* What makes this the same server after a restart. */
struct server_identity {
	uint8_t handle_key[SERVER_KEY_SIZE];
	uint8_t server_id[SERVER_ID_SIZE];
};

/* NFSv4.1's server owner and scope: server_id, unless the kernel server's has been adopted. */
struct server_owner {
	size_t len;
	uint8_t bytes[SERVER_OWNER_MAX];
};

extern struct server_identity server_identity;
extern struct server_owner server_owner;

/* Creates and locks @path, and loads or makes the identity. Main thread. Logs any failure. */
int statedir_open(const char *path);

/* Whether it came from a predecessor, which may still be writing there. */
bool statedir_is_inherited(void);

/* For a command that has prepared the directory, and is about to start a server on it. */
void statedir_unlock(void);

/* Stores the owner for all later starts. */
int statedir_set_owner(const struct server_owner *owner);

/* Returns the length of the body. Logs a damaged file, and returns -EBADMSG. */
ssize_t statedir_read(const char *name, uint8_t body[STATEDIR_MAX_BODY]);

/* As statedir_read(), for a body of any size. The caller frees *@body. */
ssize_t statedir_load(const char *name, uint8_t **body);

/* Logs that the file @name is damaged, and returns -EBADMSG. */
int statedir_damaged(const char *name);

/* Holds disk space for a file whose body has @size bytes, or with 0 gives that space up. */
void statedir_reserve(size_t size);

/* Returns once the change is stable, and logs any failure. */
int statedir_write(const char *name, struct slice body);

/* Calls @visit for each file whose name begins with @prefix, until one returns an error. */
int statedir_each(const char *prefix, int (*visit)(const char *name));

/* Stably removes each file whose name begins with @prefix. Main thread. */
int statedir_remove_all(const char *prefix);
