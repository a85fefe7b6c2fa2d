"""Following tasks and greenlets leaves a program as it is."""

import sys

import pytest
from support import on_few_pythons

from soak.methods import METHODS

# Coroutines, tasks and greenlets start, interrupt and drop each other in an order that is random,
# but always the same.
TANGLE = """
import asyncio, gc, os, random, sys, types, warnings, zlib
from greenlet import GreenletExit, getcurrent, greenlet
warnings.simplefilter("ignore")
sys.unraisablehook = lambda _: None
gc.disable()
sys.stderr = None
random.seed(2)
greenlets, coroutines, tasks, log, lock = [getcurrent()], [], [], [], asyncio.Lock()
steps = 20000
loop = asyncio.new_event_loop()
loop.set_exception_handler(lambda *_: None)

@types.coroutine
def pause(): yield
def any_of(things): return random.choice(things)
def drop(things): things.pop(random.randrange(things is greenlets, len(things)))
# CPython 3.11 itself can crash if one that is running is interrupted.
def idle(coroutine): return None if coroutine.cr_running else coroutine
def turn():
    if loop.is_running(): return
    loop.stop()
    loop.run_forever()
DEEDS = [
    lambda: greenlets.append(greenlet(plain)),
    lambda: greenlets.append(greenlet(plain, any_of(greenlets))),
    lambda: any_of(greenlets).switch(),
    lambda: any_of(greenlets).switch(),
    lambda: any_of(greenlets).throw(KeyError),
    lambda: drop(greenlets),
    lambda: coroutines.append(awaiting()),
    lambda: any_of(coroutines).send(None),
    lambda: any_of(coroutines).send(None),
    lambda: idle(any_of(coroutines)).throw(KeyError()),
    lambda: idle(any_of(coroutines)).close(),
    lambda: drop(coroutines),
    lambda: tasks.append(loop.create_task(task())),
    lambda: any_of(tasks).cancel(),
    lambda: idle(any_of(tasks).get_coro()).close(),
    lambda: drop(tasks),
    turn,
]
def act():
    global steps
    steps -= 1
    if steps < 0: return
    number = random.randrange(len(DEEDS))
    for things in (greenlets, coroutines, tasks):
        if len(things) > 6: drop(things)
    try: DEEDS[number]()
    except (Exception, GreenletExit) as error: number = type(error).__name__
    log.append(number)
def plain(*_):
    for _ in range(random.randrange(8)): act()
async def awaiting():
    try:
        for _ in range(random.randrange(4)):
            act()
            await (pause() if random.randrange(3) else awaiting())
    finally: act()
async def task():
    for _ in range(random.randrange(4)):
        act()
        way = random.randrange(4)
        if way == 0: await asyncio.gather(task(), awaiting())
        elif way == 1 and tasks: await asyncio.shield(any_of(tasks))
        elif way == 2:
            async with lock: await awaiting()
        else: await pause()
while steps > 0:
    try: act()
    except (KeyError, GreenletExit): pass
print(len(log), zlib.crc32(repr(log).encode()), flush=True)
os._exit(0)
"""


@pytest.mark.parametrize("method", METHODS)
def test_a_tangle_of_tasks_and_greenlets(shop, method):
    shop.record_unharmed(sys.executable, shop.script(TANGLE), options=f"--method {method}")


def test_memory_is_freed_in_the_middle_of_a_switch_between_deep_greenlets(shop):
    """Copying a deep stack takes long and fresh pages, so the free that follows reads the growth."""
    program = shop.script("""
        from greenlet import greenlet, getcurrent
        main = getcurrent()
        def dive(depth, through):
            if depth: return through(depth - 1, through)
            for _ in range(3): main.switch()
        def by_map(depth, through): return list(map(dive, [depth], [through]))
        def by_sort(depth, through): return sorted([depth], key=lambda each: dive(each, through))
        divers = [greenlet(dive) for _ in range(40)]
        for n, each in enumerate(divers): each.switch(40 + 3 * n, (by_map, by_sort)[n % 2])
        for _ in range(3):
            for each in divers: each.switch()
        print(sum(each.dead for each in divers))
    """)
    shop.record_unharmed(sys.executable, program, options="--method memory")


def test_a_send_to_a_coroutine_that_has_switched_to_another_greenlet(shop):
    program = shop.script("""
        import asyncio, greenlet
        async def leaves(): main.switch()
        main = greenlet.getcurrent()
        for _ in range(3):
            coroutine = leaves()
            other = greenlet.greenlet(coroutine.send)
            other.switch(None)
            try: coroutine.send(None)
            except ValueError as error: print(error)
            try: other.switch()
            except StopIteration: print("ended")
        async def many(): print(await asyncio.gather(*(asyncio.sleep(0, n) for n in range(9))))
        asyncio.run(many())
    """)
    shop.record_unharmed(sys.executable, program)


@on_few_pythons
def test_classes_that_are_named_like_the_interpreters_own(shop, python):
    program = shop.script("""
        import asyncio
        class Turns:
            def __init__(self): self.left = 2
            def __await__(self): return self
            def __next__(self):
                self.left -= 1
                if not self.left: raise StopIteration(type(self).__name__)
        class FutureIter(Turns): pass
        class coroutine_wrapper(Turns): pass
        async def main(): print(await FutureIter(), await coroutine_wrapper())
        asyncio.run(main())
    """)
    shop.record_unharmed(python, program, options="--method wall")


def test_built_ins_keep_their_hashes(shop, python):
    source = """
        import pickle, queue
        jobs = queue.SimpleQueue()
        known = {exec, pickle.loads, jobs.get, jobs.put}
        import multiprocessing.pool
        print([each in known for each in (exec, pickle.loads, jobs.get, jobs.put)])
        """
    shop.record_unharmed(python, shop.script(source))


def test_a_running_coroutine_awaits_nothing_while_calls_are_watched(shop, python):
    source = """
        import asyncio
        def look(): return asyncio.current_task().get_coro().cr_await
        async def often():
            for _ in range(2000): assert look() is None
        asyncio.run(often())
        """
    shop.record_unharmed(python, shop.script(source), options="--span often")
