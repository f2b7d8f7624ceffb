"""Runs a training script unchanged, as one rank that is bound and watched. Under torchrun, mpirun or srun, rank 0 ends
with a report on standard error. If the job hangs, it says where, and every rank exits with status 1."""

import argparse
import builtins
import importlib.machinery
import os
import runpy
import sys
import types

from ringside import _watch
from ringside.lib import native


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m ringside",
        usage="%(prog)s [OPTIONS] (SCRIPT | -m MODULE) [ARGUMENTS]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument("--report", metavar="FILE", default="", help="also write the report as JSON")
    parser.add_argument("--trace", metavar="FILE", default="", help="write a timeline of all ranks, for Perfetto")
    parser.add_argument(
        "--hang-timeout",
        metavar="SECONDS",
        type=float,
        default=native.default_hang_timeout,
        help="end the job once no rank has made progress for so long (default: %(default)g)",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("--version", action="version", version=f"ringside {native.version}")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args(words)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("name a script to run")
    if not options.is_module and not os.path.isfile(options.command[0]):
        parser.error(f"there is no script {options.command[0]!r}")
    return options


def run_script(path: str) -> None:
    """As Python itself would. runpy would leave __file__ relative, and take the module away as the script ends."""
    whole_path = os.path.join(os.getcwd(), path)
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", whole_path)
    vars(module).update(__file__=whole_path, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(loader.source_to_code(loader.get_data(whole_path), whole_path), vars(module))


def main() -> None:
    options = parse(sys.argv[1:])
    name = options.command[0]
    try:
        watch = _watch.start(options.hang_timeout, options.report, options.trace, "" if options.is_module else name)
    except native.Error as error:
        print(f"ringside: error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, native.InputError) else 1)
    sys.argv[:] = options.command
    try:
        if options.is_module:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        else:
            run_script(name)
    except BaseException as error:
        watch.failed = not isinstance(error, SystemExit) or error.code not in (None, 0)
        raise


if __name__ == "__main__":
    main()
