"""Sharing cases among processes. They only read and compute; the caller alone writes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack

from landmark_detector.cohort.cases import Order, Outcome, process
from landmark_detector.detection.model import Model
from landmark_detector.detection.model_file import model_from_bytes

DIED = "the process that read it died; the file may be damaged, or memory ran out (see --threads)"
_models: dict[str, Model] = {}


def hold_model(key: str, model_bytes: bytes | None) -> None:
    """In a worker: keep a model for the cases to come, or let go of it."""
    if model_bytes is None:
        _models.pop(key, None)
    else:
        _models[key] = model_from_bytes(model_bytes)


def process_with(key: str, order: Order, threads: int) -> Outcome:
    return process(_models[key], order, threads)


def outcome_of(order: Order, result: Callable[[], Outcome], death: type[Exception]) -> Outcome:
    """Whatever one case does to its worker, the others go on."""
    try:
        return result()
    except death:
        return Outcome(order, error=f"{order.source}: {DIED}")
    except Exception as error:
        return Outcome(order, error=f"{order.source}: unexpected {type(error).__name__}: {error}")


def _start_worker(model_bytes: bytes) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    hold_model("", model_bytes)


def in_processes(
    model_bytes: bytes, orders: Iterable[Order], count: int, threads_each: int
) -> Iterator[Outcome]:
    """Each process is a pool of its own, so that one's death costs only the case it had."""
    waiting = iter(orders)
    running: dict[Future[Outcome], tuple[Order, ProcessPoolExecutor]] = {}
    with ExitStack() as pools:

        def hand_out(pool: ProcessPoolExecutor | None) -> None:
            if order := next(waiting, None):
                context = multiprocessing.get_context("spawn")
                if pool is None:
                    pool = pools.enter_context(ProcessPoolExecutor(1, context))
                    pool.submit(_start_worker, model_bytes)
                running[pool.submit(process_with, "", order, threads_each)] = order, pool

        for _ in range(count):
            hand_out(None)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                order, pool = running.pop(future)
                has_died = isinstance(future.exception(), BrokenProcessPool)
                hand_out(None if has_died else pool)
                yield outcome_of(order, future.result, BrokenProcessPool)
