/* Calling the interpreter, which the agent is not linked against. Only with the GIL. */
#pragma once

#include "agent/capture/python.h"

#define PY(name) \
    __extension__({ \
        static __typeof__(name) *symbol; \
        __builtin_expect(!!symbol, 1) ? symbol : (symbol = python_symbol(#name)); \
    })

/* PyMethodDef. Four pointers carry the arguments of every calling convention. */
typedef void *method_function(void *self, void *, void *, void *);
struct method_entry {
    const char *name;
    method_function *function;
    uintptr_t flags, doc;
};

typedef void *vectorcall_function(void *callable, void *const *arguments, size_t count,
                                  void *names);

extern char PyCFunction_Type, PyCMethod_Type, PyMethodDescr_Type, PyClassMethodDescr_Type;
extern char PyFunction_Type, PyMethod_Type, PyModule_Type, _Py_NoneStruct, _Py_FalseStruct;

extern const unsigned long Py_Version;

int Py_IsInitialized(void);
void Py_IncRef(void *object);
long PyLong_AsLong(void *number);
void Py_DecRef(void *object);
void PyErr_Clear(void);
void *PyErr_Occurred(void);
void PyErr_Fetch(void **type, void **value, void **traceback);
void PyErr_Restore(void *type, void *value, void *traceback);
void *PyThreadState_Get(void);
void *PyInterpreterState_Get(void);
void *PySys_GetObject(const char *name);
void *PyObject_GetAttrString(void *object, const char *name);
void *PyObject_CallMethod(void *object, const char *name, const char *format, ...);
void *PyObject_CallFunction(void *callable, const char *format, ...);
int PyType_IsSubtype(void *type, void *base);
void *PyCFunction_NewEx(const struct method_entry *entry, void *self, void *module);
void *PyDict_New(void);
void *PyDict_Keys(void *dict);
void *PyDict_GetItemString(void *dict, const char *key);
int PyDict_Next(void *dict, ptrdiff_t *position, void **key, void **value);
void *PyModule_GetDict(void *module);
void *PyRun_StringFlags(const char *source, int mode, void *globals, void *locals, void *flags);
const char *PyUnicode_AsUTF8(void *text);
int PyUnicode_CompareWithASCIIString(void *text, const char *other);
void *PyInterpreterState_Main(void);
void *PyUnicode_InternFromString(const char *text);
void *PyObject_GenericGetAttr(void *object, void *name);
void *PyCapsule_GetPointer(void *capsule, const char *name);
void *_PyType_Lookup(void *type, void *name);
void PyObject_GC_Del(void *object);
void PyFunction_SetVectorcall(void *function, void *vectorcall);
void *PyCode_GetCode(void *code);
void *_PyEval_EvalFrameDefault(void *state, void *frame, int is_throwing);
typedef __typeof__(_PyEval_EvalFrameDefault) frame_evaluator;
frame_evaluator *_PyInterpreterState_GetEvalFrameFunc(void *interpreter);
void _PyInterpreterState_SetEvalFrameFunc(void *interpreter, frame_evaluator *function);

/* The interpreter may be in the middle of raising something. */
#define WITH_ERROR_SET_ASIDE(statement) \
    do { \
        void *error[3]; \
        PY(PyErr_Fetch)(&error[0], &error[1], &error[2]); \
        statement; \
        PY(PyErr_Restore)(error[0], error[1], error[2]); \
    } while (0)

static inline void *python_type_of(const void *object)
{
    return PYTHON_FIELD(void *, object, object_type);
}

/* What follows an object's header. */
static inline void *python_body_of(const void *object)
{
    return &PYTHON_FIELD(char, object, object_length);
}

static inline bool python_has_flag(void *object, uintptr_t flag)
{
    return object && PYTHON_FIELD(uintptr_t, python_type_of(object), type_flags) & flag;
}

/* Empty for anything but a str. It may leave an error. */
static inline const char *python_utf8(void *object)
{
    const char *text = python_has_flag(object, TYPE_IS_TEXT) ? PY(PyUnicode_AsUTF8)(object) : NULL;
    return text ? text : "";
}

/* For the result of a call: drops it or its error, and returns whether there was one. */
static inline bool python_succeeded(void *result)
{
    PY(Py_DecRef)(result);
    PY(PyErr_Clear)();
    return result != NULL;
}

/* Makes the entry's function a tool's callback for the event of sys.monitoring that it is named
 * after. Returns that event's bit, or 0. */
long python_listen(void *monitoring, int tool, const struct method_entry *entry);

/* Calls back once for each interpreter, early in its start-up, when it can first run code. */
void python_when_ready(void (*callback)(void));
