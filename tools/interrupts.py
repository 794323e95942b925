"""python -m tools.interrupts [NAME...]: raise KeyboardInterrupt at each line that an operation runs."""

import contextlib
import dis
import faulthandler
import gc
import linecache
import os
import random
import sys
import tempfile
import threading
from pathlib import Path

import namzu_store
from namzu_store.log import locks
from tools import workload

_TRACED = (os.path.dirname(namzu_store.__file__), contextlib.__file__)


class Interrupter:
    """Counts the visits to each line, and interrupts one of them."""

    def __init__(self, target=None):
        self._target, self.visits, self.struck = target, {}, False
        self.could_be_a_signal = True

    def _call(self, frame, event, argument):
        caller = frame
        while caller:  # Python ignores what a finaliser raises
            if caller.f_code.co_name == "__del__":
                return None
            caller = caller.f_back
        return self._line if frame.f_code.co_filename.startswith(_TRACED) else None

    def _line(self, frame, event, argument):
        if event == "line" and not _is_leaving_a_block(frame):
            place = frame.f_code.co_filename, frame.f_lineno
            if place[0] == contextlib.__file__:  # its lines count once for each block of ours
                place += frame.f_back.f_code.co_name, frame.f_back.f_lineno
            self.visits[place] = visit = self.visits.get(place, 0) + 1
            if (place, visit) == self._target:
                self.struck = True
                # Python leaves a `try:` line out of the blocks around it: no signal strikes there.
                self.could_be_a_signal = dis.opname[frame.f_code.co_code[frame.f_lasti]] != "NOP"
                raise KeyboardInterrupt
        return self._line

    def run(self, action):
        """Without the collector, so that nothing is freed by luck."""
        gc.disable()
        sys.settrace(self._call)
        try:
            action()
        except KeyboardInterrupt:
            assert self.struck
        finally:
            sys.settrace(None)


def _is_leaving_a_block(frame):
    """A tracer can strike between a block and the call of its `__exit__`, but no signal can."""
    code, at = frame.f_code.co_code, frame.f_lasti
    names = [dis.opname[operation] for operation in code[at : at + 6 : 2]]
    is_exit = names[0] in ("PUSH_EXC_INFO", "SWAP") or names == ["LOAD_CONST"] * 3
    return is_exit and linecache.getline(
        frame.f_code.co_filename, frame.f_lineno
    ).lstrip().startswith("with ")


def _require_free(home):
    assert not [log for log in Path(home).rglob("*.jsonl") if locks.is_held(str(log))]
    assert not locks.is_held(f"{home}/projects")


def _in_another_thread(interrupter, action):
    """Which a lock that this one has kept would stop."""
    if not interrupter.could_be_a_signal:
        action()
        return
    done = []
    thread = threading.Thread(target=lambda: done.append(action()), daemon=True)
    thread.start()
    thread.join(60)
    assert done, "another thread hangs or fails"


class Operation:
    """One of the workload's operations. It is whole or absent at once, with no sync."""

    def __init__(self, top, name):
        self._trial = workload.Trial(top, name)

    def attempt(self, interrupter):
        trial = self._trial
        with trial.start() as store:
            interrupter.run(lambda: trial.operate(store))
            seen = workload.observe(store, trial.name)
            assert seen in (trial.before, trial.after), seen
            _in_another_thread(interrupter, lambda: trial.check_afterwards(store, [seen]))
        _require_free(store.home)


def _say(text):
    return {"role": "assistant", "content": text}


def _in_a_turn(store, session, word, done):
    with session.turn(word) as turn:
        done.append(word)
        turn.add_usage(prompt_tokens=1)
        turn.tool_result(turn.tool_call("tool"), f"{word} result")
        done.append(f"{word} result")
        turn.add_message(_say(f"{word} answer"))
        done.append(f"{word} answer")


def _without_turns(store, session, word, done):
    for message in (word, _say(f"{word} answer")):
        session.add_message(message)
        done.append(message if message is word else message["content"])


def _in_a_batch(store, session, word, done):
    with session.batch():
        _without_turns(store, session, word, done)
        store.messages(session.id, last=1)  # which writes out what came before it
        session.add_message(_say(f"{word} end"))
        done.append(f"{word} end")


def _with_questions(store, session, word, done):
    _without_turns(store, session, word, done)
    assert store.search(word) and store.get(session.id)


def _with_a_second_try(store, session, word, done):
    session.add_message(word)
    done.append(word)
    with session.regenerate(session.add_message(_say("first try"))) as turn:
        turn.add_message(_say(f"{word} answer"))
        done.append(f"{word} answer")


def _with_a_child(store, session, word, done):
    with session.turn(word) as turn, turn.spawn("task") as child:
        done.append(word)
        child.add_message("work")


class Chat:
    """A loop that catches Ctrl-C and goes on with the same writer."""

    def __init__(self, top, name):
        self._top, self._step, self._count = top, CHATS[name], 0

    def attempt(self, interrupter):
        self._count += 1
        home, done = self._top / f"{id(self)}-{self._count}", []
        with namzu_store.open(home) as store:
            session = store.create_session("/work")
            self._step(store, session, "first", done)
            interrupter.run(lambda: self._step(store, session, "second", done))
            self._step(store, session, "third", done)
            with namzu_store.open(home) as other:  # each call that returned is on disk by now
                said = [message["content"] for message in other.messages(session.id)]
            assert [text for text in said if text in done] == done, (done, said)
            _in_another_thread(interrupter, session.close)
            store.resume(session.id).close()
            assert store.get(session.id).status == "idle" and store.verify() == []
            usage = [r for r in store.records(session.id) if r.type == "token_usage_updated"]
            assert store.get(session.id).tokens == len(usage)
        _require_free(home)


class Closing:
    """A second `close()` frees the session, while the first one's exception is still held."""

    def __init__(self, top, name):
        self._top, self._is_store, self._count = top, name == "close a store", 0

    def attempt(self, interrupter):
        self._count += 1
        home, held = self._top / f"{id(self)}-{self._count}", []
        with namzu_store.open(home) as store:
            parent = store.create_session("/work")
            child = parent.spawn("task")
            child.add_message("work")
            closing = store if self._is_store else child

            def close():
                try:
                    closing.close()
                except KeyboardInterrupt as error:
                    held.append(error)

            interrupter.run(close)
            closing.close()
            with namzu_store.open(home) as other:
                other.resume(child.id).close()
                held.clear()
                assert other.get(child.id).edge.status == "idle" and other.verify() == []
        _require_free(home)


CHATS = {
    "chat in turns": _in_a_turn,
    "chat without turns": _without_turns,
    "chat in batches": _in_a_batch,
    "chat with questions": _with_questions,
    "chat with second tries": _with_a_second_try,
    "chat with children": _with_a_child,
}
SCENES = {
    **dict.fromkeys(CHATS, Chat),
    **dict.fromkeys(("close a writer", "close a store"), Closing),
    **dict.fromkeys(workload.OPERATIONS, Operation),
}


def run(top, name, sample=None, within=""):
    """Returns how many interrupts struck: at the first and the last visit of each line.

    `within` keeps to the files whose paths end so.
    """
    scene = SCENES[name](top, name)
    for counting in (Interrupter(((__file__, 1), 0)) for _ in range(2)):  # the first one imports
        scene.attempt(counting)
    targets = [
        (place, visit)
        for place, visits in counting.visits.items()
        for visit in sorted({1, visits})
        if place[0].endswith(within)
    ]
    if sample:
        targets = random.Random(name).sample(targets, min(sample, len(targets)))
    struck = 0
    try:
        for target in targets:
            interrupter = Interrupter(target)
            faulthandler.dump_traceback_later(180, exit=True, file=sys.__stderr__)  # a hang
            try:
                scene.attempt(interrupter)
            except Exception as error:
                raise AssertionError(f"{name}, at {target}: {error!r}") from error
            struck += interrupter.struck
            gc.enable()
    finally:
        faulthandler.cancel_dump_traceback_later()
        gc.enable()
    return struck


if __name__ == "__main__":
    total = 0
    for chosen in sys.argv[1:] or SCENES:
        with tempfile.TemporaryDirectory() as temporary:
            total += (count := run(Path(temporary, "top").resolve(), chosen))
        print(f"{chosen}: {count} interrupts", flush=True)
    print(f"{total} interrupts, all survived")
