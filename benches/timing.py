"""Measures time and memory for the Python benchmarks."""

import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import psutil


def race(*calls, seconds=2.0, rounds=3):
    """The best wall-clock time of each call. They take turns, so all meet the same noise."""
    best, done, end = np.full(len(calls), np.inf), 0, time.perf_counter() + seconds
    while done < rounds or time.perf_counter() < end:
        for k, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[k] = min(best[k], time.perf_counter() - start)
        done += 1
    return best


def duration(seconds):
    unit, scale = next(u for u in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)] if seconds >= u[1])
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def show(work, seconds, result=""):
    print(f"| {work} | {duration(seconds)} | {result} |", flush=True)


def peak_bytes(call):
    """How far resident memory rises during a call. Use it inside `in_new_process`."""
    process, thread = psutil.Process(), threading.Thread(target=call)
    before = peak = process.memory_info().rss
    thread.start()
    while thread.is_alive():
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.001)
    return peak - before


def in_new_process(function, *arguments):
    """Memory that this process has freed would hide a peak."""
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()
