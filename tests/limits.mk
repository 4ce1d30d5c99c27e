# The figures of docs/rate-limits.md.
#
#   make bench-limits [ARGS='SECONDS [IOPS [MIB]]']   how closely each limit is met, over TCP
#   make bench-limits-rdma [ARGS=...]                 the same over RDMA, in the guest
#   make bench-limits-low                             the Linux client under very low limits

.PHONY: bench-limits bench-limits-rdma bench-limits-low bench-limits-build bench-limits-guest

RATES = env BUILD=$(O) $(1) $(O)/tests/limits/tool_rates

bench-limits: bench-limits-build
	$(SUDO) tests/lab/isolate $(call RATES,TRANSPORT=tcp) $(ARGS)

bench-limits-rdma: bench-limits-guest
	$(SUDO) tests/lab/vm tests/lab/isolate -N $(call RATES,TRANSPORT=rdma) $(or $(ARGS),3 100 3)

bench-limits-low: bench-limits-guest
	$(SUDO) env BUILD=$(O) tests/limits/low.sh

bench-limits-build:
	@scripts/deps build bench
	@$(MAKE) -s $(PARALLEL) all $(O)/tests/limits/tool_rates $(O)/tests/harness/libnss_gate.so.2

bench-limits-guest: bench-limits-build
	@scripts/deps client guest
	@$(call fetch_kernel,$(SUDO))
