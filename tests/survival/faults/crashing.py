"""A loss that crashes the process in the middle of a library's fit."""

import resource
import signal


def loss(target, margins):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.raise_signal(signal.SIGSEGV)
