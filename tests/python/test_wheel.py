"""The package as users install it. It is built once, from a git URL of the files that are in the checkout now."""

import json
import pathlib
import re
import shutil
import sys
import zipfile

import pyarrow.parquet
import pytest
import torch
from launching import SCRIPTS, launch, launcher, on_rigs, rig
from running import SOURCE, run

pytestmark = on_rigs
PYTORCH = pathlib.Path(torch.__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=SOURCE).stdout.split(
        "\0"
    ):
        if (SOURCE / name).is_file():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, folder / "source" / name)
    commit = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.org commit -qm test"
    run("sh", "-c", commit, cwd=folder / "source")
    python = f"PYTHON={sys.executable}"
    run("env", "-u", "PYTHONPATH", python, SOURCE / "scripts/python-wheel", folder, f"git+file://{folder}/source")
    return next(folder.glob("ringside_train-*manylinux*.whl"))


def test_it_has_its_stubs_and_links_neither_pytorch_nor_a_copy_of_mpi(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    assert (tmp_path / "ringside/py.typed").exists() and (tmp_path / "ringside/lib/native.pyi").exists()
    libraries = [*tmp_path.glob("ringside/lib/*.so"), *tmp_path.glob("*.libs/*")]
    assert len(libraries) > 10 and not re.search(r"libtorch|libc10", run("readelf", "--dynamic", *libraries).stdout)
    assert not [one for one in libraries if re.match(r"lib(mpi|open-pal|cud|cublas|nccl|arrow|parquet)", one.name)]


def test_its_ranks_meet_through_the_hosts_mpi(wheel, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", tmp_path, wheel)
    done = launch("env", f"PYTHONPATH={tmp_path}", *launcher("mpirun"), SCRIPTS / "failing.py", "none")
    assert done.stdout.split() == ["20", "20"]


def test_it_installs_and_trains_in_a_debian_that_has_only_python_and_pytorch(wheel, tmp_path):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("Debian 12's Python cannot use this one's PyTorch")

    def inside(line):
        return launch(rig("debian-root"), tmp_path, PYTORCH, "sh", "-ec", f"PATH=/env/bin:$PATH; {line}", timeout=900)

    inside("python3 -m venv /env; echo /shared >/env/lib/python3.11/site-packages/torch.pth")
    for file in (wheel, SCRIPTS / "contract.py", SCRIPTS / "ddp.py"):
        shutil.copy(file, tmp_path)
    assert not re.search("libmpi|hwloc|blas|jpeg|fmt", inside("/sbin/ldconfig -p").stdout)
    inside("pip install --no-index *.whl")
    torchrun = "python -m torch.distributed.run --nproc-per-node 2"
    assert inside(f"{torchrun} contract.py /tmp").stdout.count("passed") > 5
    assert "Trained    12 steps, 192 samples" in inside(f"{torchrun} -m ringside ddp.py").stderr
    report = json.loads(inside("ringside train --data synthetic --steps 20 --json").stdout)
    assert report["steps"] == 20 and "OpenBLAS" in report["ranks"][0]["device_name"]

    pyarrow.parquet.write_table(pyarrow.table({"x": [[1.0], [2.0]], "y": [0, 1]}), tmp_path / "set.parquet")
    assert "install pyarrow" in inside("! ringside data check set.parquet").stderr
    shutil.copytree(pyarrow.__path__[0], tmp_path / "more/pyarrow")
    reading = "import ringside; print(ringside.Loader('set.parquet', shuffle=False).next()[0].tolist())"
    assert inside(f'PYTHONPATH=more python -c "{reading}"').stdout == "[[1.0], [2.0]]\n"
    moved = "mv more/pyarrow /env/lib/python3.11/site-packages"
    assert "all sound" in inside(f"{moved}; ringside data check set.parquet").stdout
