"""Under Wine, runs the MinGW that is built for Linux, as if it were a Windows program.

Wine can start a Linux program but cannot wait for it, so its status comes back in a file.
"""

import _winapi
import os
import subprocess
import sys
import time
from pathlib import Path

script = '"$@" 2> errors; echo $? > partial; mv partial status'
command = subprocess.list2cmdline(["sh", "-c", script, "sh", os.environ["MINGW"], *sys.argv[1:]])
_winapi.CreateProcess(r"Z:\bin\sh", command, None, None, False, 0, None, None, None)
deadline = time.monotonic() + 300
while not Path("status").exists() and time.monotonic() < deadline:
    time.sleep(0.02)
sys.stderr.write(Path("errors").read_text())
sys.exit(int(Path("status").read_text()))
