/*
 * What the tests over real verbs share: one daemon, a few files, and for each case a new client.
 * FORCE_DEFER=MS parks every request twice.
 */
#pragma once

#include "tests/client/server.h"
#include "tests/client/test.h"
#include "tests/client/verbs.h"

enum {
	RIG_SHORT_SIZE = 1001,
	RIG_CROWD = 200,
	RIG_LINK_SIZE = 1023,
};

extern struct rig {
	struct server *server;
	struct client_options options; /* for the next client */
	struct client *client;
	struct call *call; /* the client's scratch call */
	uint64_t seed;

	uint8_t data[MiB];	      /* the content of "whole"; "short" has its start */
	char link[RIG_LINK_SIZE + 1]; /* the text of "link" */
	struct fh root, whole, cut_short, crowd, symlink;
	struct fh target; /* "target", emptied for each case */
} rig;

/* Starts the daemon with more lines of rnfsd.conf, for the cases to reach as @profile. */
void rig_start(enum verbs_profile profile, uint16_t port, const char *settings);
void rig_restart(const char *settings);

/* A group's teardown. Fails unless the daemon lets go of everything that RDMA took. */
int rig_stop(void **state);
void rig_await_idle(void);

/* A case's setup and teardown. The connection must last, and get no stray reply. */
int rig_connect(void **state);
int rig_disconnect(void **state);

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_connect, rig_disconnect)

struct text rig_path(const char *name);

/* These encode a version 3 call and start its shape. The WRITE is of rig.data, to "target". */
struct call *rig_read(struct call *call, const struct fh *fh, uint64_t offset, uint32_t count);
struct call *rig_write(struct call *call, uint32_t count);

/* These send the call, unless that is done, and check the data that it moved. */
void rig_check_read(struct call *call, uint64_t offset, size_t len);
void rig_check_write(struct call *call, size_t len);
void rig_check_target(size_t len);

/* Moves the payload into a Read chunk, and cuts @cut bytes out of the inline part. */
void rig_chunk_payload(struct call *call, size_t cut, const uint32_t *lengths, size_t count);

/* Makes it a long call: RDMA_NOMSG, with all of it in one segment at Position 0. */
void rig_make_long(struct call *call);

/* Splits @total into @count lengths, none empty, at random. */
const uint32_t *rig_uneven(size_t total, size_t count);

void rig_check_lengths(const struct verbs_chunk *chunk, const uint32_t *lengths, size_t count);

/* The reply came as RDMA_MSG, with the Reply chunk returned unused. */
void rig_check_inline(const struct call *call);

/* Sends a READDIR or READDIRPLUS and returns how many entries came. */
size_t rig_count_entries(struct call *call);
