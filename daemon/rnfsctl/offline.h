/* While no server runs, `rnfsd --offline` answers some commands from the files. */
#pragma once

#include "rpc/util/base.h"

/* Whether it can stand in for a server at @path. One with a socket of its own has other files too.
 */
bool offline_can_answer(const char *path, const char *command);

/* Starts the rnfsd that lies beside this program. Returns a connection to it, or logs why not. */
int offline_connect(void);
