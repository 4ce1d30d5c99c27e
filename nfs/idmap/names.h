/*
 * NFSv4 owner names, "user@domain", through libnfsidmap and /etc/idmapd.conf on upcall threads.
 * Both calls may park the request, and return upcall_get()'s errors.
 */
#pragma once

#include "rpc/sched/req.h"

enum idmap_kind {
	IDMAP_USER = 'u',
	IDMAP_GROUP = 'g',
};

int idmap_start(void);

/* *@name is pinned on the request. */
int idmap_name_of(struct rpc_req *req, enum idmap_kind kind, uint32_t id, struct slice *name);
int idmap_id_of(struct rpc_req *req, enum idmap_kind kind, struct slice name, uint32_t *id);
