"""An estimator that misbehaves as it is told to."""

import ctypes
import os
import resource
import signal
from pathlib import Path

from sklearn.naive_bayes import GaussianNB
from watched import log

DEVELOPMENT_ROWS = 160


class Unruly(GaussianNB):
    def __init__(self, fault="none"):
        super().__init__()
        self.fault = fault

    def fit(self, X, y):
        log("fits")
        is_final = len(y) == DEVELOPMENT_ROWS
        if self.fault == "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.abort()
        if self.fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "hang" or (self.fault == "final" and is_final and not Path("stuck").exists()):
            log("stuck")
            # PyDLL keeps the GIL, as some native solvers do.
            ctypes.PyDLL(None).sleep(1000)
        return super().fit(X, y)
