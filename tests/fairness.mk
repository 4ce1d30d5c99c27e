# How fairly hosts share the server: the figures of docs/limits.md.
#
#   make bench-fairness [ARGS='SECONDS [WORD]']   over TCP; WORD picks floods, or a table
#   make bench-fairness-rdma [ARGS=...]           over RDMA, in the guest

.PHONY: bench-fairness bench-fairness-rdma bench-fairness-build

FAIRNESS = env BUILD=$(O) $(1) $(O)/tests/fairness/tool_fairness $(ARGS)

bench-fairness: bench-fairness-build
	$(SUDO) tests/lab/isolate $(call FAIRNESS,TRANSPORT=tcp)

bench-fairness-rdma: bench-fairness-build
	@scripts/deps client guest
	@$(call fetch_kernel,$(SUDO))
	$(SUDO) tests/lab/vm tests/lab/isolate -N $(call FAIRNESS,TRANSPORT=rdma)

bench-fairness-build:
	@scripts/deps build bench
	@$(MAKE) -s $(PARALLEL) all $(O)/tests/fairness/tool_fairness $(O)/tests/crash/syncs.so \
		$(O)/tests/harness/libnss_gate.so.2
