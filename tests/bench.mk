# The benchmarks. Each takes ARGS: see docs/performance.md.

.PHONY: bench bench-cold bench-hardware bench-exports bench-kernel bench-mounted bench-build bench-guest

bench: bench-build
	$(SUDO) tests/lab/isolate env BUILD=$(O) $(O)/tests/bench/tool_bench $(ARGS)

bench-cold: bench-build
	$(SUDO) env BUILD=$(O) tests/bench/cold $(ARGS)

bench-exports: bench-build
	$(SUDO) tests/lab/isolate env BUILD=$(O) tests/bench/many-exports $(ARGS)

KERNEL_ROWS = latency getattr lookup read4k write4k create sync4k sync-create
bench-kernel: bench-guest
	$(SUDO) tests/lab/vm env BUILD=$(O) $(O)/tests/bench/tool_bench -k $(or $(ARGS),$(KERNEL_ROWS))

bench-mounted: bench-guest
	$(SUDO) tests/lab/vm -t 3600 env BUILD=$(O) tests/bench/mounted $(ARGS)

bench-hardware:
	@scripts/deps build client fio
	@$(MAKE) -s $(PARALLEL) all
	$(SUDO) env BUILD=$(O) $(ARGS) tests/bench/hardware '$(SERVER)'

bench-build:
	@scripts/deps build bench
	@$(MAKE) -s $(PARALLEL) all $(O)/tests/bench/tool_bench $(O)/tests/mount/tool_dirs

bench-guest: bench-build
	@scripts/deps client guest peer
	@$(call fetch_kernel,$(SUDO))
