/*
 * The daemon's settings. Each source overrides the one before: the defaults, /etc/nfs.conf,
 * rnfsd.conf and the command line. All go through one table, and so through the same checks.
 */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "nfs/nfs.h"
#include "rpc/rpc.h"
#include "rpc/util/report.h"
#include "xprt/rdma/rdma.h"
#include "xprt/tls/tls.h"

#define DEFAULT_EXPORTS "/etc/exports"

enum {
	SETTING_MAX_TEXT = 1024,
	SETTING_MAX_ORIGIN = 256,
	MAX_SETTINGS = 96,
	MAX_OVERRIDES = 64,
};

struct settings {
	struct rpc_settings rpc; /* Its memory_budget is set later, from memory_budget_mib. */
	struct nfs_settings nfs; /* Its state_dir is set later, from the array below. */
	unsigned int memory_budget_mib;
	unsigned int port, mount_port, rdma_port;
	unsigned int slow_call_ms;
	unsigned int metrics_port; /* 0 for none */
	bool rdma;
	struct xprt_rdma_settings rdma_clients;
	struct tls_settings tls;
	int log_level;
	char listen[SETTING_MAX_TEXT]; /* hosts, with commas between; "" for every address */
	char metrics_listen[SETTING_MAX_TEXT];
	char state_dir[SETTING_MAX_TEXT];
	char exports[SETTING_MAX_TEXT];
	char nfs_conf[SETTING_MAX_TEXT];
	char audit_log[SETTING_MAX_TEXT];
	char control_socket[SETTING_MAX_TEXT];

	/* By position in the table: the line or flag that last set each, or "" for a default. */
	char origins[MAX_SETTINGS][SETTING_MAX_ORIGIN];
};

enum setting_type {
	SETTING_BOOL,
	SETTING_NUMBER,
	SETTING_PATH,
	SETTING_ADDRESSES,
	SETTING_LOG_LEVEL,
	SETTING_FABRICS,
	SETTING_LEGACY,
};

struct setting {
	const char *name; /* as in rnfsd.conf, with a dot after its group's */
	enum setting_type type;
	size_t offset, size;
	unsigned int min, max; /* of a number; or, for a path, of its length */
};

struct command_line {
	const char *directory;	      /* `rnfsd DIR` */
	char allow[SETTING_MAX_TEXT]; /* its other clients, with commas between */
	bool read_only;
	const char *config;
	const char *nfs_conf; /* `rnfsd --check nfs.conf` */
	bool check, verbose, offline, init;
	struct override {
		const char *option, *setting, *value;
	} overrides[MAX_OVERRIDES];
	unsigned int noverrides;
};

/* Exits after --help or --version, and with status 2 if it is wrong. */
void command_line_parse(int argc, char **argv, struct command_line *line);

/* Reads every source. Reports every fault, and then returns false. */
bool settings_load(struct settings *settings, const struct command_line *line,
		   const struct reporter *reporter);

/* setting_at() returns NULL past the last setting, and setting_find() for an unknown name. */
const struct setting *setting_at(unsigned int index);
const struct setting *setting_find(const char *name);

/* Finds the setting that @name is a misspelling of, by its case or a dash for an underscore. */
const struct setting *setting_find_similar(const char *name);

bool setting_differs(const struct setting *setting, const struct settings *a,
		     const struct settings *b);

/* Checks and stores @value. A fault is reported as "@where: ...". */
bool setting_assign(const struct setting *setting, struct settings *settings, const char *value,
		    const char *where, const struct reporter *reporter);

/* Records that @setting was set at @where. setting_assign() does so itself. */
void setting_set_origin(const struct setting *setting, struct settings *settings,
			const char *where);

/* Returned by value, so that a call can stand in an argument list. */
struct setting_text {
	char text[4 * SETTING_MAX_TEXT];
};

/* The value of @setting, as rnfsd.conf spells it. */
struct setting_text setting_spell(const struct setting *setting, const struct settings *settings);

/* As comment lines, each with its origin. Those that have their defaults are left out unless @all.
 */
void settings_print(const struct settings *settings, bool all, FILE *out);

/* What values of @setting look like, to follow "write". */
void setting_describe(const struct setting *setting, char *text, size_t size);

/* Between syslog levels and "error", "warning", "info" and "debug". -1 for an unknown name. */
int log_level_parse(const char *name);
const char *log_level_name(int level);

/* The sources. rnfsd.conf names nfs.conf, and so reads it first; @path may be NULL. */
bool rnfsd_conf_read(struct settings *settings, const char *path, const struct reporter *reporter);
bool nfs_conf_read(struct settings *settings, const struct reporter *reporter);
