"""Prints each table as Markdown, with ratios from this run."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import models, tools
from benchmarks.timing import Cost, in_turn, once
from fixtures import containers
from qlint.emit import FORMATS
from qlint.targets import all_targets

Rows = Iterator[Sequence[object]]
CHANNEL = "--granularity", "channel"


def peers(qlint: Path, options: argparse.Namespace) -> Rows:
    edge_lint, vela, litert = tools.edge_lint(), tools.vela(), tools.litert()
    small, branching = options.small or models.small(), options.branching or models.branching()
    heavy, long = models.heavy(), models.chain(20_000)
    yield "Work", "qlint", "Peer", "Its cost", "Ratio", "Goal"
    for work, model, flags, name, peer, goal in (
        (small.name, small, (), "edge-lint", edge_lint, "2x"),
        ("the same, `--granularity channel`", small, CHANNEL, "edge-lint", edge_lint, "2x"),
        ("72 MB, 270 layers", heavy, (), "edge-lint", edge_lint, "2x"),
        ("the same, per-tensor", models.heavy(False), (), "edge-lint", edge_lint, "2x"),
        ("20,000 convolutions", long, (), "edge-lint", edge_lint, "5x"),
        ("the same, of many shapes", models.varied(20_000), (), "edge-lint", edge_lint, ""),
        (f"{branching.name}, ethos-u55", branching, ("--target", "ethos-u55"), "Vela", vela, "5x"),
        (f"{small.name}, ethos-u55", small, ("--target", "ethos-u55"), "Vela", vela, "2x"),
        (small.name, small, (), "LiteRT load", litert, ""),
        ("72 MB, 270 layers", heavy, (), "LiteRT load", litert, ""),
        ("20,000 convolutions", long, (), "LiteRT load", litert, ""),
    ):
        ours, theirs = in_turn([[qlint, model, *flags], [*peer, model]], options.runs)
        yield work, ours, name, theirs, f"{theirs.seconds / ours.seconds:.1f}x", goal

    folder = options.folder or models.folder(200)
    files = sorted(folder.rglob("*.tflite"))
    (ours,) = in_turn([[qlint, folder]], options.runs)
    seconds = sum(once([*edge_lint, file], check=False).seconds for file in files)
    work = f"a folder of {len(files)} models"
    yield (
        work,
        ours,
        "edge-lint per file",
        f"{seconds:.1f} s",
        f"{seconds / ours.seconds:.0f}x",
        "60x",
    )


def memory(qlint: Path, options: argparse.Namespace) -> Rows:
    yield "3 GB behind the flatbuffer", "Cost", "Goal"
    for flags in ((), (*CHANNEL, "--layers", "--target", "ethos-u55")):
        (cost,) = in_turn([[qlint, models.huge(), *flags]], 1)
        yield " ".join(flags) or "default", cost, "under 200 MiB"


def scaling(qlint: Path, options: argparse.Namespace) -> Rows:
    yield "Ten times the", "From", "Before", "After", "Ratio"
    for what, count, build, flags in (
        ("operators", 10_000, models.chain, ()),
        ("findings", 2_000, lambda n: models.chain(n, False), (*CHANNEL, "--verbose")),
        ("findings", 10_000, lambda n: models.chain(n, False), (*CHANNEL, "--verbose")),
        ("subgraphs", 2_000, models.subgraphs, ()),
        ("files", 200, models.folder, ()),
    ):
        commands = [[qlint, build(n), *flags] for n in (count, count * 10)]
        before, after = in_turn(commands, min(options.runs, 7))
        yield what, f"{count:,}", before, after, f"{after.seconds / before.seconds:.1f}x"


_API = """
import json, sys, qlint
options = json.loads(sys.argv[2])
format = options.pop("format", "text")
options.setdefault("layers", format == "html")  # as the command does
qlint.render(qlint.lint(sys.argv[1], **options), format)
"""


def _both_ways(qlint: Path, model: Path, options: dict[str, object], runs: int) -> list[Cost]:
    """Through the command, and through the API."""
    flags = [
        f"--{key.replace('_', '-')}{'' if value is True else f'={value}'}"
        for key, value in options.items()
    ]
    api = qlint.with_name("python"), "-c", _API, model, json.dumps(options, default=str)
    return in_turn([[qlint, model, *flags], api], runs)


def paths(qlint: Path, options: argparse.Namespace) -> Rows:
    yield "Path", "Small model", "Its API", "20,000 layers, each with a finding", "Its API"
    inputs = options.small or models.small(), models.chain(20_000, False)
    older = models.small(seed=1), models.chain(20_000, False, seed=1)
    for model in inputs:
        once([qlint, model, *CHANNEL, "--write-baseline", f"{model.stem}.json"])
    for key, value in (
        *(("format", format) for format in FORMATS),
        *(("target", target) for target in sorted(all_targets())),
        ("layers", True),
        ("against", dict(zip(inputs, older, strict=True)).get),
        ("baseline", lambda model: f"{model.stem}.json"),
    ):
        costs = []
        for model in inputs:
            given = {"granularity": "channel", key: value(model) if callable(value) else value}
            costs += _both_ways(qlint, model, given, min(options.runs, 3))
        yield f"`--{key}{f' {value}' if isinstance(value, str) else ''}`", *costs


def running(qlint: Path, options: argparse.Namespace) -> Rows:
    yield "Model", "`--samples synthetic`", "Its API", "`--fix --io float32`", "Its API"
    qlint, repair = tools.qlint("run") / "qlint", {"io": "float32", "fix_output": "repaired.tflite"}
    for name, model in (
        ("small", options.small or models.small()),
        ("72 MB, 270 layers", models.heavy()),
        ("2,000 convolutions", models.chain(2000)),
        ("20,000 convolutions", models.chain(20_000)),
    ):
        measured = _both_ways(qlint, model, {"samples": "synthetic"}, 1)
        yield name, *measured, *_both_ways(qlint, model, repair, 1)


def bundles(qlint: Path, options: argparse.Namespace) -> Rows:
    yield "Container", "Cost"
    model = models.chain(1400).read_bytes()
    members = {f"model{n}": models.small().read_bytes() for n in range(20)}
    for label, name, content in (
        ("a 10 MB C array", "array.cc", lambda: containers.c_array(model).encode()),
        ("its model as a file", "array.tflite", lambda: model),
        ("20 models in a `.task`", "bundle.task", lambda: containers.zip_bundle(members)),
        ("20 models in a `.litertlm`", "bundle.litertlm", lambda: containers.litertlm(members)),
    ):
        file = models.kept(name, lambda path, content=content: path.write_bytes(content()))
        yield label, *in_turn([[qlint, file]], options.runs)


def accuracy(qlint: Path, options: argparse.Namespace) -> Rows:
    """Both sides compare a model with its float model on the same samples."""
    qlint = tools.qlint("run") / "qlint"
    yield "Model", "qlint, with blame", "`compare_model`", "Ratio", "Its own twin", "The API"
    api = "import sys, qlint; qlint.lint(sys.argv[1], samples=sys.argv[2], reference=sys.argv[3])"
    for model, samples, reference in map(models.trained, options.trained or [None]):
        ours, theirs, twin, called = in_turn(
            [
                [qlint, model, "--samples", samples, "--reference", reference],
                [*tools.compare_model(), model, samples, reference],
                [qlint, model, "--samples", samples],
                [qlint.with_name("python"), "-c", api, model, samples, reference],
            ],
            min(options.runs, 3),
        )
        ratio = f"{theirs.seconds / ours.seconds:.1f}x"
        yield f"{model.parent.name}/{model.stem}", ours, theirs, ratio, twin, called


def samples(qlint: Path, options: argparse.Namespace) -> Rows:
    model, file, reference = models.trained((options.trained or [None])[0])
    yield "Its samples, repeated", "Cost"
    for times in (1, 10):
        given = "--samples", models.repeated(file, times), "--reference", reference
        yield times, *in_turn([[tools.qlint("run") / "qlint", model, *given]], 1)


def fixing(qlint: Path, options: argparse.Namespace) -> Rows:
    """`--fix` with its proof, beside calibrating and quantizing the float model to 16x8 again."""
    yield "Model", "`--fix`", "Quantizing again", "Ratio"
    qlint = tools.qlint("run") / "qlint"
    model, samples, reference = models.trained(options.broken)
    repair = "--fix-output", "repaired.tflite", "--reference", reference, *CHANNEL
    ours, theirs = in_turn(
        [[qlint, model, *repair], [*tools.quantize_again(), samples, reference]],
        min(options.runs, 3),
    )
    yield f"{model.parent.name}/{model.stem}", ours, theirs, f"{theirs.seconds / ours.seconds:.1f}x"


TABLES = {
    table.__name__: table
    for table in (peers, memory, scaling, paths, bundles, running, accuracy, samples, fixing)
}


def main() -> None:
    def existing(text: str) -> Path:
        return Path(text).resolve(strict=True)

    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=TABLES, help="a table; repeatable")
    parser.add_argument("--runs", type=int, default=9, help="timed runs of each command")
    parser.add_argument("--small", type=existing, help="a real model for the small rows")
    parser.add_argument("--branching", type=existing, help="a real model for the Vela row")
    parser.add_argument("--folder", type=existing, help="real models for the folder row")
    parser.add_argument(
        "--trained",
        type=existing,
        action="append",
        help="a quantized model, with float.tflite and samples.npz beside it; repeatable",
    )
    parser.add_argument("--broken", type=existing, help="the same, with something to repair")
    options = parser.parse_args()
    qlint = tools.qlint() / "qlint"
    for name in options.only or TABLES:
        headings, *rows = TABLES[name](qlint, options)
        print(f"\n## {name}\n")
        for row in (headings, ["---"] * len(headings), *rows):
            print(f"| {' | '.join(map(str, row))} |", flush=True)


main()
