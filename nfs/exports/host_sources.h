/*
 * Whether a source of host names is down. Private to nfs/exports/.
 *
 * The C library gives the verdict of the last source in nsswitch.conf that it asked. With
 * "files dns myhostname", a DNS outage therefore looks like a host that does not exist.
 */
#pragma once

#include "rpc/util/addr.h"

struct host_question {
	const char *name; /* if NULL, the question is about: */
	const union net_addr *addr;
	bool was_known; /* a source did answer it before */
};

/* After the C library has said "no" to @question, asks each source by itself. May block. */
bool host_source_is_down(const struct host_question *question);
