"""The stacks on which a thread or a task only waits for work, or for its workers."""

import re

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.methods import State
from cutaway.model.profile import HANDOVERS, Kind, ProfileData, Role
from cutaway.model.scan import Scan, total

BLOCKED_STATES = tuple(map(int, (State.LOCK, State.IO, State.SLEEP, State.AWAIT)))


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# These modules wait on their caller's behalf, as native libraries do. A wait is told by their
# functions at the end of a stack, and by the one that called them.
_WAITING_MODULES = _any_of(
    r"threading|queue|selectors|socket|ssl|concurrent\.futures\._base",
    r"multiprocessing\.(connection|queues|synchronize|popen_\w+|process)",
    r"asyncio\.(locks|queues|futures|tasks)",
    r"trio\._(core\._(traps|parking_lot|ki|generated_\w+|io_epoll)|sync|channel|timeouts|socket)",
    r"gevent\.(lock|thread|hub|pool|_socket\w+)",
)
_LOOPS_AND_JOINS = _any_of(
    r"asyncio\.base_events\.BaseEventLoop\._run_once",
    r"trio\._core\._run\.run|trio\._core\._io_epoll\..*get_events|gevent\.hub\.Hub\.run",
    r"concurrent\.futures\._base\.(Future\.(result|exception)|wait|as_completed|Executor\.__exit__)",
    r"multiprocessing\.pool\.(ApplyResult\.wait|IMapIterator\.next)",
    r"joblib\.parallel\.Parallel\._retrieve|gevent\.pool\.\w+\.(join|map)",
    r"asgiref\.current_thread_executor\.\w+\.run_until_future",
    r"asyncio\.tasks\.(as_completed\.<locals>\.)?_wait_for_one",
    r"xdist\.(dsession\.\w+\.loop_once|remote\.TestQueue\.get)",
)
# Whatever these call waits for a client's next word, or for another task of the same request.
_LISTENERS = _any_of(
    r"(starlette|django)\..*\.listen_for_disconnect|quart\.asgi\.\w+\.handle_messages",
    r"starlette\.middleware\.base\..*\.(body_stream|send_no_error)",
    r"starlette\.websockets\.WebSocket\.receive",
)
# Below the first, the second hands its job back to the thread that waits in the first.
_ASKS_LOOP = _any_of(r"asgiref\.sync\.AsyncToSync\.main_wrap")
_ASKS_THREAD = _any_of(r"asgiref\.sync\.SyncToAsync\.__call__")
# A request that waits in any of the rest is waiting for an answer.
_WAITS_FOR_WORK = _any_of(
    r"threading\.(Thread\.join|_shutdown)|multiprocessing\.process\.BaseProcess\.join",
    r"concurrent\.futures\.thread\._worker|multiprocessing\.pool\.worker",
    r".*\.process(_executor)?\._process_worker|torch\..*\._worker_loop",
    r"socket\.socket\.accept|socketserver\.BaseServer\.(serve_forever|handle_request)",
    r"http\.server\.\w+\.handle_one_request|wsgiref\.simple_server\.\w+\.handle",
    r"waitress\.wasyncore\.poll2?|uvicorn\.server\.Server\.main_loop",
    r"asyncio\.base_events\.Server\.serve_forever|gevent\.baseserver\.\w+\.serve_forever",
    r"trio\._socket\.\w+\.accept|gevent\._socket\w+\.\w+\.accept",
    r"(__libc_)?accept4?|pause|sigsuspend|sigwait(info)?|sigtimedwait",
)
# So is a library that waits in one of these, as an HTTP client does.
_USERS_WAITS_FOR_WORK = _any_of(
    r"threading\.Condition\.wait|_queue_SimpleQueue_get\w*",
    r"multiprocessing\.(queues\.\w+\.(get|join)|synchronize\.\w+\.wait)",
    r"asyncio\.(locks\.(Event|Condition)\.wait|queues\.Queue\.(get|join))",
    r"trio\._(sync\.(Event|Condition)\.wait|channel\.\w+\.receive|timeouts\.sleep_forever)",
    r"anyio\..*\.(Event\.wait|MemoryObjectReceiveStream\.receive|sleep_forever)",
)
_WAITS_FOR_THREAD = _any_of(r"threading\.Condition\.wait")
# These are built on those.
_OTHER_WAITS = _any_of(
    r"threading\.(\w*Semaphore\.acquire|Barrier\.wait|Thread\.start)|queue\.Queue\.put",
    r"trio\._timeouts\.sleep_until",
)
# Under Python, these say too little: subprocess and many a client wait in them.
_NATIVE_WAITS_FOR_WORK = _any_of(
    r"_*pthread_cond_(timed|clock)?wait|_*pthread_(timed|clock)?join(_np|_ex)?|epoll_p?wait2?",
    r"std::(__1::)?thread::join\b.*|thrd_join",
    r"std::__atomic_futex_unsigned_base::_M_futex_wait_until.*",  # Only futures wait in it.
    r"runtime\.(find[Rr]unnable|stop(locked)?m|sysmon|templateThread|notetsleepg)",
)
_WAITS_FOR_CHILDREN = _any_of(r"_*wait[34]?|waitpid|waitid")
_RUNS_PROGRAMS = _any_of(r"subprocess\..*|system|do_system|pclose")
_SERVES = _any_of(
    r"uvicorn\..*\.run_asgi|hypercorn\..*\._handle|gunicorn\..*\.handle_request",
    r"wsgiref\.handlers\.BaseHandler\.run|waitress\.task\.\w+\.execute|.*\.run_application",
    r"celery\.app\.trace\..*trace_task|_pytest\..*|concurrent\.futures\.thread\._WorkItem\.run",
    r"gevent\.threadpool\..*__run_task",
)
_RUNS_SERVER = _any_of(r"celery\.worker\.worker\.\w+\.start|gunicorn\.arbiter\.Arbiter\.run")
_LOOP_BINARIES = _any_of(r"_gevent_cgreenlet\..*|loop\.cpython-.*")
_WORK_BINARIES = _any_of(r"(_gevent_cqueue|_gevent_cevent|_queue)\..*")


def may_tell_idleness(name: str) -> bool:
    """For a native function. Without the others, the same stacks are idle."""
    waits = (_USERS_WAITS_FOR_WORK, _WAITS_FOR_WORK, _NATIVE_WAITS_FOR_WORK, _WAITS_FOR_CHILDREN)
    return any(pattern.fullmatch(name) for pattern in (*waits, _RUNS_PROGRAMS))


class _Stacks:
    def __init__(self, profile: ProfileData) -> None:
        self._profile, self.tree, functions = profile, profile.tree, profile.functions
        self._function = profile.frames.function[profile.stacks.frame]
        self.is_python = self.at(functions.kind == Kind.PYTHON)
        self.is_user = self.at(functions.role == Role.USER)
        is_proxy = self.in_module(_WAITING_MODULES) | self.at(functions.kind == Kind.NATIVE)
        self.is_caller = ~(is_proxy | self.named(_USERS_WAITS_FOR_WORK)) | self.is_user
        self._callers_depth = self._depth_of_nearest(self.is_caller)
        caller = self.tree.nearest(self.is_caller)
        self.is_users_wait = self.is_user[caller] | (caller == NONE)

    def at(self, is_chosen_function: Array) -> Array:
        result: Array = is_chosen_function[self._function]
        return result

    def named(self, pattern: re.Pattern[str]) -> Array:
        functions = self._profile.functions
        matches = np.array([bool(pattern.fullmatch(name)) for name in functions.name], bool)
        return self.at(matches & (functions.role != Role.USER))

    def in_module(self, pattern: re.Pattern[str]) -> Array:
        matches = [bool(pattern.fullmatch(name)) for name in self._profile.modules.name]
        return self.at(np.array(matches, bool)[self._profile.functions.module])

    def under(self, is_chosen: Array) -> Array:
        return self.tree.along_paths(np.logical_or, is_chosen)

    def _depth_of_nearest(self, is_chosen: Array) -> Array:
        nearest = self.tree.nearest(is_chosen)
        return np.where(nearest == NONE, NONE, self.tree.depth[nearest])

    def is_innermost(self, is_chosen: Array, is_other: Array) -> Array:
        result: Array = self._depth_of_nearest(is_chosen) > self._depth_of_nearest(is_other)
        return result

    def waits_in(self, is_chosen: Array) -> Array:
        """Whether such a frame is the one that waits, or does so for it."""
        result: Array = self._depth_of_nearest(is_chosen) >= np.maximum(self._callers_depth, 0)
        return result


def idle_stacks(profile: ProfileData) -> Array:
    """It holds only for their blocked time."""
    stacks, functions = _Stacks(profile), profile.functions
    is_handover = stacks.at(np.isin(functions.name, HANDOVERS) & (functions.kind == Kind.MARKER))
    is_handler = stacks.at(np.isin(np.arange(len(functions)), profile.span_names.function))
    is_working = stacks.under(is_handover | is_handler & stacks.is_python)
    has_python = stacks.under(stacks.is_python)

    primitives = stacks.named(_USERS_WAITS_FOR_WORK) | stacks.in_module(_WORK_BINARIES)
    for_work = stacks.waits_in(primitives) & stacks.is_users_wait
    for_work &= ~stacks.waits_in(stacks.named(_OTHER_WAITS))
    if np.bincount(profile.threads.process).max(initial=0) == 1:  # Nobody could bring any.
        for_work &= ~stacks.waits_in(stacks.named(_WAITS_FOR_THREAD))
    for_work |= stacks.waits_in(stacks.named(_WAITS_FOR_WORK))
    for_work |= stacks.waits_in(stacks.named(_NATIVE_WAITS_FOR_WORK)) & ~has_python
    for_children = stacks.waits_in(stacks.named(_WAITS_FOR_CHILDREN))
    for_work |= for_children & ~stacks.under(stacks.named(_RUNS_PROGRAMS))
    is_asked_for = stacks.is_user | stacks.named(_SERVES)
    for_work |= stacks.is_innermost(stacks.named(_RUNS_SERVER), is_asked_for)
    for_work |= _is_housekeeping(stacks, profile, has_python)

    is_idle = stacks.waits_in(stacks.named(_LOOPS_AND_JOINS) | stacks.in_module(_LOOP_BINARIES))
    is_idle |= stacks.under(stacks.named(_LISTENERS))
    is_idle |= stacks.waits_in(stacks.named(_ASKS_THREAD)) & stacks.under(stacks.named(_ASKS_LOOP))
    is_idle |= _waits_for_native_pool(stacks, profile, is_handover)
    result: Array = is_idle | (for_work & ~is_working)
    return result


def _is_housekeeping(stacks: _Stacks, profile: ProfileData, has_python: Array) -> Array:
    """In a Python program: a library's own thread or task, which serves nobody at the moment."""
    if not (stacks.is_user & stacks.is_python).any():
        return np.zeros(len(stacks.tree), bool)
    functions = profile.functions
    is_unknown = stacks.under(stacks.at(functions.kind == Kind.MARKER))
    is_asked_for = stacks.under(stacks.is_user | stacks.named(_SERVES))
    # A thread may have a built-in as its target, and the interpreter starts with no frame.
    in_library = stacks.under(stacks.is_caller & stacks.is_python)
    is_foreign = ~has_python & ~stacks.under(stacks.at(functions.role == Role.INTERPRETER))
    is_foreign &= ~_of_native_programs(profile, has_python)
    result: Array = (in_library | is_foreign) & ~is_asked_for & ~is_unknown
    return result


def _of_native_programs(profile: ProfileData, has_python: Array) -> Array:
    """The stacks of the processes that ran no Python, whose threads are no library's."""
    is_native = np.zeros(len(has_python), bool)
    if len(profile.processes) > 1:
        seen = profile.store.group(Scan("states"), ["thread", "stack"], time=total("time"))
        process, stack = profile.threads.process[seen["thread"]], seen["stack"]
        is_native[stack[~np.isin(process, process[has_python[stack]])]] = True
    return is_native


def _waits_for_native_pool(stacks: _Stacks, profile: ProfileData, is_handover: Array) -> Array:
    """Python's own pools are handed their work by C code, so only a library's follows a Python
    frame at once."""
    frame, caller = profile.stacks.frame, stacks.tree.parent[is_handover]
    caller = caller[(caller != NONE) & stacks.is_python[caller]]
    innermost = stacks.tree.nearest(stacks.is_python)
    result: Array = (innermost != NONE) & np.isin(frame[innermost], frame[caller])
    return result
