/* See fabric.h. */
#include "xprt/rdma/fabric.h"

#include <rdma/rdma_cma.h>

const char *rdma_fabric_name(enum rdma_fabric fabric)
{
	static const char *const names[RDMA_FABRICS] = {
		[RDMA_FABRIC_INFINIBAND] = "infiniband",
		[RDMA_FABRIC_ROCE_V1] = "roce-v1",
		[RDMA_FABRIC_ROCE_V2] = "roce-v2",
		[RDMA_FABRIC_IWARP] = "iwarp",
	};

	return names[fabric];
}

bool rdma_fabrics_parse(const char *text, unsigned int *fabrics)
{
	*fabrics = 0;
	do {
		struct slice name = slice_make(text, strcspn(text, ","));
		enum rdma_fabric fabric = 0;

		while (!slice_equal(name, slice_from_string(rdma_fabric_name(fabric)))) {
			if (++fabric == RDMA_FABRICS)
				return false;
		}
		*fabrics |= 1U << fabric;
		text += name.len;
	} while (*text++);
	return true;
}

int rdma_fabric_of(struct rdma_cm_id *id)
{
	struct ibv_qp_attr path = { .qp_state = IBV_QPS_RTR };
	struct ibv_gid_entry gid;
	int mask, err;

	if (id->verbs->device->transport_type == IBV_TRANSPORT_IWARP)
		return RDMA_FABRIC_IWARP;

	/* The RoCE version is a property of the source GID. RoCE always has a global route. */
	if (rdma_init_qp_attr(id, &path, &mask))
		return -errno;
	if (!path.ah_attr.is_global)
		return RDMA_FABRIC_INFINIBAND;
	err = ibv_query_gid_ex(id->verbs, id->port_num, path.ah_attr.grh.sgid_index, &gid, 0);
	if (err)
		return -err;

	switch (gid.gid_type) {
	case IBV_GID_TYPE_ROCE_V1:
		return RDMA_FABRIC_ROCE_V1;
	case IBV_GID_TYPE_ROCE_V2:
		return RDMA_FABRIC_ROCE_V2;
	default:
		return RDMA_FABRIC_INFINIBAND;
	}
}
