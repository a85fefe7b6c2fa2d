/* The probes of patched functions. */
#pragma once

#include <stdint.h>

/* Measures them. Returns the address that stubs call. */
uintptr_t patched_probes_prepare(void);
