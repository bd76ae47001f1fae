"""Timing a call, and a command with its memory."""

import subprocess
import sys
import time

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments):
    return python("-m", "landmark_detector", *arguments)


def python(*arguments):
    """Seconds, and the peak megabytes of its largest process."""
    program = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *program], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, float(done.stdout)
