/* The RPC programs of the NFS service, and the settings that all of them read. */
#pragma once

#include "rpc/util/base.h"

enum {
	NFS_PROGRAM = 100003,
	MOUNT_PROGRAM = 100005,
	RQUOTA_PROGRAM = 100011,
	NLM_PROGRAM = 100021,
	NSM_PROGRAM = 100024,
	NFS_ACL_PROGRAM = 100227,
};

/* As grace_s: the default, or the lease of the previous run if that was longer. */
#define GRACE_AUTOMATIC UINT_MAX
#define DEFAULT_GRACE_S 90

struct nfs_settings {
	const char *state_dir; /* created if missing */
	bool v3, v4;
	atomic_bool v4_minor[3];
	bool udp;      /* offer NFSv3 over UDP; MOUNT always is */
	bool nlm;      /* with v3: serve locks, and the status monitor that they need */
	bool io_uring; /* for reads that miss the page cache */
	atomic_bool manage_gids;
	atomic_bool insecure_quota; /* "secure" does not apply to RQUOTA */
	atomic_bool owner_names;    /* Every NFSv4 client gets owners as names. */
	atomic_bool delegations, write_delegations;
	char keytab[256];
	atomic_uint max_gss_contexts;
	atomic_uint lease_s;
	unsigned int grace_s;
	atomic_uint max_client_state; /* opens, locked files and their owners, per NFSv4 client */
};

#define NFS_DEFAULT_SETTINGS                                                                \
	{                                                                                   \
		.state_dir = "/var/lib/rnfsd", .v3 = true, .v4 = true, .nlm = true,         \
		.io_uring = true, .v4_minor = { true, true, true }, .lease_s = 90,          \
		.grace_s = GRACE_AUTOMATIC, .keytab = "/etc/krb5.keytab",                   \
		.max_gss_contexts = 65536, .max_client_state = 262144, .delegations = true, \
	}

/* Written by nfs_start(). A reload changes the atomic ones. */
extern struct nfs_settings nfs_settings;
