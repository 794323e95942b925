"""What tests/log/test_workers.py has workers run. It imports little, so that they start quickly."""

import errno
import logging
import os
import time


def repeat(job):
    text, times = job
    for number in range(times):
        yield text, number


def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.001)
    yield path


class Unpicklable(Exception):
    def __init__(self, one, two):
        super().__init__(one + two)


def fail(how):
    if how == "never":
        time.sleep(600)
    elif how == "memory":
        bytearray(1 << 60)
    elif how == "files":
        raise OSError(errno.EMFILE, "Too many open files", "/a/log")
    elif how == "ours":
        {}["key"]
    elif how == "unpicklable":
        raise Unpicklable("a", "b")
    elif how == "killed":
        os.kill(os.getpid(), 9)
    elif how == "warning":
        logging.getLogger("namzu_store").warning("from a worker")
    yield how
