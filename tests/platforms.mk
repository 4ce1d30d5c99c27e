# rnfsd where people run it. Each target fetches Debian packages, and keeps its roots in $(ROOTS).
#
#   make test-debian [SUITE=trixie] [T='WORD...']   from a clone and as a package, on a fresh root
#   make test-arm64 [T='PROGRAM...']                cross-built, with wire tests under qemu-user
#   make test-container                             the image, under Podman in the guest

.PHONY: test-debian test-arm64 test-container

ROOTS = /var/tmp/roots
SUITE = trixie

test-debian test-arm64 test-container: test-%:
	@scripts/deps platforms $(if $(filter container,$*),client guest)
	$(SUDO) env ROOTS='$(ROOTS)' SUITE='$(SUITE)' tests/platforms/$*.sh $(T)
