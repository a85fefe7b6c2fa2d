"""What the cpu method records and shows."""

from cutaway.model.methods import SAMPLES, TIME, Method

CPU = Method(
    name="cpu",
    title="CPU",
    table="samples",
    measures=(TIME, SAMPLES),
    count=SAMPLES,
    ingest="cutaway.methods.cpu.ingest:Ingest",
    analysis="cutaway.methods.cpu.analysis:CpuAnalysis",
    sections=("lines", "hot-path", "functions", "modules"),
    agent_flag=1,
    options=("all", "cgroup"),
    is_sampled=True,
    perf_events="sampled",
)
