/*
 * The limits and habits of real providers, from the source of rdma-core and of Linux. Where a limit
 * comes from firmware, it is that of a common adapter; where versions differ, the most awkward.
 */
#include "tests/fabric/fake/private.h"

#define ROCE (1U << RDMA_FABRIC_ROCE_V1 | 1U << RDMA_FABRIC_ROCE_V2)

const struct fake_provider fake_providers[FAKE_PROVIDERS] = {
	{ "mlx5",
	  1U << RDMA_FABRIC_INFINIBAND | ROCE,
	  { .fabric = RDMA_FABRIC_ROCE_V2,
	    .max_qp_wr = 32768,
	    .max_cqe = 4194303,
	    .max_srq_wr = 32767,
	    .max_reads = 16,
	    .max_message = 1U << 30,
	    .max_inline = 828 } },
	{ "irdma",
	  1U << RDMA_FABRIC_ROCE_V2 | 1U << RDMA_FABRIC_IWARP,
	  { .fabric = RDMA_FABRIC_ROCE_V2,
	    .max_qp_wr = 4063,
	    .max_cqe = 1048574,
	    .no_srq = true,
	    .max_reads = 127,
	    .max_message = INT32_MAX,
	    .max_inline = 101 } },
	{ "bnxt_re",
	  ROCE,
	  { .fabric = RDMA_FABRIC_ROCE_V2,
	    .max_qp_wr = 65407,
	    .max_cqe = 1048575,
	    .max_srq_wr = 65535,
	    .max_reads = 126,
	    .max_message = 1U << 30,
	    .max_inline = 96,
	    .habits = FAKE_INLINE_SETS_NO_ERRNO | FAKE_REFUSES_SEND_WITH_INV } },
	{ "cxgb4",
	  1U << RDMA_FABRIC_IWARP,
	  { .fabric = RDMA_FABRIC_IWARP,
	    .max_qp_wr = 8183,
	    .max_cqe = 65518,
	    .max_reads = 16,
	    .max_inline = 280,
	    .habits = FAKE_NEGATIVE_ERRORS | FAKE_REFUSES_POSTS_AFTER_ERROR } },
	{ "hfi1",
	  1U << RDMA_FABRIC_INFINIBAND,
	  { .fabric = RDMA_FABRIC_INFINIBAND,
	    .max_qp_wr = 16383,
	    .max_cqe = 3145727,
	    .max_srq_wr = 131071,
	    .max_reads = 255,
	    .max_message = 1U << 31,
	    .max_inline = -1,
	    .habits = FAKE_INLINE_RETURNS_LESS | FAKE_KEEPS_COMPLETIONS } },
	{ "siw",
	  1U << RDMA_FABRIC_IWARP,
	  { .fabric = RDMA_FABRIC_IWARP,
	    .max_qp_wr = 32768,
	    .max_cqe = 3276800,
	    .max_reads = 128,
	    .max_inline = 80,
	    .habits = FAKE_NEGATIVE_ERRORS | FAKE_COMPLETES_EARLY | FAKE_LOSES_POSTS_AFTER_ERROR |
		      FAKE_KEEPS_COMPLETIONS | FAKE_SWAPS_READ_DEPTHS } },
};

struct fake_spec fake_spec_of(const char *provider, const char *address)
{
	size_t i = 0;
	struct fake_spec spec;

	while (i < FAKE_PROVIDERS && strcmp(fake_providers[i].name, provider) != 0)
		i++;
	expect(i < FAKE_PROVIDERS, "there is no provider called %s", provider);
	spec = fake_providers[i].spec;
	spec.address = address;
	return spec;
}

struct fake_spec fake_with_provider(struct fake_spec spec)
{
	const char *wanted = getenv("PROVIDER");

	for (size_t i = 0; wanted && i < FAKE_PROVIDERS; i++) {
		const struct fake_provider *provider = &fake_providers[i];

		if (strcmp(provider->name, wanted) != 0 || !(provider->fabrics & 1U << spec.fabric))
			continue;
		spec.max_qp_wr = spec.max_qp_wr ?: provider->spec.max_qp_wr;
		spec.max_cqe = spec.max_cqe ?: provider->spec.max_cqe;
		spec.max_reads = spec.max_reads ?: provider->spec.max_reads;
		spec.max_message = spec.max_message ?: provider->spec.max_message;
		spec.max_inline = spec.max_inline ?: provider->spec.max_inline;
		spec.no_srq |= provider->spec.no_srq && !spec.max_srq_wr;
		spec.max_srq_wr = spec.max_srq_wr ?: provider->spec.max_srq_wr;
		spec.habits |= provider->spec.habits;
	}
	return spec;
}
