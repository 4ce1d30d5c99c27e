/* Registration with the local rpcbind: used if it runs, and never required. */
#pragma once

#include <stdbool.h>

/* Main thread, once the listeners are open. */
void rpcbind_start(void);

/* Withdraws what was registered, unless rpcbind is too slow to answer. */
void rpcbind_stop(void);

/* "registered", "not running" or "conflict". Any thread. */
const char *rpcbind_state(void);

/* Whether clients can find our ports through rpcbind or, before the start, could. */
bool rpcbind_finds_us(void);
