# make bench-records: crowds of NFSv4 clients on a slow disk. See docs/nfs.md.

.PHONY: bench-records
bench-records:
	@scripts/deps build test
	@$(MAKE) -s $(PARALLEL) all \
		$(addprefix $(O)/tests/,faults/tool_records crash/syncs.so harness/libnss_gate.so.2)
	$(SUDO) tests/lab/isolate env BUILD=$(O) $(O)/tests/faults/tool_records $(ARGS)
