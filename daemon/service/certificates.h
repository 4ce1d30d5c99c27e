/* The files of TLS, at the start and at each reload. */
#pragma once

#include "rpc/util/report.h"

/* Reads them, and has every reload read them again. False, with a report, if they are faulty. */
bool certificates_start(const struct reporter *reporter);
