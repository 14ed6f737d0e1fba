"""Builds a virtual environment from a requirements file. Of several callers one installs and the rest wait."""

import fcntl
import subprocess
import sys
import venv
from pathlib import Path

home, requirements = map(Path, sys.argv[1:])
home.parent.mkdir(parents=True, exist_ok=True)

# The system drops this lock when its holder dies, so a killed install blocks nobody.
with open(f"{home}.lock", "w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not (home / "ready").exists():
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", "-q", "-r", requirements], check=True)
        (home / "ready").touch()
