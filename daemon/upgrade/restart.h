/*
 * `systemctl restart` as a hand-over. The server cannot tell a restart from a stop, so it always
 * leaves its snapshots in systemd's descriptor store, inside one socket. After a stop, systemd
 * closes that, which releases everything.
 */
#pragma once

#include "rpc/util/base.h"

/*
 * Main thread. Returns false if systemd is not there. Otherwise another thread soon ends the
 * process, or else breaks the main thread's loop, for a plain stop.
 */
bool restart_save_soon(void);

/* The socket that the last process left, or -1. */
int restart_take_socket(void);

/* Runs this program anew, without what was in @socket. */
_Noreturn void restart_without(int socket);
