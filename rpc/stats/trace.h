/* A line in the log for every call that ends, while the level is debug. */
#pragma once

/* After the loops have started. */
int rpc_trace_start(void);
