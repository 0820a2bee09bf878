"""Indexing and searching a knowledge base of made-up documents."""

import argparse
import itertools
import random
import tempfile
from functools import partial
from pathlib import Path

from harness import RunError, isolate, output, write_files
from peers import WORKLOADS, Task
from scale import Workspace, typical

WORDS = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--words", type=int, default=500, help="in a document")
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    isolate()

    chance = random.Random(1)
    letters = ("abcdefghijklmnopqrstuvwxyz", "가나다라마바사아자차카타파하거너더러머버서어저처")
    words = [
        "".join(chance.choices(letters[n % 10 == 9], k=chance.randint(3, 8))) for n in range(WORDS)
    ]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, WORDS + 1)))

    def text() -> str:
        return " ".join(chance.choices(words, cum_weights=zipf, k=args.words))

    with tempfile.TemporaryDirectory(prefix="bench-") as home:
        task = Task(WORKLOADS["W0"], 1, Path(home))
        workspace, root = Workspace(task, 0), Path(home, "workspace")
        with (root / "runner.toml").open("a") as config:
            config.write('[knowledge.docs]\npaths = "docs"\n')
        write_files(root, {f"docs/{n % 100}/{n}.md": text() for n in range(args.documents)})

        def one_changed() -> float:
            write_files(root, {"docs/0/0.md": text()})
            return workspace.time("knowledge index")

        def search(query: str) -> float:
            elapsed = workspace.time(f"knowledge search {query}")
            if "score" not in output(task):
                raise RunError(output(task))
            return elapsed

        first = workspace.time("knowledge index")
        times = {"first indexing": first, "one changed file": typical(one_changed, args.runs)}
        for title, rank in (("a rare word", 5000), ("a Korean word", 509), ("a common word", 100)):
            times[title] = typical(partial(search, words[rank]), args.runs)
        times["the commonest word"] = typical(lambda: search(words[0]), args.runs)
        for title, elapsed in times.items():
            print(f"{title}: {elapsed:,.1f} ms, 1/{first / elapsed:.0f} of the first indexing")


if __name__ == "__main__":
    main()
