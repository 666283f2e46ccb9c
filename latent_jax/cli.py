"""The `latent-jax` command: flags in, one call out. Only this module prints."""

import argparse
import contextlib
import io
import logging
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from latent_jax import commands, interrupts, pipeline
from latent_jax.config import named_settings
from latent_jax.errors import AwaitingAnswers, InputError, users_code
from latent_jax.pipeline import catalogue

EXIT_BAD_INPUT = 2
EXIT_AWAITING_ANSWERS = 3

_USAGE = "latent-jax COMMAND [--config=FILE[:ARG]] [--config.KEY=VALUE ...] --workdir=DIR"
_EPILOG = """commands that compute, after the stages that they need and the folder lacks:
{stages}

other commands:
{tools}

A folder remembers its settings, so a command on it changes only those that it names:
  latent-jax geometry --config.model.name=openai-community/gpt2 \\
      --config.data.path=problems.jsonl --workdir=runs/gpt2
  latent-jax sal --workdir=runs/gpt2

exit codes: 2 for bad input, 3 while batch files await their answers"""


class _Tool(NamedTuple):
    """A command that is not a stage: its operand, its help, and the call that flags make."""

    operand: str
    help: str
    call: Callable[[argparse.Namespace, dict[str, Any]], object]


_TOOLS = {
    "status": _Tool(
        "RUN_DIR",
        "Show what ran, when, with what, and at what cost and size.",
        lambda flags, _: commands.status(flags.paths[0]),
    ),
    "clean": _Tool(
        "RUN_DIR",
        "Free the disk of what can be computed again.",
        lambda flags, _: commands.clean(
            flags.paths[0], dry_run=flags.dry_run, everything=flags.all
        ),
    ),
    "compare": _Tool(
        "RUN_DIR...",
        "Write one report over several runs, with a ranking.",
        lambda flags, named: commands.compare(flags.paths, flags.workdir, named),
    ),
    "law": _Tool(
        "TABLE",
        "Fit the scaling law on a table, and set the score against baselines.",
        lambda flags, named: commands.refit(flags.paths[0], flags.workdir, named),
    ),
    "validate": _Tool(
        "[GROUND]",
        "Test the verdict on tiny models of known logic: demo, development or held-out.",
        lambda flags, named: commands.validate(flags.workdir, *flags.paths, config=named),
    ),
    "sheet": _Tool(
        "FILE.csv",
        "Export a blind sample of a run's judged rules, for a person to label.",
        lambda flags, _: commands.export_sheet(flags.workdir, flags.paths[0], flags.rules),
    ),
    "agreement": _Tool(
        "FILE.csv",
        "Compare the labels of that sheet with the judge's.",
        lambda flags, _: commands.score_sheet(flags.workdir, flags.paths[0]),
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see latent-jax --help)")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every locale has Greek letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        flags, named = parse(sys.argv[1:] if argv is None else argv)
        with _printing():
            if flags.command in _TOOLS:
                _TOOLS[flags.command].call(flags, named)
            elif flags.dry_run:
                pipeline.dry_run(flags.command, named, flags.workdir)
            else:
                pipeline.run(flags.command, named, flags.workdir, switch_inputs=flags.switch_inputs)
    except AwaitingAnswers as pause:
        print(f"\n{pause}")
        return EXIT_AWAITING_ANSWERS
    except (InputError, OSError) as error:
        print("latent-jax:", *str(error).splitlines(), file=sys.stderr)
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        print(interrupts.MESSAGE, file=sys.stderr)
        return interrupts.EXIT_CODE
    return 0


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The flags, and the settings that they name."""
    plugins = _Parser(add_help=False, allow_abbrev=False)
    plugins.add_argument(
        "--plugin", action="append", metavar="FILE", help="a Python file of analyses or stages"
    )
    for file in plugins.parse_known_args(argv)[0].plugin or ():
        with users_code(file):
            runpy.run_path(file)
    parser = _Parser(
        prog="latent-jax",
        usage=_USAGE,
        description="Audit a language model from its residual stream.",
        epilog=_epilog(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        parents=[plugins],
    )
    add = parser.add_argument
    add("command", choices=[*catalogue.commands(), *_TOOLS], metavar="COMMAND", help="see below")
    add("paths", nargs="*", default=[], help=argparse.SUPPRESS)
    add("--workdir", metavar="DIR", help="the run folder")
    add("--config", metavar="FILE[:ARG]", help="a file with get_config(), or a packaged one's name")
    add("--switch-inputs", action="store_true", help="allow another model or corpus in the folder")
    add("--dry-run", action="store_true", help="print what would be needed or removed, and stop")
    add("--all", action="store_true", help="clean away the results of other settings too")
    add("--rules", type=int, default=100, metavar="N", help="the size of a sheet (default: 100)")
    settings = dict.fromkeys(arg.partition("=")[0] for arg in argv if arg.startswith("--config."))
    for flag in settings:
        add(flag, dest=flag, help=argparse.SUPPRESS)
    flags, unknown = parser.parse_known_intermixed_args(argv)
    if unknown:  # Its value may be a key.
        parser.error(f"unrecognized arguments: {unknown[0].partition('=')[0]}")
    if flags.command in ("status", "clean") and (settings or flags.config):
        parser.error(f"{flags.command} takes no settings")
    if flags.all and flags.command != "clean":
        parser.error("only clean takes --all")
    _check_operands(parser, flags)
    overrides = {flag.removeprefix("--config."): vars(flags)[flag] for flag in settings}
    return flags, named_settings(flags.config, overrides)


def _check_operands(parser: _Parser, flags: argparse.Namespace) -> None:
    tool = _TOOLS.get(flags.command)
    if tool and tool.operand == "RUN_DIR":
        flags.paths += [flags.workdir] if flags.workdir else []
    elif not (flags.workdir or flags.dry_run):
        parser.error("--workdir is required")
    if tool is None:
        if flags.paths:
            parser.error(f"{flags.command} takes only flags: name its folder with --workdir")
        return
    if flags.dry_run and flags.command != "clean":
        parser.error(f"{flags.command} has no dry run")
    too_few = not flags.paths and not tool.operand.startswith("[")
    if too_few or (len(flags.paths) > 1 and not tool.operand.endswith("...")):
        parser.error(f"{flags.command} takes {tool.operand}")


def _epilog() -> str:
    stages = {"audit": "Do all of the following."}
    stages |= {name: own.help for name, own in catalogue.STAGES.items() if own.command}
    tools = {f"{name} {tool.operand}": tool.help for name, tool in _TOOLS.items()}
    return _EPILOG.format(
        stages="\n".join(f"  {name:20}{text}" for name, text in stages.items()),
        tools="\n".join(f"  {name:20}{text}" for name, text in tools.items()),
    )


@contextlib.contextmanager
def _printing() -> Iterator[None]:
    """Prints what the library logs: findings to standard output, and warnings to standard error."""
    findings = logging.StreamHandler(sys.stdout)
    findings.addFilter(lambda record: record.levelno < logging.WARNING)
    warnings = logging.StreamHandler(sys.stderr)
    warnings.setLevel(logging.WARNING)
    log = logging.getLogger("latent_jax")
    before = log.handlers, log.level, log.propagate
    log.handlers = [findings, warnings]
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.raiseExceptions = False  # A pipe that is closed, as by `head`, is no fault.
    try:
        yield
    finally:
        log.handlers, level, log.propagate = before
        log.setLevel(level)
