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
};

/* What makes this the same server after a restart. */
struct server_identity {
	uint8_t handle_key[SERVER_KEY_SIZE];
	uint8_t server_id[SERVER_ID_SIZE];
};

extern struct server_identity server_identity;

/* Creates and locks @path, and loads or makes the identity. Main thread. Logs any failure. */
int statedir_open(const char *path);

/* Whether it came from a predecessor, which may still be writing there. */
bool statedir_is_inherited(void);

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
