"""Runs a small network on two OpenMP threads, and keeps its activations."""

import time

import torch

from soak.programs.plants import (
    MEGABYTE,
    blocked,
    busy_lock,
    called,
    computing_in_a_pool,
    keeping,
    say,
    waiting,
)

STEPS, WIDTH = 30, 1000
history: list[object] = []


def batch(step: int) -> "torch.Tensor":
    return torch.full((2 * MEGABYTE // 4 // WIDTH, WIDTH), step / STEPS)


def main() -> None:
    torch.manual_seed(1)
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    model = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh())
    for step in range(STEPS):
        inputs = batch(step)
        with computing_in_a_pool():
            outputs = model(inputs)
        with keeping(2 * MEGABYTE):
            history.append(outputs.clone())
    called(batch, STEPS)
    with waiting():
        time.sleep(0.3)
    checkpoint = busy_lock()
    with blocked():
        checkpoint.acquire()
    say(f"{outputs.mean():.4f}", len(history))


main()
