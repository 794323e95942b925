"""python -m benchmarks: generate data, run us and the peers on it, and print a table."""

import argparse
import compileall
import os
import platform
import shutil
import tempfile
from importlib import import_module
from pathlib import Path

import namzu_store
from benchmarks import chart, data
from benchmarks.measure import HEADER

PARTS = {
    "rebuild": "indexing",
    "sync": "indexing",
    "queries": "querying",
    "search": "querying",
    "pages": "querying",
    "viewer": "viewing",
    "watch": "watching",
    "appends": "writing",
    "chat": "serving",
    "crowd": "serving",
    "imports": "importing",
    "openai_agents": "frameworks",
    "langgraph": "frameworks",
    "claude_agent": "frameworks",
    "google_adk": "google_adk",
    "pydantic_ai": "pydantic_store",
}


class Bench:
    """The data, each part made when it is first needed."""

    def __init__(self, folder, size):
        self.folder, self.tiny, self.large = folder, size == "tiny", size == "full"
        self.runs = 1 if self.tiny else 3

    def made(self, make, amount):
        folder = self.folder / f"{make.__name__}-{amount}"
        if not folder.exists():
            shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
            make(partial, amount)
            partial.rename(folder)
        return folder

    def home(self, large=False):
        return self.made(data.home, (60 if self.tiny else 10_000) * (10 if large else 1))

    def long_log(self, short=False):
        return self.made(data.long_log, 1 if short else 5_000_000 if self.tiny else 10**9)

    def log_of_a_megabyte(self):
        return self.made(data.long_log, 10**6)

    def transcripts(self, bookkeeping=True):
        make = data.transcripts if bookkeeping else data.conversations
        return self.made(make, 5 if self.tiny else 1000)

    def transcript(self, short=False):
        """About 50 MB, or 250 kB."""
        return self.made(data.one_transcript, 5 if short or self.tiny else 1000)

    def scratch(self):
        (self.folder / "scratch").mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.folder / "scratch"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(PARTS)}")
    sizes = "quick leaves out the largest home and the longest runs"
    parser.add_argument("--size", choices=["full", "quick", "tiny"], default="full", help=sizes)
    parser.add_argument("--data", type=Path, help="keep the generated data here, to use it again")
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    options = parser.parse_args()
    os.environ.pop("NAMZU_INDEX", None)
    compileall.compile_dir(Path(namzu_store.__file__).parent, quiet=1)  # as an install does
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(HEADER)
    rows = []
    with tempfile.TemporaryDirectory(prefix="namzu-bench-") as temporary:
        bench = Bench((options.data or Path(temporary)).resolve(), options.size)
        bench.folder.mkdir(parents=True, exist_ok=True)
        for part in options.parts or PARTS:
            for row in getattr(import_module(f"benchmarks.{PARTS[part]}"), part)(bench):
                rows.append(row)
                print(row.markdown(), flush=True)
            shutil.rmtree(bench.folder / "scratch", ignore_errors=True)
    if options.chart:
        options.chart.write_text(chart.svg(rows))


if __name__ == "__main__":
    main()
