/*
 * The network status monitor, version 1: X/Open XNFS, chapter 11. It tells NLM's clients that we
 * have restarted, and hears when they have. It monitors for no other program on this machine.
 * Main thread.
 */
#pragma once

#include "rpc/util/addr.h"

/*
 * The client at @addr, which knows us as @called, had locks. After nsm_start(), this repeats the
 * notice of the last restart.
 */
int nsm_plan_notice(const union net_addr *addr, const union net_addr *called);

/* Moves to a new state number, stably, if anyone is to be told; and adds the program. */
int nsm_start(void);

/* Once clients can find us through rpcbind, as they will try to at once. */
void nsm_send_notices(void);

/* While no server runs: makes both *@state and the stored state number the higher of the two. */
int nsm_raise_state(uint32_t *state);
