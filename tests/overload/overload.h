/* What the tests of overload share. The hog is ALPHA, and the one who must not suffer is BETA. */
#pragma once

#include "tests/side/nlm.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)

/* The daemon's resident memory in bytes: now, and the most since it started. */
size_t daemon_memory(void);
size_t daemon_peak_memory(void);

/* The processor time that the daemon has used, in seconds. */
double daemon_seconds(void);

double seconds_now(void);

/* Lets this process have as many descriptors as it may. */
void raise_descriptor_limit(void);

/*
 * @host connects anew and does a little of everything: a large WRITE and READ and a lock by NFSv3,
 * and by NFSv4.0 and 4.1 a new client with an open and a lock.
 */
void assert_served(enum host host);

/* Whether a NULL call on a bare socket is answered. */
bool answers(int fd);

/* Connects until the server refuses, and returns how many it took. @fds has room for @most. */
size_t flood(enum host host, int *fds, size_t most);

/* Closes them, and waits until the server has noticed. */
void end_flood(const int *fds, size_t count);

/* A client that has asked for @count READs of io_max bytes, by NFSv3 or 4.1, and reads nothing. */
void ask_and_never_read(enum host host, int version, const struct fh *file, unsigned int count);
