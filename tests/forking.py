"""Running part of a test in a forked child."""

import multiprocessing
import sys

import pytest

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks the process")


def exit_code_of(function):
    """0 if it returns, 1 if it raises, minus the signal that ends it, or None if it hangs."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(120)
    code = child.exitcode
    child.kill()
    child.join()
    return code
