/* `rnfsctl takeover`: from the kernel's NFS server to rnfsd and back, under the clients' mounts. */
#pragma once

#include "daemon/config/settings.h"
#include "nfs/base/statedir.h"

#define TAKEOVER_ARGUMENTS "[--back] [--dry-run] [--force] [--config FILE]"

/* @argv[0] is "takeover". Returns the exit status. */
int takeover_main(int argc, char **argv);

/* The rest is between the command's files. Each call logs why it fails. */

/* kernel_server.c: the server that is running. */

/* Logs and counts the ports, transports and versions that it serves and @settings do not. */
unsigned int kernel_server_count_unserved(const struct settings *settings);

/* Asks for its NFSv4.1 owner, which is its scope too. That is empty if it has no NFSv4.1. */
bool kernel_server_owner(const struct settings *settings, struct server_owner *owner);

/* kernel_records.c: its client records, which nfsdcld and rpc.statd keep. */

/* Finds them, and checks that they can be used. */
bool kernel_records_open(void);

/* These two replace one server's records with the other's. rnfsd is not running. */
bool kernel_records_import(void);
bool kernel_records_export(void);

/* Adds those that the kernel's server has made since kernel_records_import(). */
bool kernel_records_import_latest(void);
