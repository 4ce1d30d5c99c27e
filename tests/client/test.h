/* cmocka, with the headers that must come before it, and the tools that most tests want. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tests/client/local.h"
