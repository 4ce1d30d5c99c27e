/* Prometheus metrics over HTTP, if the settings ask for them. */
#pragma once

#include "daemon/config/settings.h"

/* Main thread, once the exports are published. Logs the reason for a failure. */
bool metrics_start(const struct settings *settings);
