/* The part of record.c that serves a change of servers, while none runs. */
#pragma once

#include "rpc/sched/req.h"

/* Orders a record for the client that the kernel's server knew by @name, under @xprtsec. */
int nfs4_record_import(struct slice name, bool kerberos, enum xprtsec xprtsec);

/* Calls @visit with the name of each client on record, until it returns an error. */
int nfs4_records_each_name(int (*visit)(struct slice name));
