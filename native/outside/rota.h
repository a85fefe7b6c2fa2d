/* Idle threads take turns at being looked at, so that a round costs the same however many exist. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct rota {
    size_t round, turns, count;
};

static inline void rota_begin_round(struct rota *rota, size_t looks)
{
    *rota = (struct rota){.round = rota->round + 1, .turns = rota->count / looks + 1};
}

/* Once for each idle thread, in the same order every round. */
static inline bool rota_is_turn_of_next(struct rota *rota)
{
    return (rota->count++ + rota->round) % rota->turns == 0;
}
