/* One file operation, and the ways to carry it out: over NFSv3, over NFSv4, or by system calls. */
#pragma once

#include "tests/harness/harness.h"

/* The same file in the export and in its twin, whatever it has come to be called. */
struct model_file {
	struct fh fh;
	int fd[2]; /* O_PATH, by enum model_side */
	mode_t type;
};

enum model_side {
	MODEL_EXPORT,
	MODEL_TWIN,
};

enum model_verb {
	/* In the directory @file. */
	MODEL_CREATE, /* with mode 0644, of a name that is free */
	MODEL_MKDIR,  /* with mode 0755 */
	MODEL_SYMLINK,
	MODEL_REMOVE,
	MODEL_RENAME,
	MODEL_LINK,
	MODEL_LOOKUP,
	MODEL_LIST,

	/* Of @file itself. */
	MODEL_STAT,
	MODEL_CHMOD,
	MODEL_CHOWN,
	MODEL_TRUNCATE,
	MODEL_WRITE,
	MODEL_READ,
	MODEL_READLINK,

	/* Only in NFSv4.2. */
	MODEL_ALLOCATE,
	MODEL_PUNCH,
	MODEL_COPY,
	MODEL_VERBS,
};

struct model_op {
	enum model_verb verb;
	const struct model_file *file;
	const struct model_file *other; /* RENAME's target directory; LINK's and COPY's source */
	const char *name, *other_name;	/* the second is also a link's text */
	bool names_directory;
	uint32_t value; /* a mode, or a user and group */
	uint64_t offset;
	struct slice bytes; /* its length is that of any range */
};

struct model_attr {
	uint64_t type, mode, links, uid, gid, size;
};

/*
 * Each returns an NFS status, and on success appends what the caller would see to @seen: data, a
 * struct model_attr, or each name with a NUL.
 */
uint32_t model_by_v3(struct client *caller, const struct model_op *op, struct buffer *seen);
uint32_t model_by_v4(struct session *session, const struct model_op *op, struct buffer *seen);
uint32_t model_by_system_call(enum model_side side, const struct model_op *op, struct buffer *seen);

struct model_attr model_attr_of(const struct stat *st);

/* A directory's size is its file system's own business. */
void model_see_attr(struct buffer *seen, struct model_attr attr);
