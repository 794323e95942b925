"""The viewer's pages: in large homes beside small ones, and beside agentsview's."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

import namzu_store
from benchmarks import agentsview
from benchmarks.data import COMMON, RARE
from benchmarks.measure import CLI, Row, agree, medians, seconds
from namzu_store.transfer import import_history
from tools import browser

_WORDS = {"a rare word": RARE, "a very common word": COMMON}


class Site:
    def __init__(self, url):
        self.url, self.origin, self._headers = url, f"http://{urlsplit(url).netloc}", {}
        self._connection = HTTPConnection(urlsplit(url).netloc, timeout=600)
        if cookie := self._answer(url.removeprefix(self.origin))[0].headers["set-cookie"]:
            self._headers["cookie"] = cookie.partition(";")[0]

    def _answer(self, path):
        self._connection.request("GET", path, headers=self._headers)
        response = self._connection.getresponse()
        return response, response.read()

    def get(self, path):
        response, body = self._answer(path)
        agree(response.status, 200)
        return body

    def reconnect(self):
        """A server closes a connection that has been idle."""
        self._connection.close()
        return self


@contextmanager
def _running(command, **options):
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def _ours(home):
    with namzu_store.open(home) as store:
        store.sync()
    command = [CLI, "--home", home, "serve", "--no-open", "--port", 0]
    with _running(command, stdout=subprocess.PIPE, text=True) as process:
        site = Site(process.stdout.readline().strip())
        site.get("/")
        yield site


def _in_homes(bench):
    with _ours(bench.home(large=bench.large)) as large, _ours(bench.home()) as small:
        paths = {"the list": "/"} | {f"a search, {name}": f"/?q={w}" for name, w in _WORDS.items()}
        for work, path in paths.items():
            pages = [partial(site.reconnect().get, path) for site in (large, small)]
            times = medians(20 * bench.runs, *pages)
            yield Row(f"viewer: {work}, ten times the sessions", "the smaller home", *times, 1.5)


def _in_logs(bench):
    def pages(home, site):
        """All over the log, and the same number of them in either."""
        with namzu_store.open(home) as store:
            (session,) = store.sessions()
        places = cycle(session.records * n // 21 for n in range(1, 21))
        site.reconnect()
        return lambda: site.get(f"/sessions/{session.id}?at={next(places)}")

    long, short = bench.long_log(), bench.log_of_a_megabyte()
    with _ours(long) as of_long, _ours(short) as of_short:
        times = medians(20 * bench.runs, pages(long, of_long), pages(short, of_short))
    return Row("viewer: a page of the long log", "a 1 MB log", *times, 1.5)


@contextmanager
def _theirs(source, folder):
    environment = agentsview.environment(source, folder)
    quiet = {"env": environment, "stdout": subprocess.DEVNULL}
    subprocess.run([agentsview.program(), "sync"], stderr=subprocess.DEVNULL, check=True, **quiet)
    command = [agentsview.program(), "serve", "--no-browser", "--no-sync", "--port", 8080]
    with _running(command, **quiet) as process:
        site = None
        while site is None and process.poll() is None:
            time.sleep(0.2)
            with suppress(ConnectionError):
                site = Site("http://127.0.0.1:8080/")
        yield site


def _by_request(ours, theirs, sessions, runs):
    """Theirs is the one request by which its page gets the same data, as JSON."""
    listing = "/api/v1/sessions/sidebar-index?timezone=UTC&include_one_shot=true&limit=500"
    works = {"the list": (["/"], [listing])}
    for name, word in _WORDS.items():
        asked = f"/api/v1/search?q={word}&limit=30&sort=relevance"
        works[f"a search, {name}"] = [f"/?q={word}"], [asked]
    works["a transcript"] = (
        [f"/sessions/{own}" for own, _ in sessions],
        [f"/api/v1/sessions/{id}/messages?from=0&limit=1000&direction=asc" for _, id in sessions],
    )
    for work, paths in works.items():
        ours.reconnect(), theirs.reconnect()
        first, second = map(cycle, paths)
        times = medians(runs, partial(_next, ours.get, first), partial(_next, theirs.get, second))
        yield f"viewer: {work}, as HTML", "agentsview's JSON", *times, None


def _next(action, arguments):
    action(next(arguments))


def _in_the_browser(ours, theirs, sessions, runs):
    from playwright.sync_api import sync_playwright

    def opening(tab, site, paths, selector):
        def open_(path):
            tab.goto(site.origin + path, wait_until="commit")
            tab.wait_for_function(f"() => document.querySelector('{selector}')?.offsetHeight")

        def timed(path):
            tab.goto("about:blank")
            time.sleep(0.5)  # the page before may have left its server with work
            return seconds(partial(open_, path))

        times = [timed(path) for path in islice(cycle(paths), runs)]
        tab.goto("about:blank")
        return statistics.median(times)

    def searching(tab, field, hit):
        def enter(text, state):
            tab.fill(field, text)
            tab.wait_for_function(f"() => {state}document.querySelector('{hit}')")

        def timed():
            enter("", "!")
            time.sleep(0.5)
            return seconds(partial(enter, COMMON, ""))

        return statistics.median(timed() for _ in range(runs))

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser.installed())
        own, other = chromium.new_page(), chromium.new_page()
        own.goto(ours.url), other.goto(theirs.url)  # scripts and styles are cached from here on
        own.wait_for_selector("[data-ready]"), other.goto("about:blank")
        paths = [[f"/sessions/{pair[side]}" for pair in sessions] for side in (0, 1)]
        for work, pages in (
            ("a transcript", ((paths[0], "#flow article"), (paths[1], ".message"))),
            ("the list", ((["/"], "#rows li"), (["/"], ".session-list-scroll > *"))),
        ):
            times = opening(own, ours, *pages[0]), opening(other, theirs, *pages[1])
            yield f"viewer: {work}, until Chromium shows it", "agentsview", *times, 1
        own.goto(ours.origin), other.goto(theirs.origin + paths[1][0])
        other.wait_for_selector(".message"), other.keyboard.press("Control+k")
        fields = (own, "#q", ".hit"), (other, ".palette-input", ".palette-item mark")
        times = [searching(*field) for field in fields]
        yield "viewer: a search, typed, until Chromium shows it", "agentsview", *times, 1


def _beside_agentsview(source, folder, runs):
    """Runs in a network of its own, and prints the rows."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    (folder / "theirs").mkdir()
    with namzu_store.open(folder / "ours") as store:
        import_history(store, "claude-code", source)
        sessions = [(s.id, s.refs[0].external_id) for s in store.sessions(4 * runs)]
    with _ours(folder / "ours") as ours, _theirs(source, folder / "theirs") as theirs:
        rows = [*_by_request(ours, theirs, sessions[: 3 * runs], 3 * runs)]
        rows += _in_the_browser(ours, theirs, sessions[::-1], runs)
    print(json.dumps(rows))


def viewer(bench):
    yield from _in_homes(bench)
    yield _in_logs(bench)
    if agentsview.program():
        given = [bench.transcripts(), bench.scratch(), str(3 * bench.runs)]
        command = [*agentsview.OFFLINE, sys.executable, "-m", __name__, *given]
        printed = subprocess.check_output(command)
        yield from (Row(*row) for row in json.loads(printed))
    else:
        yield Row("viewer: its pages", "agentsview", None, None)


if __name__ == "__main__":
    _beside_agentsview(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
