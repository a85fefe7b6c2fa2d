#include "methods/calls/greenlets.h"

#include "agent/capture/python_api.h"

bool python_has_greenlet(void)
{
    void *modules = python_finalizer(own_python) ? NULL : PY(PySys_GetObject)("modules");
    return modules && PY(PyDict_GetItemString)(modules, "greenlet");
}

void calls_notice_greenlets(void)
{
    static uint32_t noticed_in;
    if (noticed_in == process_id())
        return;
    bool has_greenlet;
    WITH_ERROR_SET_ASIDE(has_greenlet = python_has_greenlet());
    if (has_greenlet) {
        noticed_in = process_id();
        process_notice(NOTICE_GREENLETS);
    }
}
