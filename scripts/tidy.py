"""Runs clang-tidy on each file, unless it has passed before with the same content, headers, flags and settings.

python tidy.py BUILD_FOLDER CACHE_FOLDER FILE...

Most of clang-tidy's time goes to libraries' headers, so files that the build compiles as one are checked as one.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Files = tuple[Path, ...]


def flags_of(command: str) -> list[str]:
    """The options that decide how a file parses."""
    words = shlex.split(command)
    flags = [word for word in words if word.startswith(("-D", "-I", "-std", "-W"))]
    return flags + [f"-isystem{after}" for word, after in zip(words, words[1:], strict=False) if word == "-isystem"]


def members_of(file: Path) -> Files:
    names = re.findall(r'#include "(.*)"', file.read_text()) if file.parent.name == "Unity" else [file]
    return tuple(Path(name).resolve() for name in names)


def place_of(files: Files, match: re.Match[str]) -> str:
    """The file and line that a line of the joined text came from."""
    line = int(match[1])
    for file in files:
        length = file.read_text().count("\n")
        if line <= length:
            return f"{file.relative_to(ROOT)}:{line}"
        line -= length
    return match[0]


def is_clean(files: Files, flags: list[str], cache: Path, settings: bytes) -> bool:
    # As text and not through #include, since some checks look only at the main file.
    text = "".join(file.read_text() for file in files).encode()
    expanded = subprocess.run(
        ["c++", "-E", "-C", "-dD", "-xc++", *flags, "-"], input=text, capture_output=True, check=True
    )
    content = (settings + " ".join(flags).encode() + expanded.stdout).replace(bytes(ROOT), b"")
    mark = cache / hashlib.sha256(content).hexdigest()
    if mark.exists():
        return True
    with tempfile.NamedTemporaryFile(suffix=".cpp") as joined:
        joined.write(text)
        joined.flush()
        main_file = joined.name if len(files) > 1 else str(files[0])
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", main_file, "--", "-xc++", *flags]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        mark.touch()
    else:
        print(
            re.sub(re.escape(joined.name) + r":(\d+)", partial(place_of, files), result.stdout or result.stderr),
            flush=True,
        )
    return result.returncode == 0


def main() -> int:
    build, cache = Path(sys.argv[1]), Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text())
    # clang-tidy cannot parse current CUDA headers as CUDA, so kernels are checked as the emulator compiles them.
    entries = [entry for entry in entries if " -x cu " not in entry["command"]]
    units = {members_of(Path(entry["file"])): flags_of(entry["command"]) for entry in entries}
    flags = {file: options for files, options in units.items() for file in files}
    wanted = {Path(name).resolve() for name in sys.argv[3:]}
    for file in sorted(wanted - flags.keys()):
        print(f"{file.relative_to(ROOT)} is not part of this build, and is not checked")
    chosen = sorted(filter(wanted.intersection, units), key=lambda files: -sum(file.stat().st_size for file in files))
    settings = (ROOT / ".clang-tidy").read_bytes() + subprocess.check_output(["clang-tidy", "--version"]).split(b"\n")[
        0
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda files: is_clean(files, units[files], cache, settings), chosen))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
