/* The RPC core's settings, which rpc_start() fills in. */
#include "rpc/util/settings.h"

struct rpc_settings rpc_settings = RPC_DEFAULT_SETTINGS;
