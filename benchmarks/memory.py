"""Memory"""

import os

from benchmarks.harness import compare, cutaway, figures_of, peer, print_table, under, workload


def run() -> None:
    rows = []
    memray = peer("memray run -q -f -o run.memray --trace-python-allocators")
    for name, title in (
        ("churn.py", "Object churn"),
        ("frames.py", "pandas job"),
        ("mallocs.c", "C malloc loop"),
    ):
        program = workload(name)
        tools = {
            "exact": cutaway("--method memory"),
            "sampled": cutaway("--method memory --sample-bytes 500000"),
            "heaptrack": peer("heaptrack -o run.heaptrack") if name.endswith(".c") else None,
        }
        commands = under(tools, program)
        commands["memray"] = [*memray, program[1]] if memray and name.endswith(".py") else None
        times = {tool: figures["seconds"] for tool, figures in compare(commands, 5, min).items()}
        alone, exact, sampled = (times.pop(tool) for tool in ("alone", "exact", "sampled"))
        rows.append([title, f"{exact / alone:.2f}×", f"{sampled / alone:.2f}×", "", ""])
        for tool, seconds in times.items():
            rows[-1][3:] = (
                f"{tool} {seconds / alone:.1f}×",
                f"{(exact - alone) / (seconds - alone):.0%}",
            )
    print_table(
        ["Case", "Exact", "Sampled", "Peer", "Exact, as a share of the peer's added time"], rows
    )
    figures_of([*cutaway("--method memory"), *workload("mallocs.c", 100_000_000)])
    print(
        f"\n100 million allocations from two lines: {os.path.getsize('run.cutaway') / 1e3:.0f} kB."
    )
