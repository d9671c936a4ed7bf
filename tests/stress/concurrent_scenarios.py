"""What test_concurrency.py runs in child processes."""

import itertools
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import pylossops
from tests.stress.every_call import bits, calls_without_out, every_call

# Each is several chunks of work, with a result that is large enough for the cache.
SHAPES = [(4001, 11), (67, 601), (1, 40_001)]


def calls_and_answers(shapes):
    pylossops.set_num_threads(1)
    calls = (call for shape in shapes for call in every_call(*shape) + calls_without_out(*shape))
    return [(call, bits(call())) for call in calls]


def refuse_a_bad_label(row):
    """The error of one caller is not mixed up with another's."""
    labels = np.zeros(20_000, "i8")
    labels[row] = 100 + row
    try:
        pylossops.cross_entropy(np.zeros((len(labels), 3), "f4"), labels, return_grad=True)
    except ValueError as error:
        return str(error)
    return "accepted"


def eight_callers(calls_each):
    known = calls_and_answers(SHAPES)

    def work(seed):
        rng = random.Random(seed)
        for call, want in rng.choices(known, k=calls_each):
            pylossops.set_num_threads(rng.randint(1, 6))
            assert bits(call()) == want, str(call)
            if rng.random() < 0.1:
                pylossops.empty_cache()
                row = rng.randrange(20_000)
                assert f" {100 + row} " in refuse_a_bad_label(row)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def keep_calling(calls, threads):
    """Returns once each of these daemon threads has been through a call."""
    running = threading.Barrier(threads + 1)

    def work(first):
        calls[first]()
        running.wait()
        for call in itertools.cycle(calls[first:] + calls[:first]):
            call()

    for first in random.Random(len(calls)).sample(range(len(calls)), threads):
        threading.Thread(target=work, args=[first], daemon=True).start()
    running.wait()


def fork_during_calls(forks):
    known = calls_and_answers(SHAPES[1:2])
    pylossops.set_num_threads(3)
    keep_calling([call for call, _ in known] + [pylossops.empty_cache], threads=3)
    for _ in range(forks):
        time.sleep(0.001)  # hands over the GIL, which comes back when a call releases it
        if (child := os.fork()) == 0:
            signal.alarm(60)  # in case it inherited a held lock
            right = False
            try:
                right = all(bits(call()) == want for call, want in known)
            finally:
                os._exit(0 if right else 1)
        assert os.waitpid(child, 0)[1] == 0


def exit_during_calls(seed):
    """Some calls end while the interpreter is being taken down, and one outlasts it."""
    pylossops.set_num_threads(4)
    calls = every_call(*SHAPES[seed % len(SHAPES)])
    random.Random(seed).shuffle(calls)
    keep_calling(calls, threads=4)
    if seed % 2:
        x = np.broadcast_to(np.ones(2**20, "f4"), (2**24, 2**20))  # hours of work
        endless = pylossops.binary_cross_entropy_with_logits
        threading.Thread(target=endless, args=[x, x], daemon=True).start()
    time.sleep(0.02)
