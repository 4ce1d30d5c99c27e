/* The benchmark's parts: its data, the load that it offers, and the peers that it compares with. */
#pragma once

#include "tests/client/kerberos.h"
#include "tests/client/nfs4.h"
#include "tests/client/server.h"

enum {
	BENCH_USER = 1000,
	BENCH_BIG = 256 << 20, /* the size of the file "big" */
	BENCH_BLOCK = 4096,    /* each block of any file starts with its own offset */
	BENCH_LISTING = 32768, /* the size of a READDIR reply */
	WORK_RIGHTS = MAY_READ | MAY_MODIFY | MAY_EXTEND, /* of a user to a file of the site */
	BENCH_FIRST_GUEST = 2000,
	BENCH_PROJECT_GROUP = 9000, /* Every guest is in it. */
};

#define BENCH_HUGE (UINT64_C(2) << 30) /* the size of the file "huge" */

/* The principal of the Kerberos rows, who is a user everywhere, and the service that it calls. */
#define BENCH_PRINCIPAL "nobody"
#define BENCH_SERVICE	"nfs/localhost"

enum work {
	WORK_GETATTR,
	WORK_LOOKUP,
	WORK_READDIR,
	WORK_CREATE, /* and then remove */
	WORK_READ,
	WORK_WRITE,
	WORK_SYNC,
	WORK_OPEN, /* and then close; NFSv4 only */
	WORK_LOCK, /* and then unlock; likewise */
	WORK_ACCESS,
	WORK_SETATTR,
	WORK_FSSTAT,
	WORK_SITE, /* a mix of the others: see site.c */
};

/* Directories of files named f0, f1... */
enum files {
	FILES_FEW,
	FILES_MANY, /* of one block each, and READ is of these instead of "big" */
	FILES_MILLION,
	FILES_DEEP,
	FILES_HOMES,	/* in a private directory for each user */
	FILES_PROJECTS, /* in directories that an ACL opens to BENCH_PROJECT_GROUP */
	FILE_SETS,
};

struct load {
	enum work work;
	uint32_t size; /* of a READ or WRITE */
	unsigned int connections, depth;
	uint32_t flavor; /* a Kerberos one, or 0 for AUTH_SYS */
	enum files files;
	unsigned int users;  /* who take turns, and own nothing; 0 for BENCH_USER alone */
	unsigned int groups; /* of each of those, at most CRED_MAX_GROUPS; 0 for five */
	unsigned int skew;   /* WORK_SITE picks a file by a uniform number to this power */
	bool udp;
	bool cold;	   /* each READ is of a block that is not in the page cache */
	bool huge;	   /* It reads the file "huge", which is meant to be larger than memory. */
	bool streams;	   /* Each connection reads its own part of the file from start to end. */
	bool direct;	   /* The export has direct_read. */
	bool sync_creates; /* which only the kernel server also has */
};

struct row {
	const char *name;
	struct load load;
	double goals[2];  /* multiples of Ganesha 4.3, for NFSv3 and 4.1; 0 if it has no such row */
	bool cached_peer; /* Ganesha keeps the caches with which it hides local changes */
};

/* rows.c. Ends with one that has no name. */
extern const struct row bench_rows[];

/* A running server. */
struct target {
	struct client_options nfs;
	uint16_t mount_port;
	const char *path;
	pid_t pid;
	struct fh *handles[2]; /* of the row's files, for NFSv3 and 4.1, once they are known */
};

struct figures {
	double rate;		     /* calls, or directory entries, a second */
	double server_us, client_us; /* processor time for each */
	double disk_bytes;	     /* that the server read for each */
	double p99_us;		     /* from a call to its reply */
};

struct file_set {
	const char *dir;
	unsigned int count;
	size_t size;
	unsigned int homes; /* subdirectories u0, u1... that share the files evenly, if any */
	bool by_acl;	    /* A home is not its user's own. */
	uint64_t *inodes;
};

static inline unsigned int files_per_home(const struct file_set *set)
{
	return set->count / MAX(set->homes, 1);
}

/* One call in flight, and what its reply must say. */
struct slot {
	struct run *run;
	struct session *session;
	struct kerberos *context; /* or NULL */
	uint32_t index;		  /* on its connection */
	uint32_t number;	  /* among all the slots */
	struct v4_file *big, own;
	char name[32];
	enum work work; /* never WORK_SITE */
	uint32_t size;	/* of a READ, a WRITE or a listing */
	bool undoing;	/* the second call of a pair */
	enum work then; /* in WORK_SITE, the READ or WRITE for which a file is being opened */
	bool busy;	/* Its work needs another call. */
	uint64_t offset;
	unsigned int file, user;
	struct v3_listing listing;
	int64_t sent_ns;
};

struct run {
	struct load load;
	bool v4;
	uint64_t random;
	uint64_t begun, limit; /* calls; with a limit they go through their files or blocks once */
	struct fh big, *dirs;  /* the directory of the files, or each of their homes */
	const struct file_set *files;
	uint64_t *positions; /* of each connection's stream, in calls */
	struct fh *handles;  /* of those, if the work needs them; a LOOKUP fills them in */
};

/* data.c. Makes "big" and the set below @path, unless they are there. */
const struct file_set *data_make(const char *path, enum files files);

/* Makes "huge", unless it is there, and drops it from the page cache. */
void data_make_huge(const char *path);

/* Writes out all that is dirty; with @cold, also drops "big" from the page cache. */
void data_settle(const char *path, bool cold);
void data_stamp(uint8_t *data, uint64_t offset, size_t len);
void data_check(struct slice data, uint64_t offset, size_t len);

/* load.c. Offers @load for @seconds over NFSv3 or 4.1. Any wrong reply ends the program. */
struct figures bench_measure(struct target *target, struct load load, bool v4, double seconds);

/* kerberos.c. A context that the server has accepted. */
struct kerberos *bench_kerberos(struct client *client);

/* work.c. Encodes the next call of the slot that call->user points to. */
void work_encode(struct call *call);

/* Checks the reply, and returns how much work it stands for. */
unsigned int work_check(struct call *call);

/* site.c. Chooses the slot's next work, or after a reply, the next step of that work. */
void site_choose(struct slot *slot, struct run *run);
void site_advance(struct slot *slot);

/* For work3.c and work4.c, which do those two for each version. */
void work3_encode(struct call *call, struct slot *slot, const struct run *run);
void work4_encode(struct call *call, struct slot *slot, const struct run *run);
unsigned int work3_check(struct call *call, struct slot *slot, const struct run *run);
unsigned int work4_check(struct call *call, struct slot *slot, const struct run *run);
bool work_is_on_big(const struct load *load);
void work_name_file(struct slot *slot);
void work_name_temporary(struct slot *slot);
const struct fh *work_dir(const struct slot *slot);
const struct fh *work_file(const struct slot *slot);
struct cred work_guest(const struct load *load, uint32_t number);
enum stability work_stability(const struct run *run);
void check_status(uint32_t status);
bool is_put_off(const struct run *run, uint32_t status);
void check_written(const struct slot *slot, uint32_t count, uint32_t committed);
void check_inode(const struct run *run, size_t file, uint64_t fileid);
void check_entry(const struct run *run, struct slice name, uint64_t fileid);

/* peers.c. Starts NFS-Ganesha with its files in @scratch. @keytab is NULL, or turns Kerberos on. */
struct target ganesha_start(const char *scratch, const char *path, bool cached, const char *keytab);
void ganesha_stop(const struct target *ganesha);

/* The kernel's server, with these export options. It has no process to time. */
struct target kernel_start(const char *path, const char *options);
void kernel_stop(void);
