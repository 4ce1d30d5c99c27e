/* What nss_outage.c and its test agree on. */
#pragma once

#define OUTAGE	 "/run/names-are-down"
#define EXPELLED "/run/group-is-empty"

enum {
	REMOTE_UID = 5000,
	REMOTE_GID = 5001,
};
