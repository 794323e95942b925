"""Raises KeyboardInterrupt at each line in turn that a call runs in one module."""

import sys


def at_each_line(module, call):
    """Yields each interruption, with its traceback still alive, until no new line is reached."""
    tried = set()

    def trace(frame, event, _):
        if frame.f_code.co_filename != module.__file__:
            return None
        if event == "line" and frame.f_lineno not in tried:
            tried.add(frame.f_lineno)
            raise KeyboardInterrupt
        return trace

    while True:
        sys.settrace(trace)
        try:
            call()
            return
        except KeyboardInterrupt as error:
            interruption = error
        finally:
            sys.settrace(None)
        yield interruption
