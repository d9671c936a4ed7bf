"""Ctrl-C, and the memory that long sequences take."""

import pytest

from tests.support import cases_of, linux_only, run_python

# Each would take minutes. The first sequence is short, so that the calling thread is left waiting.
ARRAYS = """
import numpy as np
import pylossops

frames = np.broadcast_to(np.float32(0), (400_000, 2, 4))
targets = np.arange(200_000).reshape(2, -1) % 3 + 1
nodes = np.broadcast_to(np.float32(0), (1, 1000, 101, 1_000_000))
steps, square = np.broadcast_to(np.float32(0), (2, 100_000, 600)), np.zeros((600, 600))
"""
LONG_CALLS = {
    "ctc": "ctc_loss(frames, targets, [400_000, 9], [100_000, 1])",
    "alignment": "forced_align(frames, targets, [9, 400_000], [1, 100_000])",
    "the softmax of rnnt": "rnnt_loss(nodes[..., :100_000], targets[:1, :100])",
    "crf": "crf_loss(steps, np.zeros((2, 100_000), int), square)",
    "decoding": "crf_decode(steps[:1, :50_000], square)",
}


@cases_of("call", LONG_CALLS)
def test_ctrl_c(call):
    done = run_python(
        f"""{ARRAYS}
import signal, threading, time

threading.Timer(0.25, signal.raise_signal, [signal.SIGINT]).start()
try:
    pylossops.{call}
except KeyboardInterrupt:
    print("stopped", pylossops.ctc_loss(np.zeros((3000, 2)), [1]) > 0)
""",
        PYLOSSOPS_NUM_THREADS="2",
    )
    assert done.stdout == "stopped True\n"


def test_exit_while_another_thread_is_in_a_long_call():
    """A module's slow finalizer leaves that thread time to ask for the GIL."""
    run_python(
        f"""{ARRAYS}
import sys, threading, time

sys.modules["slow"] = type(sys)("slow")
code = "import time\\nclass S:\\n def __del__(self, sleep=time.sleep): sleep(0.5)\\nkept = S()"
exec(code, vars(sys.modules["slow"]))
arguments = frames[:60_000], targets[:, :20_000]
threading.Thread(target=pylossops.forced_align, args=arguments, daemon=True).start()
time.sleep(0.15)
""",
        PYLOSSOPS_NUM_THREADS="2",
    )


def test_a_handler_that_does_not_raise_and_a_call_in_place():
    """The first runs during the call, and leaves its result alone. The second finishes first."""
    run_python("""
        import signal, threading
        import numpy as np
        import pylossops

        x, target, seen = np.zeros((30_000, 4), "f4"), np.arange(9000) % 3 + 1, []
        want = pylossops.ctc_loss(x, target, return_grad=True)[1]
        signal.signal(signal.SIGINT, lambda *_: seen.append(pylossops.softmax(x).sum()))
        threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
        assert (pylossops.ctc_loss(x, target, return_grad=True)[1] == want).all() and seen

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            pylossops.ctc_loss(x, target, return_grad=True, out=(None, x))
            raise AssertionError("the interrupt was lost")
        except KeyboardInterrupt:
            assert (x == want).all()
    """)


@pytest.mark.measures_memory
@linux_only
def test_working_memory():
    run_python(
        """
        import numpy as np
        from tests.stress.every_call import call
        from tests.stress.limit_scenarios import MIB, memory_error, only_room_for

        def zeros(*shape):
            return np.broadcast_to(np.float32(0), shape)

        ones = np.broadcast_to(1, 10**6)
        x = np.zeros((1, 5, 2001, 1000), "f4")  # of 40 MB, with a target far longer than its frames
        fitting = [
            call("forced_align", zeros(20_000, 4), np.arange(4000) % 3 + 1),  # 80 million pairs
            call("rnnt_loss", x, ones[None, :2000], return_grad=True, out=(None, x)),
            call("crf_loss", zeros(100_000, 50), ones[:100_000], zeros(50, 50)),
        ]
        too_large = [
            call("forced_align", zeros(4 * 10**6, 2), ones),
            call("rnnt_loss", zeros(10**6, 10**6 + 1, 2), ones),
            call("crf_marginals", zeros(1, 10**6), zeros(10**6, 10**6)),
        ]
        with only_room_for(16 * MIB):
            assert [memory_error(each) for each in fitting] == [None] * 3
        with only_room_for(256 * MIB):
            assert all(memory_error(each).startswith(each.name) for each in too_large)
        """,
        PYLOSSOPS_NUM_THREADS="1",
    )
