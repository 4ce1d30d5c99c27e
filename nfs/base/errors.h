/*
 * Outcomes that only NFS has. They are returned negated, beside errno values, and lie above any
 * that a system call can give, so that no file system can pass for one of them.
 */
#pragma once

#include "rpc/util/base.h"

enum {
	EWRONGSEC = EPARKED + 1, /* The export does not allow this security flavor. */
	EMOVED,			 /* The export refers NFSv4 clients to another server. */
	EBADHANDLE,		 /* The bytes are not shaped like a file handle of ours. */
	EBADCOOKIE,		 /* The READDIR cookie is not a position in the directory. */
	ETOOSMALL,		 /* The reply has no room for even the first result. */
};
