/* The setting audit_log. The file is neither made nor opened until some export is audited. */
#pragma once

#include "nfs/exports/exports.h"

/* Main thread, before the first table is served. */
void audit_setting_start(void);

/* Just before @table is served. False, with a report, if it needs a log that cannot be written. */
bool audit_setting_apply(const struct exports_table *table, const struct reporter *reporter);
