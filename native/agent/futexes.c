#include "agent/futexes.h"

__typeof__(futex_taker) futex_taker;
