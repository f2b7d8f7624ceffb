"""Has a release store a file of each kind, and records what it says that they mean, for tests/system/release_test.cpp.

python3 tests/oracles/release_files.py CHECKOUT tests/stored/release-VERSION
CHECKOUT holds the release, built in its build/ with the preset `release`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
checkout, folder = (Path(name).resolve() for name in sys.argv[1:])
ringside = checkout / "build/bin/ringside"
two_ranks = ["mpirun", "--oversubscribe", "-np", "2"]

TREE = "SwitchName=a Nodes=n[1,3,5]\nSwitchName=b Nodes=n[2,4]\nSwitchName=top Switches=a,b\n"
BLOCKS = "BlockName=x Nodes=n[1,3]\nBlockName=y Nodes=n[2,4]\nBlockSizes=2,4\n"
QUESTIONS = [
    "topo --json --machine machine.json",
    "plan --json --machine machine.json --ranks 2",
    "fabric show --json fabric-tree.json",
    "fabric show --json fabric-blocks.json",
    "fabric place --json fabric-tree.json --count 2 --busy n1",
    "plan --json --fabric fabric-tree.json --hosts n[1-5]",
    "predict --json --system dgx-a100 --gpus 64 --report report.json",
    "predict --json --system dgx-a100 --gpus 64 --report scaling.json",
    "scale --json --from scaling.json --compare scaling.json",
]


def output(*command):
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def store(name, *command):
    (folder / name).write_text(output(*command))


os.environ["RINGSIDE_DEVICE"] = "cpu"
shutil.rmtree(folder, ignore_errors=True)
(folder / "examples").mkdir(parents=True)
for example in checkout.glob("examples/*.cpp"):
    shutil.copy(example, folder / "examples")

training = ["--data", "synthetic", "--steps", "4", "--evaluate", "no"]
store("report.json", ringside, "train", "--json", *training)
output(ringside, "scale", "--ranks", "1,2", "--repeats", "1", "--ablate", "--tune", "--save", "scaling.json", *training)
store("machine.json", ringside, "topo", "--json", "--machine", TESTS / "stored/machine-1.json")

with tempfile.TemporaryDirectory() as scratch:
    source = Path(scratch) / "topology.conf"
    for name, text in [("fabric-tree.json", TREE), ("fabric-blocks.json", BLOCKS)]:
        source.write_text(text)
        store(name, ringside, "fabric", "show", "--json", source)

    program, lib = Path(scratch) / "small_mlp", checkout / "build/lib"
    flags = ["-std=c++20", f"-I{checkout}/include", f"-Wl,-rpath,{lib}", "-o", program]
    output("c++", *flags, TESTS / "system/small_mlp.cpp", *lib.glob("*.so"))
    saved = json.loads(output(*two_ranks, program, "checkpoint", "10"))
    unbroken = json.loads(output(*two_ranks, program, Path(scratch) / "unbroken", "20"))

answers = {
    "weights_digest_at_step_10": saved["weights_digest"],
    "loss_at_step_20": unbroken["loss"],
    "commands": {question: json.loads(output(ringside, *question.split())) for question in QUESTIONS},
}
(folder / "answers.json").write_text(json.dumps(answers) + "\n")
