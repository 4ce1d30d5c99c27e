/* The two halves of the transport target's dialect. */
#pragma once

#include "tests/fuzz/script.h"

/* stream.c */
bool transport_stream_word(struct script *script, struct slice word);
void transport_stream_end(void);

/* rdma.c */
bool transport_rdma_word(struct script *script, struct slice word);
void transport_rdma_reset(void);
