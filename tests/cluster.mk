# The long runs in guests. See docs/testing.md.

.PHONY: failover soak

# Two guests under Pacemaker; see docs/cluster.md.
failover:
	@scripts/deps build client guest test cluster
	@$(call fetch_kernel,$(SUDO))
	@$(MAKE) -s $(PARALLEL) test-build-plain
	$(SUDO) tests/cluster/failover.sh

MINUTES = 60
soak:
	@scripts/deps build client guest test
	@$(call fetch_kernel,$(SUDO))
	@$(MAKE) -s $(PARALLEL) test-build-plain
	$(SUDO) tests/soak/soak.sh $(MINUTES)
