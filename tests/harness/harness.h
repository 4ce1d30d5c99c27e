/*
 * What the programs of the wire suite share.
 *
 * Each program starts one daemon, and restarts it only for a test that needs other settings. Every
 * test finds "$D/export" empty, exported to all with rw,no_root_squash, and as its working
 * directory; `client` is connected as root, and `root` is that directory's handle.
 *
 * The program has an /etc of its own, in which these are known:
 *
 *   hosts      alpha.lab.test, beta.lab.test and gamma.other.test, at host_address()
 *   netgroups  trusted, which holds alpha
 *   users      alice, bob, and carol, who is in CAROLS_GROUPS groups from FIRST_GROUP on
 */
#pragma once

#include "tests/client/nfs4.h"
#include "tests/client/server.h"
#include "tests/client/test.h"
#include "tests/harness/gate.h"

enum {
	ALICE = 1000, /* each user has a group of the same number and name */
	BOB = 1001,
	CAROL = 1002,
	STRANGER = 4321, /* unknown to the server */
	NOBODY = 65534,
	FIRST_GROUP = 2001,
	CAROLS_GROUPS = 40,

	/* How long to listen for something that must not come. */
	SILENCE_MS = 200,
};

enum host {
	ALPHA,
	BETA,
	GAMMA,
	NAMELESS,
	HOSTS
};

enum {
	ON_TCP = 1 << TRANSPORT_TCP,
	ON_UDP = 1 << TRANSPORT_UDP,
	ON_RDMA = 1 << TRANSPORT_RDMA,
	ON_CONNECTIONS = ON_TCP | ON_RDMA,
};

struct wire_test {
	const char *name;
	void (*run)(void);
	unsigned int only;     /* the transports that it has a meaning on; default all */
	const char *settings;  /* rnfsd.conf */
	unsigned int defer_ms; /* --force-defer, whatever FORCE_DEFER says */
	bool many_users;       /* has no meaning under DAEMON=user */
	bool real_root;	       /* cannot run in the user namespace of `make quick` */
	bool fresh;	       /* needs a daemon that no other test has used or will use */
};

#define WIRE_TEST(function, ...)                                \
	{                                                       \
		.name = #function, .run = function, __VA_ARGS__ \
	}

/* An argument narrows the run to the tests with that in their names. */
#define WIRE_MAIN(tests)                                             \
	int main(int argc, char **argv)                              \
	{                                                            \
		return wire_main(tests, ARRAY_SIZE(tests), argv[1]); \
	}

#define TEXT		  bytes_of("some text")
#define assert_ok(status) assert_int_equal(status, ST_OK)
#define bytes_of(string)  slice_from_string(string)

extern struct server *server;
extern struct client *client;
extern struct fh root;
extern uint32_t io_max; /* the largest READ and WRITE */

int wire_main(const struct wire_test *tests, size_t count, const char *filter);

/* The clients that these return are closed when the test ends. */
struct client *connect_with(struct client_options options);
struct client *connect_another(void);
struct client *connect_from(enum host host);

struct client_options options_from(enum host host);
const char *host_address(enum host host);

/* MNT, by the client that @nfs describes, of a path in the scratch directory. */
uint32_t mount_as(struct client_options nfs, const char *relative, struct fh *fh);

/* Reloads the daemon with these exports, for the rest of the test. */
void use_exports(const char *exports);

/* Exports only the working directory, to @clients, and mounts `root` again. */
void export_to(const char *clients);

/* Starts the daemon that the test has stopped or killed, and reconnects `client`. */
void start_again(void);

/* Makes `client` call as @uid, with that number as its only group. */
void become(uint32_t uid);

/* The handle of a path below `root`. It lasts until the test ends. */
const struct fh *handle(const char *path);

/* These make something locally and return its handle. */
const struct fh *make_file(const char *path, struct slice content, mode_t mode);
const struct fh *make_dir(const char *path, mode_t mode);

/* A new NFSv4 client on a connection of its own. */
struct session *log_in(uint32_t minor);
struct session *log_in_from(enum host host, uint32_t minor);

/* As handle(), by NFSv4; "" is the export itself. */
const struct fh *handle4(struct session *session, const char *path);

/* Opens a file in the export for reading and writing, creating it if need be. */
struct v4_file *open4(struct session *session, const char *name);

/* Random bytes that last until the test ends. */
struct slice noise(size_t len);

/* Zeroed memory that lasts until the test ends. */
void *test_memory(size_t size);

/* Compares every attribute but atime with the local file's. */
void assert_attr_matches(const struct v3_attr *attr, const char *path);
void assert_bytes_equal(struct slice found, struct slice wanted);

/* Every gate opens when the test ends. */
void gate_shut(const char *gate);
void gate_open(const char *gate);
size_t gate_waiters(const char *gate); /* since it was shut */
void gate_await_waiter(const char *gate);

/* Mounts a file system of @type, or with "gatefs" that tool's, on a new directory for this test. */
void mount_here(const char *type, const char *dir, const char *options);
