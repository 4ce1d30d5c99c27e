/* What a connection runs over. The client's connection manager chooses; we only find out. */
#pragma once

#include "rpc/util/base.h"

struct rdma_cm_id;

enum rdma_fabric {
	RDMA_FABRIC_INFINIBAND,
	RDMA_FABRIC_ROCE_V1,
	RDMA_FABRIC_ROCE_V2,
	RDMA_FABRIC_IWARP,
	RDMA_FABRICS,
};

#define RDMA_ALL_FABRICS ((1U << RDMA_FABRICS) - 1)

/* "infiniband", "roce-v1", "roce-v2" or "iwarp" */
const char *rdma_fabric_name(enum rdma_fabric fabric);

/* From one or more names, with commas between, to a bit for each. */
bool rdma_fabrics_parse(const char *text, unsigned int *fabrics);

/* For an id that is connected, or holds a connection request. A fabric or a negative errno. */
int rdma_fabric_of(struct rdma_cm_id *id);
