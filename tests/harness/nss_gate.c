/* A name service that knows nobody, and hangs while GATE_NAMES is shut. "files" comes after it. */
#include <grp.h>
#include <netdb.h>
#include <nss.h>
#include <pwd.h>

#include "tests/harness/gate.h"

NSS_DECLARE_MODULE_FUNCTIONS(gate)

#define GATED(function, ...)                              \
	enum nss_status _nss_gate_##function(__VA_ARGS__) \
	{                                                 \
		gate_pass(GATE_NAMES);                    \
		return NSS_STATUS_NOTFOUND;               \
	}

GATED(getpwuid_r, uid_t uid, struct passwd *user, char *buffer, size_t size, int *err)
GATED(getpwnam_r, const char *name, struct passwd *user, char *buffer, size_t size, int *err)
GATED(getgrgid_r, gid_t gid, struct group *group, char *buffer, size_t size, int *err)
GATED(getgrnam_r, const char *name, struct group *group, char *buffer, size_t size, int *err)
GATED(gethostbyaddr_r, const void *address, socklen_t len, int family, struct hostent *host,
      char *buffer, size_t size, int *err, int *host_err)
GATED(gethostbyname2_r, const char *name, int family, struct hostent *host, char *buffer,
      size_t size, int *err, int *host_err)
