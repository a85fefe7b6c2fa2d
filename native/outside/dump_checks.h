/* Made by tools/write_spool_format.py from src/cutaway/spool, which says what each field means. */
/* clang-format off */
#pragma once

#include "outside/dump.h"

_Static_assert(STOP_MADE == 0, "as in Python");
_Static_assert(STOP_NOT_RUNNING == 1, "as in Python");
_Static_assert(STOP_REFUSED == 2, "as in Python");
_Static_assert(STOP_TOO_SLOW == 3, "as in Python");

_Static_assert(sizeof(struct python_frame) == 40, "as in Python");
_Static_assert(offsetof(struct python_frame, frame) == 0, "as in Python");
_Static_assert(sizeof((struct python_frame *)0)->frame == 8, "as in Python");
_Static_assert(offsetof(struct python_frame, address) == 8, "as in Python");
_Static_assert(sizeof((struct python_frame *)0)->address == 8, "as in Python");
_Static_assert(offsetof(struct python_frame, anchor) == 16, "as in Python");
_Static_assert(sizeof((struct python_frame *)0)->anchor == 8, "as in Python");
_Static_assert(offsetof(struct python_frame, anchor_in_greenlet) == 24, "as in Python");
_Static_assert(sizeof((struct python_frame *)0)->anchor_in_greenlet == 8, "as in Python");
_Static_assert(offsetof(struct python_frame, role) == 32, "as in Python");
_Static_assert(sizeof((struct python_frame *)0)->role == 4, "as in Python");

_Static_assert(sizeof(struct dumped_stack) == 24, "as in Python");
_Static_assert(offsetof(struct dumped_stack, id) == 0, "as in Python");
_Static_assert(sizeof((struct dumped_stack *)0)->id == 8, "as in Python");
_Static_assert(offsetof(struct dumped_stack, python_count) == 8, "as in Python");
_Static_assert(sizeof((struct dumped_stack *)0)->python_count == 8, "as in Python");
_Static_assert(offsetof(struct dumped_stack, python_frames) == 16, "as in Python");
_Static_assert(sizeof((struct dumped_stack *)0)->python_frames == 8, "as in Python");

_Static_assert(sizeof(struct dumped_stop) == 32, "as in Python");
_Static_assert(offsetof(struct dumped_stop, outcome) == 0, "as in Python");
_Static_assert(sizeof((struct dumped_stop *)0)->outcome == 4, "as in Python");
_Static_assert(offsetof(struct dumped_stop, waits_for_gil) == 4, "as in Python");
_Static_assert(sizeof((struct dumped_stop *)0)->waits_for_gil == 1, "as in Python");
_Static_assert(offsetof(struct dumped_stop, stack) == 8, "as in Python");
_Static_assert(sizeof((struct dumped_stop *)0)->stack == 24, "as in Python");

_Static_assert(sizeof(struct items) == 40, "as in Python");
_Static_assert(offsetof(struct items, keys) == 0, "as in Python");
_Static_assert(sizeof((struct items *)0)->keys == 8, "as in Python");
_Static_assert(offsetof(struct items, values) == 8, "as in Python");
_Static_assert(sizeof((struct items *)0)->values == 8, "as in Python");
_Static_assert(offsetof(struct items, key_stride) == 16, "as in Python");
_Static_assert(sizeof((struct items *)0)->key_stride == 8, "as in Python");
_Static_assert(offsetof(struct items, value_stride) == 24, "as in Python");
_Static_assert(sizeof((struct items *)0)->value_stride == 8, "as in Python");
_Static_assert(offsetof(struct items, count) == 32, "as in Python");
_Static_assert(sizeof((struct items *)0)->count == 8, "as in Python");

_Static_assert(sizeof(struct dumped_thread) == 16, "as in Python");
_Static_assert(offsetof(struct dumped_thread, inner_tid) == 0, "as in Python");
_Static_assert(sizeof((struct dumped_thread *)0)->inner_tid == 8, "as in Python");
_Static_assert(offsetof(struct dumped_thread, handle) == 8, "as in Python");
_Static_assert(sizeof((struct dumped_thread *)0)->handle == 8, "as in Python");

_Static_assert(sizeof(struct dumped_variable) == 16, "as in Python");
_Static_assert(offsetof(struct dumped_variable, module) == 0, "as in Python");
_Static_assert(sizeof((struct dumped_variable *)0)->module == 8, "as in Python");
_Static_assert(offsetof(struct dumped_variable, address) == 8, "as in Python");
_Static_assert(sizeof((struct dumped_variable *)0)->address == 8, "as in Python");

_Static_assert(sizeof(struct sequence) == 16, "as in Python");
_Static_assert(offsetof(struct sequence, items) == 0, "as in Python");
_Static_assert(sizeof((struct sequence *)0)->items == 8, "as in Python");
_Static_assert(offsetof(struct sequence, count) == 8, "as in Python");
_Static_assert(sizeof((struct sequence *)0)->count == 8, "as in Python");

_Static_assert(sizeof(struct field) == 16, "as in Python");
_Static_assert(offsetof(struct field, bytes) == 0, "as in Python");
_Static_assert(sizeof((struct field *)0)->bytes == 8, "as in Python");
_Static_assert(offsetof(struct field, size) == 8, "as in Python");
_Static_assert(sizeof((struct field *)0)->size == 8, "as in Python");

_Static_assert(sizeof(struct text) == 24, "as in Python");
_Static_assert(offsetof(struct text, characters) == 0, "as in Python");
_Static_assert(sizeof((struct text *)0)->characters == 16, "as in Python");
_Static_assert(offsetof(struct text, width) == 16, "as in Python");
_Static_assert(sizeof((struct text *)0)->width == 1, "as in Python");
