AC_INIT([rnfsd], [0.2.0])
AC_CONFIG_SRCDIR([daemon/main.c])
AC_PREFIX_DEFAULT([/usr/local])

: ${CFLAGS="-O2 -g"}
AC_PROG_CC

PKG_CHECK_MODULES([DEPS], [libevent_core libevent_pthreads libtirpc librdmacm libibverbs \
	libconfig libsystemd libacl libcap libsodium libxxhash jansson inih libnfsidmap krb5 krb5-gssapi \
	blkid sqlite3 liburing >= 2.2 libcrypto >= 3.0 libssl], [],
	[AC_MSG_ERROR([$DEPS_PKG_ERRORS
On Debian, 'make deps' installs what is missing.])])
AC_CHECK_HEADERS([uthash.h xfs/xfs.h], [],
	[AC_MSG_ERROR([a header is missing. On Debian, 'make deps' installs it.])],
	[#define _GNU_SOURCE])

AC_CONFIG_FILES([config.mk])
AC_OUTPUT
