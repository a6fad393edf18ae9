"""The `narith` command. Slow imports wait until the arguments have been checked."""

import argparse
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from narith.errors import NarithError, require_choice, require_positive
from narith.files import Project, read_manifest
from narith.lab import parameters
from narith.settings import Settings


def _overrides(
    project: Project, names: list[str], args: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    """Each notebook's share of the parameters, typed and in range."""
    saved = {name: parameters.declared(project.notebooks / f"{name}.py") for name in names}
    declared = {
        name: parameters.rules(saved[name], read_manifest(project.figures / name)) for name in names
    }
    own = parameters.STANDARD
    given = dict(args.parameter)
    for key in given:
        if key in own:
            raise NarithError(f"Use --{key} in place of -p {key}.")
        require_choice(
            "parameter", key, sorted({k for d in declared.values() for k in d} - own) or ["(none)"]
        )
    given["retrain"] = str(args.retrain)
    if args.budget:
        given["budget"] = args.budget
    for name, cell in saved.items():
        if args.publish and "budget" in cell and cell["budget"].value == "quick":
            raise NarithError(f'To publish {name}, set budget = "full" in its parameters cell.')
    return {
        name: {key: known[key].parse(text) for key, text in given.items() if key in known}
        for name, known in declared.items()
    }


def _jobs(args: argparse.Namespace) -> int:
    jobs = Settings.from_environment().cores if args.jobs is None else args.jobs
    require_positive(jobs=jobs)
    return jobs


def _summary(names: list[str], problems: list[str], done: str) -> None:
    if problems:
        raise NarithError("\n\n".join([f"{len(problems)} to put right:", *problems]))
    print(f"{len(names)} notebook{'s' * (len(names) != 1)} {done}.")


def reproduce(args: argparse.Namespace) -> None:
    project = Project.current()
    names = project.choose(args.notebooks)
    jobs = _jobs(args)
    require_positive(**{"--seed + 1": args.seed + 1})
    overrides = _overrides(project, names, args)
    altered = bool(args.parameter) or args.budget == "quick"
    if args.publish and (altered or args.seed):
        raise NarithError("--publish takes a notebook as it is written: edit its parameters cell.")
    out = (args.out or project.root / "out").resolve()
    if any(out.is_relative_to(folder.resolve()) for folder in (project.figures, project.notebooks)):
        raise NarithError(
            "--out must lie outside figures/ and notebooks/. To replace them: --publish"
        )
    if out.exists() and not out.is_dir():
        raise NarithError(f"--out must be a folder, and {out} is a file.")

    from narith.cli import build

    chosen = dict(jobs=jobs, seed=args.seed, scheduler=args.scheduler, device=args.device)
    settings = replace(Settings.from_environment(), **chosen)
    settings.require_device()
    if altered or args.retrain or args.publish or args.out or args.seed:
        runs = project.root / "out/runs"
        work = build.Experiment(project, out, runs, settings, overrides)
        compare = (args.retrain or bool(args.seed)) and not altered
        problems = build.experiment(work, names, args.retrain, compare, args.publish)
    else:
        problems = build.reproduce(project, names, jobs)
    _summary(names, problems, "reproduced")


def verify(args: argparse.Namespace) -> None:
    project = Project.current()
    names = project.choose(args.notebooks)
    jobs = _jobs(args)

    from narith.cli.verify import verify

    _summary(names, verify(project, names, jobs), "verified")


def init(args: argparse.Namespace) -> None:
    source, target = Project.installed(), Project(args.dir)
    if target.root.exists() and (target.root.is_file() or any(target.root.iterdir())):
        raise NarithError(f"{target.root} is not an empty folder, so nothing was written.")
    litter = shutil.ignore_patterns(".*", "__pycache__")
    for old, new in (source.notebooks, target.notebooks), (source.figures, target.figures):
        shutil.copytree(old, new, ignore=litter, copy_function=shutil.copyfile)
    (target.root / ".gitignore").write_text("/out/\n.ipynb_checkpoints/\n")
    print(f"A working copy is in {target.root}. There, run: narith reproduce, or jupyter lab")


def discover(args: argparse.Namespace) -> None:
    from narith.discovery import read_table

    table = read_table(args.file, args.target, args.inputs, args.sigma)
    if args.plot:
        require_choice("kind of picture", args.plot.suffix.lower(), [".png", ".pdf", ".svg"])
        if not args.plot.parent.is_dir():
            raise NarithError(f"There is no folder {args.plot.parent} for the picture.")

    from narith.discovery import summary

    model = summary.fit_table(table, args.seed)
    print(json.dumps(summary.as_json(table, model)) if args.json else summary.report(table, model))
    if args.plot:
        from narith.discovery import draw

        draw(table, model).savefig(args.plot, dpi=150)


def bench(args: argparse.Namespace) -> None:
    from narith.cli import timing

    if args.scaling:
        rows = timing.scaling()
        print(
            rows.to_json(orient="records", indent=1) if args.json else rows.to_string(index=False)
        )
        return
    rates = timing.rates()
    print(json.dumps(rates, indent=1) if args.json else timing.table(rates))


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="narith", description="Rebuild and check the notebooks.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Any, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(action.__name__, help=purpose, description=purpose)
        sub.set_defaults(action=action)
        return sub

    build = command(reproduce, "regenerate notebooks, figures and tables from stored runs")
    check = command(verify, "check that notebooks, figures, tables and runs are current")
    for sub in (build, check):
        sub.add_argument(
            "notebooks", nargs="*", metavar="NOTEBOOK", help="21_copy or copy; default: all"
        )
        sub.add_argument(
            "--jobs",
            type=int,
            metavar="N",
            help="cores to use; default: all that this process may use, memory permitting",
        )
    add = build.add_argument
    add("--retrain", action="store_true", help="train from nothing, and compare the verdicts")
    add(
        "--budget",
        choices=["full", "quick"],
        help="quick: train briefly, judge nothing",
    )
    add(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="change one of a notebook's parameters",
    )
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="add N to every seed, and compare the verdicts",
    )
    add("--out", type=Path, metavar="DIR", help="where a build that may train writes; default: out")
    add("--publish", action="store_true", help="train what is missing, and replace committed files")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where to train")
    add(
        "--scheduler",
        default="",
        metavar="ADDRESS",
        help="train on this Dask cluster, --jobs at a time",
    )
    command(init, "make a working copy of the notebooks, runs and figures").add_argument(
        "dir", type=Path, metavar="DIR"
    )
    add = command(discover, "find a formula for one column of a table").add_argument
    add("file", type=Path, metavar="FILE", help="text with commas, semicolons, tabs or spaces")
    add("--target", required=True, metavar="COLUMN", help="the column to explain")
    add(
        "--inputs", nargs="+", default=[], metavar="COLUMN", help="default: all others with numbers"
    )
    add("--sigma", default="", metavar="COLUMN", help="the target's standard errors")
    add("--seed", type=int, default=0, metavar="N", help="search from other random starts")
    add("--plot", type=Path, metavar="FILE", help="draw the data, formula and rivals")
    add("--json", action="store_true", help="print JSON")
    add = command(bench, "time training on one core").add_argument
    add(
        "--scaling",
        action="store_true",
        help="every model family, at its usual size and at ten times",
    )
    add("--json", action="store_true", help="print JSON")
    return top


def main(argv: list[str] | None = None) -> int:
    args = parser().parse_args(argv)
    try:
        args.action(args)
    except (NarithError, OSError) as error:
        print(f"narith: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "\nnarith: interrupted. The same command carries on from the last checkpoint.",
            file=sys.stderr,
        )
        return 130
    return 0
