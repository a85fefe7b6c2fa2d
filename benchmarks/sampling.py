"""CPU sampling"""

from benchmarks.harness import (
    NEWEST_PYTHON,
    built_in_sampler,
    compare,
    compiled,
    cutaway,
    peer,
    print_table,
    under,
    workload,
)


def run() -> None:
    rows, empty_handler = [], compiled("empty_handler.c", "-shared", "-fPIC")
    for rate, idle_threads in ((1000, 0), (10_000, 0), (1000, 200)):
        tools = {
            "Cutaway": cutaway(f"--rate {rate}"),
            "The signal alone": ["env", f"LD_PRELOAD={empty_handler}", f"RATE={rate}"],
            "perf record -g": peer(f"perf record -q -o perf.data -g -F {rate}"),
            "py-spy --native": peer(f"py-spy record --native -r {rate} -f raw -o spy.txt --"),
        }
        commands = under(tools, program := workload("pauses.py", idle_threads))
        if NEWEST_PYTHON:
            commands["`profiling.sampling`, on 3.15"] = [*built_in_sampler(rate), *program[1:]]
        results = compare(commands)
        alone = results.pop("alone")
        rows += [
            [
                name,
                f"{rate:,} Hz",
                str(idle_threads),
                f"{figures['stretch'] / alone['stretch']:.3f}×",
                f"{max(figures['resident'] - alone['resident'], 0) / 1e6:.1f} MB"
                * ("3.15" not in name),
            ]
            for name, figures in results.items()
        ]
    print_table(["Tool", "Rate", "Idle threads", "Slowdown", "Memory added"], rows)
