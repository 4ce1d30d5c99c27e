/*
 * The one hook around every change that the server makes to an exported file.
 *
 *	struct change change = change_of_node(CHANGE_SET_XATTR, caller, node);
 *	int err = change_begin(&change);
 *
 *	if (err)
 *		return err;
 *	err = CHANGE_CALL(&change, setxattr(...));
 *	change_end(&change, true, err);
 *
 * Whatever may refuse a change or make it wait belongs in change_begin(), and whatever must hear of
 * one in change_end().
 */
#pragma once

#include <sys/acl.h>

#include "nfs/fs/fd.h"
#include "nfs/fs/inode.h"

enum change_op {
	CHANGE_WRITE, /* also ALLOCATE, DEALLOCATE, COPY and CLONE */
	CHANGE_SETATTR,
	CHANGE_SET_ACL,
	CHANGE_SET_XATTR, /* or its removal */
	CHANGE_LEND_MODE, /* the server's own: see reopen.c */
	CHANGE_CREATE,
	CHANGE_LINK,
	CHANGE_REMOVE,
	CHANGE_RENAME,
};

/* One name in a directory. */
struct change_name {
	const struct fs_node *dir;
	const char *name;
};

/* What an operation has no use for is NULL. The caller holds all that is here until the end. */
struct change {
	enum change_op op;
	const struct fs_caller *caller;
	struct fs_inode *inode;	      /* the file itself, if it exists */
	const struct fs_node *node;   /* the same, unless it is known only by its name */
	struct change_name from, to;  /* the name that it loses, and the one that it gains */
	struct fs_inode *replaced;    /* the file that had the name @to */
	const struct fs_sattr *sattr; /* for CHANGE_SETATTR */
	const struct fs_create *how;  /* for CHANGE_CREATE */
	acl_t acl, default_acl;	      /* for CHANGE_SET_ACL */
};

/* Hears of a caller's changes, but for those of CHANGE_WRITE. */
struct change_observer {
	/* May refuse or park the change, as change_begin() does. */
	int (*begin)(const struct change *change);
	/* Follows each change that is made, fails or is refused, on the thread that made it. */
	void (*end)(const struct change *change, int result);
};

static inline struct change change_of_node(enum change_op op, const struct fs_caller *caller,
					   const struct fs_node *node)
{
	return (struct change){
		.op = op, .caller = caller, .inode = fs_inode_of(node), .node = node
	};
}

/* At start. A change to a file for which @is_held_back is true gets -EAGAIN. */
void change_hold_back(bool (*is_held_back)(const struct fs_inode *inode, uint32_t volume));

/*
 * Returns 0 with the thread acting for the caller, and change_end() must follow. Otherwise nothing
 * has changed: it returns the reason for a refusal, or -EPARKED. A caller with no waiter blocks.
 */
int change_begin(const struct change *change);

/* Makes one system call of a change. Checked builds first assert who is making it. */
#define CHANGE_CALL(change, call) (cred_assert(&(change)->caller->cred), errno_unless(call))

/* Gives a CHANGE_CREATE the file that it has made. */
void change_set_node(struct change *change, const struct fs_node *node);

/*
 * @changed is false only if the attempt is known to have left everything as it was. @result is
 * negative, an errno, if it has failed.
 */
void change_end(const struct change *change, bool changed, int result);
