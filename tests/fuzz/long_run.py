"""Runs a range of seeds, one program each, and adds up every run so far. `make fuzz` calls this.

Programs run in a child process, which is replaced when it crashes or passes the time limit.
"""

import argparse
import collections
import functools
import gc
import hashlib
import json
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import warnings
from pathlib import Path

from fuzz.choices import SeededChoices
from fuzz.engines import ENGINES, Refused, TooLong
from fuzz.families import MIX, SCHEDULED
from fuzz.harness import reproducer

import intrinlab as il

CPU_SECONDS = 20  # for one program, from drawing it to comparing its result
WALL_SECONDS = 300  # for one that waits forever, and so uses no CPU
POCL = {"POCL_DEVICES": "basic", "POCL_KERNEL_CACHE": "0"}


def _plan(seed, mix):
    """A seed picks its family and engine, and then draws the program."""
    choices = SeededChoices(seed)
    (row,) = choices.random.choices(mix, [row.weight for row in mix])
    return row, functools.partial(row.family.generate, choices, ENGINES.get(row.engine))


def _cpu_time():
    return time.process_time() + os.times().children_user + os.times().children_system


def _work(pipe, only):
    """For each seed that arrives, send the program's reproducer, and then how it ended."""
    warnings.simplefilter("ignore", UserWarning)
    il.set_num_threads(2)
    gc.freeze()
    gc.set_threshold(50_000)
    while True:
        row, generate = _plan(pipe.recv(), _rows(only))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # with no handler, it stops LLVM too
        start, outcome, message = _cpu_time(), "ran", ""
        try:
            program = generate()
            pipe.send(reproducer(row.family.check, program))
            row.family.check(**program)
        except Refused as error:
            outcome, message = "too long" if isinstance(error, TooLong) else "refused", str(error)
        except Exception as error:
            outcome, message = "failed", f"{type(error).__name__}: {str(error).strip()}"
        pipe.send({"outcome": outcome, "message": message[:400], "cpu": _cpu_time() - start})


def _rows(only):
    return [row for row in MIX if re.search(only, f"{row.name} {row.engine}")]


class Worker:
    def __init__(self, only):
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, only), daemon=True)
        self.process.start()

    def run(self, seed):
        """Return the reproducer, and the outcome. The process may be dead afterwards."""
        text = ""
        try:
            self.pipe.send(seed)
            while self.pipe.poll(WALL_SECONDS):
                reply = self.pipe.recv()
                if isinstance(reply, dict):
                    return text, reply
                text = reply
        except (EOFError, OSError):
            self.process.join()
        code = self.process.exitcode
        self.process.kill()
        self.process.join()
        message = "time limit" if code in (None, -signal.SIGPROF) else f"crash, with code {code}"
        return text, {"outcome": "failed", "message": message, "cpu": 0}


def run(seeds, only, folder):
    worker = Worker(only)
    with (folder / "log.jsonl").open("a", buffering=1) as log:
        for seed in seeds:
            row, _ = _plan(seed, _rows(only))
            text, record = worker.run(seed)
            # The same program on another engine is not another program.
            digest = hashlib.sha1(re.sub(r"ways=.*", "", text).encode()).hexdigest()[:16]
            record |= {"seed": seed, "family": row.name, "engine": row.engine, "digest": digest}
            print(json.dumps(record), file=log)
            if record["outcome"] == "failed":
                (folder / f"failed_{seed}.py").write_text(text, "utf-8")
                print(seed, row.name, row.engine, _kind(record["message"]), flush=True)
            if not worker.process.is_alive():
                worker = Worker(only)
    worker.process.kill()


def _kind(message):
    """A message's first line, without what belongs to one program."""
    quoted = r"`.*?(`|$)|\[[^]]*]|\([^)]*\)"
    names = r"\b([ABCS]|T\d|[ijhkr]\d?)(_\w+)?\b|\w+Idx\.\w|-?\d+"
    line = re.sub(r" with \w+ = [^:]*|, when .*|; the loops .*", "", message.partition("\n")[0])
    return re.sub(f"{quoted}|{names}", "_", line)[:150]


def report(records):
    """Count each distinct program once, by its latest outcome."""
    latest = {record["digest"] or record["seed"]: record for record in records}.values()
    groups = collections.defaultdict(list)
    for record in sorted(latest, key=lambda x: (x["family"], x["engine"])):
        groups[record["family"], record["engine"]].append(record)
    scheduled = [record for record in latest if record["family"] in SCHEDULED]
    groups["scheduled", "on OpenCL"] = [x for x in scheduled if x["engine"].startswith("opencl")]
    groups["scheduled", "all"] = scheduled
    print(f"{'':30}{'ran':>8}{'refused':>15}{'too long':>10}{'failed':>8}{'CPU s each':>12}")
    for (family, engine), group in groups.items():
        if not group:
            continue
        counts = collections.Counter(record["outcome"] for record in group)
        print(
            f"{family:14}{engine:16}{counts['ran']:8,}{counts['refused']:9,}"
            f"{counts['refused'] / len(group):6.0%}{counts['too long']:10,}{counts['failed']:8,}"
            f"{sum(record['cpu'] for record in group) / len(group):12.3f}"
        )
    for outcome in ("refused", "failed"):
        kinds = collections.defaultdict(list)
        for record in latest:
            if record["outcome"] == outcome:
                kinds[record["family"], _kind(record["message"])].append(record["seed"])
        print(f"\n{outcome.capitalize()}, by kind, with the first and last seed:")
        for (family, kind), seeds in sorted(kinds.items(), key=lambda item: -len(item[1]))[:40]:
            print(f"{len(seeds):7,} {family}: {kind} [{seeds[0]}, {seeds[-1]}]")


def _records(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text("utf-8").splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="0 only prints the totals")
    parser.add_argument("--first", type=int, help="by default, one past the highest seed so far")
    parser.add_argument("--only", default="", help='a pattern for "family engine"')
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "log.jsonl").touch()
    before = _records(folder)
    first = options.first
    if first is None:
        first = max((record["seed"] + 1 for record in before), default=0)
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(POCL, POCL_CACHE_DIR=cache, OPENBLAS_NUM_THREADS="1")
        run(range(first, first + options.count), options.only, folder)
    records = _records(folder)
    if records:
        report(records)
    return any(record["outcome"] == "failed" for record in records[len(before) :])


if __name__ == "__main__":
    sys.exit(main())
