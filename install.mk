# make install [DESTDIR=DIR] [prefix=DIR]   the programs, the unit, the cluster agent and the docs
# make install-exportfs                     also a link named exportfs, which may hide the stock tool
# make install-aliases                      also the unit names of the kernel server, whose unit they hide
# make uninstall                            leaves /etc/rnfsd.conf and the state directory
# make dist                                 build/rnfsd-VERSION.tar.gz, from the last commit
#
# Nothing here starts or enables the server.

.PHONY: install install-exportfs install-aliases uninstall dist

sbindir = $(prefix)/sbin
mandir = $(prefix)/share/man
docdir = $(prefix)/share/doc/rnfsd
unitdir = $(prefix)/lib/systemd/system
completiondir = $(prefix)/share/bash-completion/completions
# Pacemaker does not look under /usr/local.
ocfdir = $(patsubst /usr/local,/usr,$(prefix))/lib/ocf/resource.d/rnfsd

INSTALL = install
INSTALL_DATA = $(INSTALL) -m 644

MAN5 := $(wildcard docs/man/*.5)
MAN8 := $(wildcard docs/man/*.8)

# The daemon reads /etc/rnfsd.conf whatever the prefix. The example sets nothing.
install: all
	$(INSTALL) -D -t '$(DESTDIR)$(sbindir)' $(O)/rnfsd $(O)/rnfsctl
	sed 's|/usr/local/sbin|$(sbindir)|' systemd/rnfsd.service | \
		$(INSTALL_DATA) -D /dev/stdin '$(DESTDIR)$(unitdir)/rnfsd.service'
	sed 's|/usr/local/sbin|$(sbindir)|' ocf/rnfsd | $(INSTALL) -D /dev/stdin '$(DESTDIR)$(ocfdir)/rnfsd'
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(mandir)/man5' $(MAN5)
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(mandir)/man8' $(MAN8)
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(docdir)' CHANGELOG.md SECURITY.md $(wildcard docs/*.md docs/*.svg)
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(docdir)/examples' etc/exports etc/rnfsd.conf etc/kubernetes.yaml \
		$(wildcard etc/monitoring/*)
	$(INSTALL_DATA) -D etc/completion.bash '$(DESTDIR)$(completiondir)/rnfsctl'
	ln -sf rnfsctl '$(DESTDIR)$(completiondir)/rnfsd'
	[ -e '$(DESTDIR)/etc/rnfsd.conf' ] || { [ -z '$(DESTDIR)' ] && [ ! -w /etc ]; } || \
		$(INSTALL_DATA) -D etc/rnfsd.conf '$(DESTDIR)/etc/rnfsd.conf'

# Without -f, ln leaves the stock tool's own files alone.
install-exportfs: install
	[ -L '$(DESTDIR)$(sbindir)/exportfs' ] || ln -s rnfsctl '$(DESTDIR)$(sbindir)/exportfs'
	[ -L '$(DESTDIR)$(mandir)/man8/exportfs.8' ] || \
		ln -s rnfsctl.8 '$(DESTDIR)$(mandir)/man8/exportfs.8'

# Links beside the unit hold whether or not it is enabled, which Alias= would not. The unit is now
# nfs-server.service itself, and so no longer stops that.
install-aliases: install
	sed -i -e "/^# The kernel's server would hold/d" -e '/^Conflicts=nfs-server.service$$/d' \
		-e '/^After=nfs-server.service /d' '$(DESTDIR)$(unitdir)/rnfsd.service'
	for name in nfs-server nfs-kernel-server; do link='$(DESTDIR)$(unitdir)'/$$name.service; \
		[ -L "$$link" ] || ln -s rnfsd.service "$$link" || exit; done

uninstall:
	find '$(DESTDIR)$(sbindir)' '$(DESTDIR)$(mandir)/man8' -name 'exportfs*' -lname 'rnfsctl*' -delete
	rm -f $(foreach name,rnfsd rnfsctl,'$(DESTDIR)$(sbindir)/$(name)' '$(DESTDIR)$(completiondir)/$(name)')
	rm -f $(MAN5:docs/man/%='$(DESTDIR)$(mandir)/man5/%') $(MAN8:docs/man/%='$(DESTDIR)$(mandir)/man8/%')
	find '$(DESTDIR)$(unitdir)' -maxdepth 1 -lname rnfsd.service -delete
	rm -f '$(DESTDIR)$(unitdir)/rnfsd.service'
	rm -f '$(DESTDIR)$(ocfdir)/rnfsd'
	[ ! -d '$(DESTDIR)$(ocfdir)' ] || rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(ocfdir)'
	rm -rf '$(DESTDIR)$(docdir)'

dist:
	git archive --prefix=rnfsd-$(VERSION)/ -o build/rnfsd-$(VERSION).tar.gz HEAD
