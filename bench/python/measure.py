"""Runs a command, and prints what it cost. CPU time covers its threads and every child that it waited for.

The arguments are the exit status to expect, then the command.
"""

import json
import os
import subprocess
import sys
import time

expected, *command = sys.argv[1:]
started = time.perf_counter()
process = subprocess.Popen(command, stdout=sys.stderr)
_, status, usage = os.wait4(process.pid, 0)
seconds = time.perf_counter() - started
if os.waitstatus_to_exitcode(status) != int(expected):
    sys.exit(f"{command[0]} ended with status {os.waitstatus_to_exitcode(status)}")

peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
times = {"seconds": seconds, "userSeconds": usage.ru_utime, "systemSeconds": usage.ru_stime}
print(json.dumps({**times, "cpuSeconds": usage.ru_utime + usage.ru_stime, "peakBytes": peak}))
