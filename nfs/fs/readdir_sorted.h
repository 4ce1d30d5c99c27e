/*
 * Listing a directory whose offsets shift when an entry is removed, and so cannot be cookies.
 *
 * An entry's cookie is a hash of its name instead, and entries are given in the order of their
 * cookies. Each READDIR therefore reads the whole directory, as an overlay or libfuse does anyway
 * whenever one is opened. Nothing is kept between calls, and a cookie outlasts a restart.
 */
#pragma once

#include "nfs/fs/fs.h"

/* -EBADCOOKIE if @cookie is not one of these. The listing borrows @fd. */
int sorted_dir_open(int fd, uint64_t cookie, struct sorted_dir **dir);

/* As fs_dir_next(). */
int sorted_dir_next(struct sorted_dir *dir, struct fs_dirent *entry);
void sorted_dir_close(struct sorted_dir *dir); /* accepts NULL */
