/* The benchmark's parts: its data, the load that it offers, and the peer that it compares with. */
#pragma once

#include "tests/client/kerberos.h"
#include "tests/client/nfs4.h"
#include "tests/client/server.h"

enum {
	BENCH_USER = 1000,
	BENCH_FILES = 1000,    /* empty ones, named f0, f1... in the directory "d" */
	BENCH_BIG = 256 << 20, /* the size of the file "big" */
	BENCH_BLOCK = 4096,    /* each of which starts with its own offset */
	BENCH_MAX_CONNECTIONS = 4,
};

/* The principal of the Kerberos rows, who is a user everywhere, and the service that it calls. */
#define BENCH_PRINCIPAL "nobody"
#define BENCH_SERVICE	"nfs/localhost"

enum work {
	WORK_GETATTR,
	WORK_LOOKUP,
	WORK_READDIR,
	WORK_CREATE,
	WORK_READ,
	WORK_WRITE,
	WORK_SYNC
};

struct load {
	enum work work;
	uint32_t size; /* of a READ or WRITE */
	unsigned int connections, depth;
	uint32_t flavor; /* a Kerberos one, or 0 for AUTH_SYS */
};

/* A running server. */
struct target {
	struct client_options nfs;
	uint16_t mount_port;
	const char *path;
	pid_t pid;
};

struct figures {
	double rate;		     /* calls, or directory entries, a second */
	double server_us, client_us; /* processor time for each */
};

/* One call in flight, and what its reply must say. */
struct slot {
	struct run *run;
	struct session *session;
	struct kerberos *context; /* or NULL */
	uint32_t index;
	struct v4_file *big, created;
	char name[32];
	bool removing;
	uint64_t offset;
	unsigned int file;
};

struct run {
	struct load load;
	bool v4;
	uint64_t random;
	struct fh dir, big;
	struct {
		struct fh fh;
		uint64_t inode;
		char name[16];
	} files[BENCH_FILES];
};

void bench_make_data(const char *path);

/* Offers @load for @seconds over NFSv3 or 4.1. Any wrong reply ends the program. */
struct figures bench_measure(const struct target *target, struct load load, bool v4,
			     double seconds);

/* A context that the server has accepted. */
struct kerberos *bench_kerberos(struct client *client);

/* Encodes the next call of the slot that call->user points to. */
void work_encode(struct call *call);

/* Checks the reply, and returns how much work it stands for. */
unsigned int work_check(struct call *call);

/* Starts NFS-Ganesha with its files in @scratch. With @coherent it caches no attributes or names.
 * @keytab is NULL, or turns Kerberos on.
 */
struct target ganesha_start(const char *scratch, const char *path, bool coherent,
			    const char *keytab);
void ganesha_stop(const struct target *ganesha);
