/*
 * Tables of who may do what.
 *
 * An attempt is one operation of one protocol on the scene: a directory that holds two files, a
 * link and a subdirectory, all Alice's. A row says how much its caller should be allowed, and
 * assert_rights() tries every attempt against that: each must succeed and do its work, or fail
 * with the right status and change nothing.
 */
#pragma once

#include "tests/side/nlm.h"

#define XATTR_KEY "key"

/* Each includes those before it. */
enum rights {
	NO_ENTRY, /* the export refuses the host or its port */
	MAY_SEE,  /* attributes */
	MAY_READ_IT,
	MAY_WRITE_IT,
	OWNS_IT,
	IS_ROOT,
};

enum {
	VERSION_3 = -1, /* with its side protocols; the others are minor versions of NFSv4 */
	LAST_MINOR = 2,
};

/* The handles are the same in every version. */
struct scene {
	struct fh dir, file, source, link;
};

struct actor {
	int version;
	struct client *client;
	struct session *session;
	struct v4_file *file, *source; /* if set, I/O and locks go through these opens */
};

enum effect {
	LOOKS,
	CLAIMS,	 /* the right to change, and so needs an rw export */
	CHANGES, /* and must leave a trace */
};

struct attempt {
	const char *name;
	uint32_t (*run)(struct actor *actor); /* returns an NFS status */
	enum rights needs;
	enum effect effect;
	bool optional; /* the file system may not support it */
	int since;     /* the minor version that brought it */
	bool by_open;  /* an open's rights count, if the actor has one */
};

#define ATTEMPT(function, rights, ...)                                           \
	{                                                                        \
		.name = #function, .run = function, .needs = rights, __VA_ARGS__ \
	}
#define CHANGE(function, rights, ...) ATTEMPT(function, rights, .effect = CHANGES, __VA_ARGS__)

struct verdict {
	enum rights rights;
	bool read_only;
	bool opener; /* the actor's opens are its own, whatever the file's mode is now */
};

extern struct scene scene;

/* Each ends with an entry that has no name. */
extern const struct attempt attempts3[], attempts4[];

/* Makes the scene in the export. */
void scene_make(void);

/* Gives it the permissions of an ACL in text form; directories get "x" wherever it has "r". */
void scene_permit(const char *acl);

/* Exports the scene to @clients, and something else to everyone. */
void scene_export(const char *clients);

/* Connects, and logs in as root. */
struct actor actor_new(int version, struct client_options options);

/* @row names the case in a failure. */
void assert_rights(const char *row, struct actor *actor, struct verdict verdict);
