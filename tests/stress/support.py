"""The child processes of the stress tests."""

from tests.support import run_python


def run_scenario(module, function, *arguments, **environment):
    """Calls a function of this folder in a new process, which has to end well and in silence."""
    done = run_python(
        f"from tests.stress import {module}; {module}.{function}(*{arguments!r})",
        PYTHONFAULTHANDLER="1",
        PYTHONWARNINGS="ignore::DeprecationWarning",  # of fork() beside threads
        **environment,
    )
    assert done.stdout + done.stderr == ""
