/* The causes of numbered jobs, in a table that all processes share. It forgets the oldest. */
#pragma once

#include "methods/tasks/strands.h"

void handovers_put(uint64_t pool, uint32_t number, const struct cause *cause);
bool handovers_get(uint64_t pool, uint32_t number, struct cause *cause);
