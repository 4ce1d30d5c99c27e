/*
 * The keeper. Whoever started the server knows only its first process, so after an upgrade that
 * process stays, holding nothing. It passes signals to whichever process is serving, and exits as
 * that one does. If the keeper is killed, so is the server.
 *
 * systemd could be told of a new main process, but it need not wait for one that it did not start,
 * and may then kill it before it has saved its state.
 *
 * A socket links the two. Each server inherits it, and writes its process id there.
 */
#pragma once

#include "rpc/util/base.h"

/* If this process has become the keeper, does its work and exits. */
void keeper_run_if_chosen(void);

/* In the first process, before it starts a successor. */
int keeper_prepare(void);

/* In a process that has been succeeded: becomes the keeper if one is needed, or else exits. */
_Noreturn void keeper_become_or_exit(void);

/* In a successor, as it starts. */
int keeper_inherit(void);

/* Main thread. Has the keeper follow this process. */
void keeper_follow_me(void);
