#include "walk/cpython/interpreter.h"

static const struct layout {
    uint8_t minor;
    bool is_free_threaded;
    struct offsets fixed;
    /* From 3.13 the runtime publishes offsets, which may move between patch releases and builds.
     * These say where in _Py_DebugOffsets each one is. */
    struct offsets published;
} LAYOUTS[] = {
#include "walk/cpython/layouts.inc"
};

static void apply_published(struct memory *memory, const struct offsets *published,
                            struct interpreter *python)
{
    uint32_t where[sizeof *published / sizeof(uint32_t)], offsets[COUNT_OF(where)];
    memcpy(where, published, sizeof where);
    memcpy(offsets, &python->at, sizeof offsets);
    for (size_t i = 0; i < COUNT_OF(where); i++)
        if (where[i])
            offsets[i] = memory_u32(memory, python->runtime + where[i]);
    memcpy(&python->at, offsets, sizeof offsets);
}

static uint8_t minor_version(struct memory *memory, const struct image *image)
{
    uint32_t version = memory_u32(memory, image_symbol(memory, image, "Py_Version"));
    uint8_t major = (uint8_t)(version >> 24), minor = (uint8_t)(version >> 16);
    if (version)
        return major == 3 ? minor : 0;
    /* Py_Version came in 3.11, and this function in 3.10. */
    return image_symbol(memory, image, "PyAIter_Check") ? 10 : 0;
}

enum discovery interpreter_discover(struct memory *memory, const struct image *image,
                                    struct interpreter *python)
{
    if (!image_symbol(memory, image, "Py_GetVersion") &&
        !image_symbol(memory, image, "PyPy_GetVersion"))
        return NOT_PYTHON;
    *python = (struct interpreter){.minor = minor_version(memory, image),
                                   .image = *image,
                                   .runtime = image_symbol(memory, image, "_PyRuntime"),
                                   .code_type = image_symbol(memory, image, "PyCode_Type"),
                                   .float_type = image_symbol(memory, image, "PyFloat_Type")};
    python->coroutine_type = image_symbol(memory, image, "PyCoro_Type");
    python->generator_type = image_symbol(memory, image, "PyGen_Type");
    python->async_generator_type = image_symbol(memory, image, "PyAsyncGen_Type");
    if (!python->runtime || !python->code_type)
        return UNKNOWN_PYTHON;
    if (python->minor >= 13) {
        struct {
            char cookie[8];
            uint64_t version, is_free_threaded;
        } header;
        if (!memory_read(memory, python->runtime, &header, sizeof header) ||
            memcmp(header.cookie, "xdebugpy", sizeof header.cookie) != 0)
            return UNKNOWN_PYTHON;
        python->is_free_threaded = header.is_free_threaded;
    }
    for (const struct layout *layout = LAYOUTS; layout < LAYOUTS + COUNT_OF(LAYOUTS); layout++) {
        if (layout->minor != python->minor || layout->is_free_threaded != python->is_free_threaded)
            continue;
        python->at = layout->fixed;
        apply_published(memory, &layout->published, python);
        /* A build with a larger object header (Py_TRACE_REFS) fails this. */
        bool fits = memory_word(memory, python->code_type + python->at.object_type) ==
                    image_symbol(memory, image, "PyType_Type");
        return fits ? KNOWN_PYTHON : UNKNOWN_PYTHON;
    }
    return UNKNOWN_PYTHON;
}
