/*
 * The changes that NFSv3 and NFSv4 have in common, by one interface. Each returns its status, and
 * leaves its call in call_scratch(). I/O on NFSv4 uses the anonymous stateid.
 */
#pragma once

#include "tests/client/nfs4.h"

struct actor {
	struct client *client;
	struct session *session; /* NULL for NFSv3 */
};

/* The mode of what act_create() makes, but for a symbolic link. */
#define ACT_MODE(type) ((type) == FT_DIR ? 0755 : (type) == FT_REG ? 0644 : 0640)

/* FT_REG, FT_DIR, FT_FIFO, or FT_LNK to @target. On NFSv4 a file is opened and closed. */
uint32_t act_create(const struct actor *actor, const struct fh *dir, const char *name,
		    enum file_type type, const char *target, struct fh *made);
uint32_t act_remove(const struct actor *actor, const struct fh *dir, const char *name,
		    enum file_type type);
uint32_t act_rename(const struct actor *actor, const struct fh *from_dir, const char *from,
		    const struct fh *to_dir, const char *to);
uint32_t act_link(const struct actor *actor, const struct fh *fh, const struct fh *dir,
		  const char *name);

/* Of size, mode, owner and mtime. */
uint32_t act_setattr(const struct actor *actor, const struct fh *fh, const struct v3_sattr *attr);

/* These fill in all but written->wcc. */
uint32_t act_write(const struct actor *actor, const struct fh *fh, uint64_t offset,
		   struct slice bytes, enum stability stability, struct v3_written *written);
uint32_t act_commit(const struct actor *actor, const struct fh *fh, struct v3_written *written);
uint32_t act_read(const struct actor *actor, const struct fh *fh, uint64_t offset, uint32_t count);

/* NFSv4.2 alone. @op is OP_ALLOCATE or OP_DEALLOCATE. */
uint32_t act_allocate(const struct actor *actor, enum v4_op op, const struct fh *fh,
		      struct v4_range range);
uint32_t act_copy(const struct actor *actor, const struct fh *from, const struct fh *to,
		  struct v4_range range, struct v3_written *written);
uint32_t act_set_xattr(const struct actor *actor, const struct fh *fh, const char *name,
		       struct slice value);
