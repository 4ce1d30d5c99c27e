/* What the reply cache shares with its part of a snapshot. */
#pragma once

#include "rpc/proto/drc.h"

struct drc_key {
	uint64_t checksum;
	uint8_t host[16];
	uint32_t xid, flavor, args_len;
	uint8_t program, procedure, family;
	uint8_t reserved_port : 1, xprtsec : 7;
};

struct drc_entry {
	struct table_node node;
	struct drc_key key;
	struct shard *shard;
	int64_t answered_at; /* 0 while the request runs */
	struct waitq duplicates;
	uint8_t *results;
	size_t results_len;
};

extern uint64_t drc_checksum_seed;

/* Calls @visit, under a mutex, for each reply that was given at @since or later. */
void drc_each(int64_t since, void (*visit)(const struct drc_entry *entry, bool bulk, void *arg),
	      void *arg);

/* Keeps a reply that another process gave, unless the call has one. */
int drc_insert(const struct drc_key *key, bool bulk, int64_t answered_at, struct slice results);
