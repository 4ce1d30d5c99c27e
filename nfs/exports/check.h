/* Warnings for `rnfsd --check`, about files that load but may not do what was meant. */
#pragma once

#include "nfs/exports/exports.h"

/* Names each entry that never applies, because an earlier one covers all its clients. */
void exports_check_shadows(const struct exports_table *table, const struct reporter *reporter);

/* Names each file in @dir that exports_load() passes over. */
void exports_check_unread(const char *dir, const struct reporter *reporter);

/* Names each entry in which @ours differs from the kernel server's table, and counts them. */
unsigned int exports_check_against_kernel(const struct exports_table *ours,
					  const struct exports_table *kernel,
					  const struct reporter *reporter);
