"""Measurement of the wall time and peak memory of a subprocess."""

import math
import os
import subprocess
import sys
import threading
import time


def measure_process(command, timeout=math.inf, **environment):
    """Run `command`; return its wall time in seconds and the peak MB of it or its largest child.

    After `timeout` seconds it is killed and the time is infinite. `environment` extends the
    environment variables.
    """
    # A child inherits its parent's peak memory, so a small launcher process starts the command.
    launcher = [sys.executable, "-S", os.path.abspath(__file__), *map(str, [timeout, *command])]
    completed = subprocess.run(
        launcher, capture_output=True, text=True, env=os.environ | environment
    )
    if completed.returncode:
        sys.exit(f"{command} failed:\n{completed.stderr[-2000:]}")
    return tuple(map(float, completed.stdout.split()))


if __name__ == "__main__":
    timeout, start = float(sys.argv[1]), time.perf_counter()
    process = subprocess.Popen(sys.argv[2:], stdout=sys.stderr)
    timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), process.kill)
    timer.start()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    timer.cancel()
    megabytes = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
    print(seconds if seconds < timeout else math.inf, megabytes)
    sys.exit(bool(status) and seconds < timeout)
