/* The sequence numbers that a context has seen: RFC 2203, 5.3.3.1. All zero is an empty window. */
#pragma once

#include "rpc/util/base.h"

/* Wide, since one context spans a client's connections, and one of them may fall behind. */
enum {
	RPCSEC_WINDOW = 8192
};

struct rpcsec_window {
	uint32_t highest;
	uint64_t seen[RPCSEC_WINDOW / 64]; /* a ring of bits */
};

enum rpcsec_novelty {
	RPCSEC_NEW,
	RPCSEC_SEEN,
	RPCSEC_TOO_OLD,
};

/* Also records @number, if it is new. */
enum rpcsec_novelty rpcsec_window_admit(struct rpcsec_window *window, uint32_t number);
