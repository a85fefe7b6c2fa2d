#include "walk/unwind/paths.h"

enum { BLOCK_BYTES = 512 };

static const uint8_t *block_at(struct code_reader *code, uintptr_t address)
{
    uintptr_t start = address - address % BLOCK_BYTES;
    if (start != code->block_start) {
        code->block_start = start;
        code->block = memory_view(code->memory, start, BLOCK_BYTES);
    }
    return code->block;
}

static void read_instruction(struct code_reader *code, uintptr_t address, struct instruction *out)
{
    const uint8_t *block = code->budget-- > 0 ? block_at(code, address) : NULL;
    size_t offset = address % BLOCK_BYTES, left = BLOCK_BYTES - offset;
    if (!block) {
        *out = (struct instruction){.flow = FLOW_END};
    } else if (left >= DECODED_BYTES) {
        instruction_decode(block + offset, out);
    } else {
        uint8_t joined[DECODED_BYTES] = {0};
        memcpy(joined, block + offset, left);
        if ((block = block_at(code, address + left)))
            memcpy(joined + left, block, DECODED_BYTES - left);
        instruction_decode(joined, out);
    }
}

/* Without calls, jumping ahead skips a kernel's unrolled loops. With them, it more often leads to a
 * call that never returns. */
static uintptr_t way_from(const struct path_search *search, uintptr_t next,
                          const struct instruction *branch, bool is_second)
{
    bool jumps_first = branch->distance > 0 && !search->passes_calls;
    return jumps_first != is_second ? next + (uintptr_t)branch->distance : next;
}

/* A Bloom filter. Its rare mistake only hides a path. */
static bool is_new(struct path_search *search, uintptr_t address)
{
    enum { BITS_FOR_EACH = 3 };
    bool lacked_bit = false;
    uint64_t hash = mix(address - search->start + 1);
    for (int i = 0; i < BITS_FOR_EACH; i++, hash /= SEEN_BITS) {
        uint8_t *byte = &search->seen[hash % SEEN_BITS / 8], bit = 1 << hash % 8;
        lacked_bit |= !(*byte & bit);
        *byte |= bit;
    }
    return lacked_bit;
}

/* False if the path joins one that has been followed before. */
static bool follow(struct path_search *search, uintptr_t at)
{
    for (const struct instruction *instruction = &search->last;;) {
        search->end = at;
        if (at == search->goal)
            return true;
        read_instruction(search->code, at, &search->last);
        uintptr_t next = at + instruction->length;
        switch (instruction->flow) {
        case FLOW_ON: break;
        case FLOW_CALL:
            if (!search->passes_calls)
                return false;
            break;
        case FLOW_JUMP:
            if (!is_new(search, at))
                return false;
            next += (uintptr_t)instruction->distance;
            break;
        case FLOW_BRANCH:
            if (!is_new(search, at) || search->turn_count == MOST_TURNS)
                return false;
            search->is_second_way[search->turn_count] = false;
            search->other_ways[search->turn_count++] =
                (int32_t)(way_from(search, next, instruction, true) - search->start);
            next = way_from(search, next, instruction, false);
            break;
        default: return true;
        }
        at = next;
    }
}

bool path_search_next(struct path_search *search)
{
    if (!search->end && follow(search, search->start))
        return true;
    while (search->turn_count && search->code->budget > 0) {
        size_t last = search->turn_count - 1;
        if (search->is_second_way[last]) {
            search->turn_count--;
            continue;
        }
        search->is_second_way[last] = true;
        if (follow(search, search->start + (uintptr_t)search->other_ways[last]))
            return true;
    }
    return false;
}

bool path_replay_next(struct path_replay *replay, struct instruction *instruction)
{
    const struct path_search *search = replay->search;
    if (replay->at == search->end)
        return false;
    read_instruction(search->code, replay->at, instruction);
    uintptr_t next = replay->at + instruction->length;
    switch (instruction->flow) {
    case FLOW_ON:
    case FLOW_CALL: break;
    case FLOW_JUMP: next += (uintptr_t)instruction->distance; break;
    case FLOW_BRANCH:
        if (replay->turn == search->turn_count)
            return false;
        next = way_from(search, next, instruction, search->is_second_way[replay->turn++]);
        break;
    default: return false;
    }
    replay->at = next;
    return true;
}
