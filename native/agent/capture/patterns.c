#include "agent/capture/patterns.h"

#include "agent/capture/python_api.h"

#include <stdio.h>

static bool matches_from(const char *pattern, const char *name)
{
    for (; *pattern && *pattern != '*'; pattern++, name++)
        if (*pattern != *name)
            return false;
    if (!*pattern)
        return !*name || *name == '.';
    while (!matches_from(pattern + 1, name))
        if (!*name++)
            return false;
    return true;
}

bool patterns_match(const uint8_t *patterns, char sign, const char *name, bool if_none)
{
    for (const char *pattern = (const char *)patterns; *pattern; pattern += strlen(pattern) + 1) {
        if (*pattern != sign)
            continue;
        if_none = false;
        for (const char *part = name; *part; part++)
            if ((part == name || part[-1] == '.') && matches_from(pattern + 1, part))
                return true;
    }
    return if_none;
}

/* A script is named after its file. */
void patterns_name_frame(uintptr_t frame, char name[LONGEST_NAME])
{
    uintptr_t code = untagged(PYTHON_FIELD(uintptr_t, frame, frame_code));
    const char *module = python_utf8(
        PY(PyDict_GetItemString)(PYTHON_FIELD(void *, frame, frame_globals), "__name__"));
    size_t length = strlen(module);
    if (strcmp(module, "__main__") == 0 || strcmp(module, "__mp_main__") == 0) {
        const char *file = python_utf8(PYTHON_FIELD(void *, code, code_file)),
                   *slash = strrchr(file, '/');
        module = slash ? slash + 1 : file;
        length = strcspn(module, ".");
    }
    snprintf(name, LONGEST_NAME, "%.*s.%s", (int)length, module,
             python_utf8(PYTHON_FIELD(void *, code, code_name)));
}
