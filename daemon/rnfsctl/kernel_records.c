/*
 * The kernel server's records of the clients that may reclaim.
 *
 * nfsdcld has an SQLite table of NFSv4 client names for each epoch. rpc.statd has a file for each
 * NFSv3 host, in "sm", or in "sm.bak" until that host has been told of a restart.
 */
#include <fcntl.h>
#include <netdb.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/rnfsctl/takeover.h"
#include "daemon/service/service.h"
#include "nfs/nlm/nlm.h"
#include "nfs/nlm/nsm.h"
#include "nfs/state/records.h"
#include "nfs/v4/state/record_import.h"
#include "rpc/util/log.h"
#include "rpc/util/text.h"

/* Whom rpc.statd calls when the host restarts: lockd, on 127.0.0.1. Then its cookie. */
#define MONITOR_HEAD "%08x 000186b5 00000003 00000010 00000000000000000000000000000000"

enum {
	BUSY_TIMEOUT_MS = 10000,
	MONITOR_NAME_FIELD = 5,
};

struct path {
	char text[PATH_MAX];
};

static struct path database_path, statd_dir;
static sqlite3 *database; /* NULL if nfsdcld has never run */
static sqlite3_stmt *insertion;
static size_t nfs4_clients, nlm_hosts;

static struct path path_join(const char *dir, const char *name)
{
	struct path path;

	if (snprintf(path.text, sizeof(path.text), "%s/%s", dir, name) >= (int)sizeof(path.text))
		path.text[0] = '\0';
	return path;
}

/* @command is a constant. */
static struct path configured(const char *command, const char *usual)
{
	FILE *out = popen(command, "re"); /* NOLINT(cert-env33-c) */
	struct path path = { "" };

	if (!out || !fgets(path.text, sizeof(path.text), out) || path.text[0] != '/')
		snprintf(path.text, sizeof(path.text), "%s", usual);
	if (out)
		pclose(out);
	*strchrnul(path.text, '\n') = '\0';
	return path;
}

static bool database_failed(void)
{
	log_error("cannot use nfsdcld's records in %s: %s", database_path.text,
		  sqlite3_errmsg(database));
	return false;
}

/* Prepares "@before TABLE @after". A server that was stopped during grace needs the older table. */
static sqlite3_stmt *prepare_on_table(const char *before, const char *after)
{
	static const char query[] =
		"SELECT printf('%s \"rec-%016x\" %s', ?, "
		"CASE recovery WHEN 0 THEN current ELSE recovery END, ?) FROM grace";
	sqlite3_stmt *naming = NULL, *result = NULL;

	if (sqlite3_prepare_v2(database, query, -1, &naming, NULL) == SQLITE_OK &&
	    sqlite3_bind_text(naming, 1, before, -1, SQLITE_STATIC) == SQLITE_OK &&
	    sqlite3_bind_text(naming, 2, after, -1, SQLITE_STATIC) == SQLITE_OK &&
	    sqlite3_step(naming) == SQLITE_ROW)
		sqlite3_prepare_v2(database, (const char *)sqlite3_column_text(naming, 0), -1,
				   &result, NULL);
	if (!result)
		database_failed();
	sqlite3_finalize(naming);
	return result;
}

static sqlite3_stmt *prepare_listing(void)
{
	return prepare_on_table("SELECT id, length(princhash) FROM", "");
}

static int is_client(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static bool has_nfs4_clients(void)
{
	DIR *dir = opendir("/proc/fs/nfsd/clients");
	bool any = false;

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		any |= is_client(entry);
	if (dir)
		closedir(dir);
	return any;
}

/* The kernel has this pipe only if it found nfsdcld when it started. */
static bool uses_nfsdcld(void)
{
	struct path pipes =
		configured("nfsconf --get general pipefs-directory", "/var/lib/nfs/rpc_pipefs");

	return access(path_join(pipes.text, "nfsd/cld").text, F_OK) == 0;
}

bool kernel_records_open(void)
{
	sqlite3_stmt *listing;

	statd_dir = configured("nfsconf --get statd state-directory-path", "/var/lib/nfs");
	database_path = path_join(
		configured("nfsconf --get nfsdcld storagedir", "/var/lib/nfs/nfsdcld").text,
		"main.sqlite");
	if (has_nfs4_clients() && !uses_nfsdcld()) {
		log_error("the kernel server does not keep its records with nfsdcld, so NFSv4 "
			  "clients "
			  "could not reclaim their locks; start nfsdcld, and restart nfs-server");
		return false;
	}
	if (access(database_path.text, F_OK) != 0) {
		if (!has_nfs4_clients())
			return true;
		log_error("%s is missing, so NFSv4 clients could not reclaim their locks",
			  database_path.text);
		return false;
	}
	if (sqlite3_open_v2(database_path.text, &database, SQLITE_OPEN_READWRITE, NULL))
		return database_failed();
	sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS);
	listing = prepare_listing();
	sqlite3_finalize(listing);
	return listing;
}

/* The table does not say which clients used TLS. */
static bool import_nfs4(void)
{
	enum xprtsec highest = service_settings.tls.certificate[0] ? XPRTSEC_MTLS : XPRTSEC_NONE;
	sqlite3_stmt *listing = prepare_listing();
	int step, err = 0;

	if (!listing)
		return false;
	while (!err && (step = sqlite3_step(listing)) == SQLITE_ROW) {
		const void *bytes = sqlite3_column_blob(listing, 0);
		struct slice name = slice_make(bytes, (size_t)sqlite3_column_bytes(listing, 0));
		bool kerberos = sqlite3_column_int(listing, 1) > 0;

		for (enum xprtsec mode = XPRTSEC_NONE; mode <= highest && !err; mode++)
			err = nfs4_record_import(name, kerberos, mode);
		nfs4_clients++;
	}
	if (err)
		log_error("cannot record an NFSv4 client: %s", strerror(-err));
	else if (step != SQLITE_DONE)
		database_failed();
	sqlite3_finalize(listing);
	return !err && step == SQLITE_DONE;
}

/* lockd gives an address, unless it was told to use host names. */
static int import_host(const char *name)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	int err = getaddrinfo(name, NULL, &hints, &found);

	if (err) {
		log_warn("%s will lose its NFSv3 locks: %s", name, gai_strerror(err));
		return 0;
	}
	for (const struct addrinfo *each = found; each && !err; each = each->ai_next) {
		union net_addr addr = addr_from(each->ai_addr);

		err = nlm_record_import(&addr);
	}
	freeaddrinfo(found);
	nlm_hosts++;
	return err;
}

static int import_monitor_file(void *unused, const char *path)
{
	char *text, *lines;
	int err = text_read(path, &text);

	if (err)
		return err;
	lines = text;
	for (char *line; !err && (line = strsep(&lines, "\n"));) {
		const char *field = NULL;

		for (unsigned int i = 0; i <= MONITOR_NAME_FIELD; i++)
			field = strsep(&line, " ");
		err = field ? import_host(field) : 0;
	}
	free(text);
	return err;
}

static bool import_nlm(const char *subdirectory)
{
	struct path dir = path_join(statd_dir.text, subdirectory);
	int err = text_each_file(dir.text, "", import_monitor_file, NULL);

	if (err)
		log_error("cannot use rpc.statd's records in %s: %s", dir.text, text_strerror(err));
	return !err;
}

/* A client ignores a restart notice with a number that it has heard, from either server. */
static bool share_state_number(bool give)
{
	struct path path = path_join(statd_dir.text, "state");
	int fd = open(path.text, (give ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC, 0644);
	uint32_t state;
	bool good;

	if (fd < 0 || read(fd, &state, sizeof(state)) != sizeof(state))
		state = 0;
	good = nsm_raise_state(&state) == 0;
	if (good && give && (fd < 0 || pwrite(fd, &state, sizeof(state), 0) < 0 || fsync(fd))) {
		log_error("cannot write %s: %m", path.text);
		good = false;
	}
	if (fd >= 0)
		close(fd);
	return good;
}

static bool tell_counts(const char *whose)
{
	log_info("%s has %zu NFSv4 and %zu NFSv3 client records", whose, nfs4_clients, nlm_hosts);
	return true;
}

bool kernel_records_import_latest(void)
{
	return (!database || import_nfs4()) && import_nlm("sm") && import_nlm("sm.bak") &&
	       records_flush() == 0;
}

bool kernel_records_import(void)
{
	return records_remove_clients() == 0 && share_state_number(false) &&
	       kernel_records_import_latest() && tell_counts("rnfsd");
}

static int export_nfs4_client(struct slice name)
{
	if (!database) {
		log_error("%s is missing; start and stop nfsdcld once", database_path.text);
		return -ENOENT;
	}
	if (sqlite3_bind_blob(insertion, 1, name.data, (int)name.len, SQLITE_TRANSIENT) ||
	    sqlite3_step(insertion) != SQLITE_DONE || sqlite3_reset(insertion)) {
		database_failed();
		return -EIO;
	}
	nfs4_clients++;
	return 0;
}

static bool execute(const char *statement)
{
	return sqlite3_exec(database, statement, NULL, NULL, NULL) == SQLITE_OK ||
	       database_failed();
}

static bool export_nfs4(void)
{
	sqlite3_stmt *deletion;
	bool good;

	if (!database)
		return nfs4_records_each_name(export_nfs4_client) == 0;
	if (!execute("BEGIN EXCLUSIVE"))
		return false;
	deletion = prepare_on_table("DELETE FROM", "");
	insertion = prepare_on_table("INSERT OR REPLACE INTO", "(id) VALUES (?)");
	good = deletion && insertion &&
	       (sqlite3_step(deletion) == SQLITE_DONE || database_failed()) &&
	       nfs4_records_each_name(export_nfs4_client) == 0;
	sqlite3_finalize(deletion);
	sqlite3_finalize(insertion);
	return execute(good ? "COMMIT" : "ROLLBACK") && good;
}

static int export_nlm_host(const union net_addr *addr)
{
	struct addr_text host = addr_host(addr);
	struct path path = path_join(path_join(statd_dir.text, "sm").text, host.text);
	int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644), err = 0;
	char own_name[HOST_NAME_MAX + 1] = "";

	gethostname(own_name, sizeof(own_name) - 1);
	if (fd < 0 ||
	    dprintf(fd, MONITOR_HEAD " %s %s\n", htonl(INADDR_LOOPBACK), host.text, own_name) < 0 ||
	    fsync(fd)) {
		err = -errno;
		log_error("cannot write %s: %m", path.text);
	}
	if (fd >= 0)
		close(fd);
	nlm_hosts++;
	return err;
}

bool kernel_records_export(void)
{
	return export_nfs4() && nlm_records_each_address(export_nlm_host) == 0 &&
	       share_state_number(true) && tell_counts("the kernel server");
}
