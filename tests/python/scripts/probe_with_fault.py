"""The probe, in which rank 2 never starts, or stops for good in its first measurement."""

import os
import signal
import sys

from shardwise.__main__ import main

fault = sys.argv.pop(1)
if os.environ["RANK"] == "2":
    if fault == "missing":
        sys.exit()
    from shardwise.probe.measure import Timer

    Timer.sweep = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
sys.exit(main())
