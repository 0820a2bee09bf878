"""Print hot-code.ld: the functions that the everyday commands call, as valgrind sees them.

RUNNER_BIN names the result of `cargo rustc --release --bin runner -- -C strip=none`.
"""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from harness import fake_model, isolate, measure
from peers import WORKLOADS, Task
from scale import TIMEOUT, Workspace

# In layers, so that the commands that need less touch less.
LAYERS = (
    ("W0", ("watch", "tick", "exec task-1 --scheduled")),
    ("W0", ("exec bench",) * 2),  # a later run has a previous one
    ("W1", ("exec bench",) * 4),  # and sooner or later a checkpoint
    ("W5", ("exec bench",)),
    ("W0", ("list", "history task-1", "check", "apply")),
)
# A name is cut here, so that one pattern stands for its neighbours and outlives small changes.
KEPT = 64
MANGLED = re.compile("_ZN|_R|aws_lc")
HEAD = """/* The code that a run touches, side by side, so that the kernel maps few pages for it.
   tests/bench/hot_code.py writes this. A stale line costs only speed. */
SECTIONS { .text.hot : {
*crt1.o(.text) *crtbeginS.o(.text) *(.text.startup .text.startup.*)"""


def called(workspace: Workspace, words: str) -> set[str]:
    trace = workspace.task.home / "calls"
    launch = workspace.command(words)
    if words == "apply":
        workspace.add_task("new")
    tracer = ["valgrind", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={trace}"]
    limit = ["timeout", "--preserve-status", "8"] if words == "watch" else []
    measure(replace(launch, argv=limit + tracer + launch.argv), workspace.task, TIMEOUT)
    return set(re.findall(r"^c?fn=\(\d+\) ([A-Za-z_][\w$.]*)", trace.read_text(), re.MULTILINE))


def exact(name: str) -> str:
    """Its own section. A hash holds while Cargo.toml, Cargo.lock and the compiler stay the same."""
    if hashed := re.search(r"17h[0-9a-f]{16}E", name):
        return f".text.*{hashed[0]}*"
    return f".text*.{name}"  # what the compiler takes for rare is in .text.unlikely.NAME


def loose(name: str) -> str:
    """Its section and those of its namesakes, in any build."""
    name = re.sub(r"17h[0-9a-f]{16}E.*", "", name)
    name = re.sub(r"^aws_lc_[\d_]+", "aws_lc_*", re.sub(r"Cs\w{10,11}_", "Cs*_", name))
    return f".text.{name[:KEPT].rstrip('*')}*"


def main() -> None:
    isolate()
    layers = []
    with fake_model() as model:
        for name, commands in LAYERS:
            with tempfile.TemporaryDirectory(prefix="bench-") as home:
                workspace = Workspace(Task(WORKLOADS[name], model.port, Path(home)), 2)
                layers.append({it for words in commands for it in called(workspace, words)})
    placed: set[str] = set()
    print(HEAD)
    for pattern in (exact, loose):
        for names in layers:
            layer = {pattern(it) for it in names if pattern is exact or MANGLED.match(it)}
            print("*(", *sorted(layer - placed), ")", sep="\n")
            placed |= layer
    print("} } INSERT BEFORE .text;")


if __name__ == "__main__":
    main()
