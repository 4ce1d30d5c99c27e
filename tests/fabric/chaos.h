/*
 * Clients, adapters and faults in any order, on the fake provider: the input is a list of actions.
 *
 * No answer may be wrong. No connection may be lost unless an action has given cause. Afterwards
 * the server must have let go of everything.
 */
#pragma once

#include "rpc/util/base.h"

/* Starts the server, with an adapter for each provider and some with very short queues. */
void chaos_start(void);

/* Each action is a letter, a byte that picks a client, and a byte for a size or a choice. */
void chaos_run(struct slice input);

/* The answers that have been checked so far. */
uint64_t chaos_answers(void);
