/* Prints one line of native/walk/cpython/layouts.inc for the CPython whose headers it is built
 * with. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if MINOR == 10
#include <frameobject.h>
#else
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#endif

#if MINOR == 10
typedef PyFrameObject Frame;
typedef CFrame _PyCFrame;
#else
typedef _PyInterpreterFrame Frame;
#endif

#define VALUE(name, value) printf(" ." #name " = %d,", (int)(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
#define PUBLISHED(name, member) FIELD(name, _Py_DebugOffsets, member)

static int bit_position(const PyASCIIObject *text)
{
    uint32_t state;
    memcpy(&state, &text->state, sizeof state);
    return __builtin_ctz(state);
}

static void print_threads_and_frames(void)
{
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(runtime_finalizing, _PyRuntimeState, _finalizing);
    FIELD(frame_globals, Frame, f_globals);
    FIELD(interpreter_next, PyInterpreterState, next);
    FIELD(interpreter_gc, PyInterpreterState, gc);
    FIELD(gc_collecting, struct _gc_runtime_state, collecting);
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_interpreter, PyThreadState, interp);
    FIELD(thread_profiler, PyThreadState, c_profilefunc);
    FIELD(thread_id, PyThreadState, thread_id);
#if MINOR == 10
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(frame_previous, Frame, f_back);
    FIELD(frame_code, Frame, f_code);
    FIELD(frame_instruction, Frame, f_lasti);
    FIELD(frame_locals, Frame, f_localsplus);
    FIELD(frame_state, Frame, f_state);
    FIELD(frame_stack_depth, Frame, f_stackdepth);
#else
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
    FIELD(frame_previous, Frame, previous);
    FIELD(frame_owner, Frame, owner);
    FIELD(frame_locals, Frame, localsplus);
#endif
#if MINOR == 11
    FIELD(frame_function, Frame, f_func);
#elif MINOR >= 12
    FIELD(frame_function, Frame, f_funcobj);
#endif
#if MINOR <= 12
    FIELD(thread_cframe, PyThreadState, cframe);
    FIELD(cframe_previous, _PyCFrame, previous);
#else
    FIELD(thread_frame, PyThreadState, current_frame);
    FIELD(frame_code, Frame, f_executable);
    FIELD(frame_instruction, Frame, instr_ptr);
#endif
#if MINOR == 11 || MINOR == 12
    FIELD(cframe_frame, _PyCFrame, current_frame);
    FIELD(frame_code, Frame, f_code);
    FIELD(frame_instruction, Frame, prev_instr);
#endif
#if MINOR == 11
    FIELD(frame_is_entry, Frame, is_entry);
    FIELD(code_warmup, PyCodeObject, co_warmup);
#endif
#if MINOR <= 11
    FIELD(gc_generations, struct _gc_runtime_state, generations);
#endif
#if MINOR >= 14 && defined(Py_GIL_DISABLED)
    FIELD(frame_bytecode_copy, Frame, tlbc_index);
    FIELD(code_bytecode_copies, PyCodeObject, co_tlbc);
#endif
}

static void print_gil(void)
{
#if MINOR <= 11
    FIELD(runtime_gil, _PyRuntimeState, ceval.gil);
#else
    FIELD(interpreter_gil, PyInterpreterState, ceval.gil);
#endif
    FIELD(gil_holder, struct _gil_runtime_state, last_holder);
    FIELD(gil_locked, struct _gil_runtime_state, locked);
    FIELD(gil_condition, struct _gil_runtime_state, cond);
    VALUE(gil_size, sizeof(struct _gil_runtime_state));
}

static void print_code(void)
{
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
    FIELD(code_flags, PyCodeObject, co_flags);
    FIELD(code_argument_count, PyCodeObject, co_argcount);
    FIELD(code_line_table, PyCodeObject, co_linetable);
#if MINOR == 10
    FIELD(code_name, PyCodeObject, co_name);
    FIELD(code_bytecode, PyCodeObject, co_code);
    FIELD(code_local_names, PyCodeObject, co_varnames);
#else
    FIELD(code_local_names, PyCodeObject, co_localsplusnames);
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
    FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
#endif
}

static void print_objects(void)
{
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_length, PyVarObject, ob_size);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(type_base, PyTypeObject, tp_base);
    FIELD(type_size, PyTypeObject, tp_basicsize);
    FIELD(type_flags, PyTypeObject, tp_flags);
    FIELD(type_dealloc, PyTypeObject, tp_dealloc);
    FIELD(type_dict_offset, PyTypeObject, tp_dictoffset);
    FIELD(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
    FIELD(type_methods, PyTypeObject, tp_methods);
    FIELD(type_call, PyTypeObject, tp_call);
    FIELD(type_vectorcall, PyTypeObject, tp_vectorcall_offset);
    FIELD(type_descriptor_get, PyTypeObject, tp_descr_get);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(text_state, PyASCIIObject, state);
    VALUE(text_width_bit, bit_position(&(PyASCIIObject){.state.kind = 1}));
    VALUE(text_compact_bit, bit_position(&(PyASCIIObject){.state.compact = 1}));
    VALUE(text_ascii_bit, bit_position(&(PyASCIIObject){.state.ascii = 1}));
    VALUE(text_ascii_data, sizeof(PyASCIIObject));
    VALUE(text_wide_data, sizeof(PyCompactUnicodeObject));
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(dict_values, PyDictObject, ma_values);
#if MINOR >= 11
    FIELD(keys_index_size, PyDictKeysObject, dk_log2_index_bytes);
    FIELD(keys_kind, PyDictKeysObject, dk_kind);
    FIELD(keys_count, PyDictKeysObject, dk_nentries);
    FIELD(keys_index, PyDictKeysObject, dk_indices);
    FIELD(values_items, PyDictValues, values);
#endif
#if MINOR >= 13
    VALUE(managed_dict_before, -MANAGED_DICT_OFFSET);
#elif MINOR >= 11
    VALUE(managed_dict_before, 3 * sizeof(void *));
#endif
}

static void print_definitions(void)
{
#if MINOR <= 11
    FIELD(interpreter_modules, PyInterpreterState, modules);
    FIELD(number_digits, PyLongObject, ob_digit);
#else
    FIELD(interpreter_modules, PyInterpreterState, imports.modules);
    FIELD(number_digits, PyLongObject, long_value.ob_digit);
#endif
    FIELD(function_code, PyFunctionObject, func_code);
    FIELD(function_closure, PyFunctionObject, func_closure);
    FIELD(type_dict, PyTypeObject, tp_dict);
    FIELD(type_order, PyTypeObject, tp_mro);
    FIELD(type_qualified_name, PyHeapTypeObject, ht_qualname);
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(list_items, PyListObject, ob_item);
    FIELD(type_item_size, PyTypeObject, tp_itemsize);
    FIELD(type_traverse, PyTypeObject, tp_traverse);
    FIELD(type_members, PyTypeObject, tp_members);
    FIELD(function_globals, PyFunctionObject, func_globals);
#if MINOR == 10
    FIELD(code_cell_names, PyCodeObject, co_cellvars);
    FIELD(code_free_names, PyCodeObject, co_freevars);
#else
    FIELD(frame_object_frame, PyFrameObject, f_frame);
#endif
#ifdef Py_GIL_DISABLED
    FIELD(object_local_count, PyObject, ob_ref_local);
    FIELD(object_shared_count, PyObject, ob_ref_shared);
#endif
}

static void print_coroutines(void)
{
    FIELD(type_async, PyTypeObject, tp_as_async);
    FIELD(async_send, PyAsyncMethods, am_send);
    FIELD(type_init, PyTypeObject, tp_init);
    FIELD(type_hash, PyTypeObject, tp_hash);
    FIELD(type_alloc, PyTypeObject, tp_alloc);
    FIELD(type_free, PyTypeObject, tp_free);
    FIELD(type_finalize, PyTypeObject, tp_finalize);
    FIELD(function_vectorcall, PyFunctionObject, vectorcall);
    VALUE(state_created, (uint8_t)FRAME_CREATED);
    VALUE(state_suspended, (uint8_t)FRAME_SUSPENDED);
#if MINOR == 10
    FIELD(generator_frame, PyGenObject, gi_frame);
    FIELD(frame_stack, Frame, f_valuestack);
#else
    FIELD(generator_frame, PyGenObject, gi_iframe);
    FIELD(generator_state, PyGenObject, gi_frame_state);
#endif
#if MINOR >= 14
    FIELD(frame_stack, Frame, stackpointer);
    FIELD(thread_tasks, _PyThreadStateImpl, asyncio_tasks_head);
#elif MINOR >= 11
    FIELD(frame_stack, Frame, stacktop);
#endif
#if MINOR >= 13
    VALUE(state_awaiting, (uint8_t)FRAME_SUSPENDED_YIELD_FROM);
#endif
}

static void print_published(void)
{
#if MINOR >= 13
    PUBLISHED(runtime_interpreters, runtime_state.interpreters_head);
    PUBLISHED(runtime_finalizing, runtime_state.finalizing);
    PUBLISHED(interpreter_gil, interpreter_state.ceval_gil);
    PUBLISHED(interpreter_next, interpreter_state.next);
    PUBLISHED(interpreter_threads, interpreter_state.threads_head);
    PUBLISHED(interpreter_modules, interpreter_state.imports_modules);
    PUBLISHED(interpreter_gc, interpreter_state.gc);
    PUBLISHED(gc_collecting, gc.collecting);
    PUBLISHED(thread_next, thread_state.next);
    PUBLISHED(thread_interpreter, thread_state.interp);
    PUBLISHED(thread_id, thread_state.thread_id);
    PUBLISHED(thread_frame, thread_state.current_frame);
    PUBLISHED(frame_previous, interpreter_frame.previous);
    PUBLISHED(frame_code, interpreter_frame.executable);
    PUBLISHED(frame_instruction, interpreter_frame.instr_ptr);
    PUBLISHED(frame_owner, interpreter_frame.owner);
    PUBLISHED(frame_locals, interpreter_frame.localsplus);
    PUBLISHED(code_file, code_object.filename);
    PUBLISHED(code_name, code_object.qualname);
    PUBLISHED(code_first_line, code_object.firstlineno);
    PUBLISHED(code_line_table, code_object.linetable);
    PUBLISHED(code_bytecode, code_object.co_code_adaptive);
#else
    printf("0");
#endif
#if MINOR >= 14
    PUBLISHED(generator_frame, gen_object.gi_iframe);
    PUBLISHED(generator_state, gen_object.gi_frame_state);
    PUBLISHED(frame_stack, interpreter_frame.stackpointer);
#endif
}

int main(void)
{
#ifdef Py_GIL_DISABLED
    printf("{%d, true, {", MINOR);
#else
    printf("{%d, false, {", MINOR);
#endif
    print_threads_and_frames();
    print_gil();
    print_code();
    print_objects();
    print_definitions();
    print_coroutines();
    printf("}, {");
    print_published();
    printf("}},\n");
}
