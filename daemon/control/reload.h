/* What `rnfsctl status` says of reloads. */
#pragma once

#include "daemon/control/control.h"

/* The settings that the latest reload found changed, and could not apply. */
void describe_pending_settings(struct command *command);
