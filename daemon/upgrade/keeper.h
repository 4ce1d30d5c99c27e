/*
 * The keeper. Whoever started the server, unless it is systemd, knows only its first process: a
 * shell, a supervisor or a container. So after an upgrade that process stays, holding nothing. It
 * passes signals to whichever process is serving, and exits as that one does. If the keeper is
 * killed, so is the server.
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

/* In a successor, as it starts. Returns whether there is a keeper. */
bool keeper_inherit(void);

/* Main thread. Has the keeper, if there is one, follow this process. */
void keeper_follow_me(void);
