# A stand-in for CephFS, and the long runs in guests. See docs/testing.md.

$(O)/tests/cluster/ceph.so: tests/cluster/preload/ceph.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) $(CFLAGS) -shared -fPIC -o $@ $<

test-programs: $(O)/tests/cluster/ceph.so

.PHONY: failover takeover soak

# Two guests under Pacemaker; see docs/cluster.md.
failover:
	@scripts/deps build client guest test cluster
	@$(call fetch_kernel,$(SUDO))
	@$(MAKE) -s $(PARALLEL) test-build-plain
	$(SUDO) tests/cluster/failover.sh

# From the kernel's server to rnfsd and back; see docs/migrating.md.
takeover:
	@scripts/deps build client guest test peer
	@$(call fetch_kernel,$(SUDO))
	@$(MAKE) -s $(PARALLEL) test-build-plain
	$(SUDO) tests/peer/takeover.sh

MINUTES = 60
soak:
	@scripts/deps build client guest test
	@$(call fetch_kernel,$(SUDO))
	@$(MAKE) -s $(PARALLEL) test-build-plain
	$(SUDO) tests/soak/soak.sh $(MINUTES)
