"""ringside.Trainer, under real launchers."""

import json
import re
import sys

import pytest
from launching import SCRIPTS, launch, launcher, on_rigs, result_of, rig
from running import largest_gap

CONTRACT, FAILING = SCRIPTS / "contract.py", SCRIPTS / "failing.py"
CHECKS = re.findall(r"^def (check_\w+)", CONTRACT.read_text(), re.MULTILINE)


@pytest.mark.parametrize(("name", "ranks"), [("alone", 1), ("torchrun", 2), ("mpirun", 3)])
def test_the_contract(tmp_path, name, ranks):
    assert launch(*launcher(name, ranks), CONTRACT, tmp_path).stdout.split()[1::2] == CHECKS


@on_rigs
def test_the_contract_over_tcp_between_hosts(tmp_path):
    torchrun = f"{sys.executable} -m torch.distributed.run --nnodes 2 --master-addr a1 --nproc-per-node"
    job = f'on b1 {torchrun} 1 --node-rank 1 "$@" & {torchrun} 2 --node-rank 0 "$@" && wait $!'
    racks = ["env", "RACK_HOSTS=1", rig("two-racks"), "sh", "-c", job, "sh"]
    assert launch(*racks, CONTRACT, tmp_path).stdout.split()[1::2] == CHECKS
    launch(*racks, "-m", "ringside", "--report", tmp_path / "report.json", FAILING, "none")
    assert json.loads((tmp_path / "report.json").read_text())["transport"] == "shared memory and TCP"


@pytest.fixture
def published(request):
    """The script's words, up to its side."""
    name, *optimizer = request.param.split()
    if name == "gpt2":
        given = request.getfixturevalue("distilgpt2"), "/usr/share/common-licenses/GPL-3"
    else:
        given = request.getfixturevalue("resnet18"), request.getfixturevalue("photos")
    return [SCRIPTS / "published.py", name, *given, *optimizer]


# At higher rates the ResNet magnifies AdamW's rounding until PyTorch's own two forms of it differ by over 1e-3.
@pytest.mark.parametrize("published", ["gpt2 adamw 1e-4", "resnet adamw 1e-5", "resnet sgd 1e-2"], indirect=True)
def test_a_published_model_matches_ddp(published):
    theirs, ours = (result_of(launch(*launcher("torchrun"), *published, side)) for side in ("ddp", "ringside"))
    assert len(ours) == 20 and ours["19"] < ours["0"]
    name = f"{published[1]} with {published[4]} against DDP"
    assert largest_gap(name, list(ours.values()), list(theirs.values())) < 1e-3


@pytest.mark.parametrize("published", ["gpt2 adamw 1e-4", "resnet adamw 1e-4"], indirect=True)
def test_a_published_model_resumes_after_a_kill_on_another_number_of_ranks(published, tmp_path):
    killed = launch(*launcher("torchrun"), *published, "ringside", tmp_path, 14, status=1)
    before = result_of(killed)
    after = result_of(launch(*launcher("mpirun", 1), *published, "ringside", tmp_path))
    assert list(after) == [str(step) for step in range(8, 20)]
    again = [str(step) for step in range(8, 15)]
    assert largest_gap(f"{published[1]} resumed", [after[s] for s in again], [before[s] for s in again]) < 1e-3


@pytest.mark.parametrize(
    ("name", "place"),
    [("torchrun", "forward"), ("mpirun", "forward"), ("mpirun", "backward"), ("mpirun", "between")],
)
def test_an_exception_on_one_rank_ends_all_with_its_traceback(name, place):
    said = launch(*launcher(name), FAILING, place, status=1, timeout=60).stderr
    assert re.search(r'Traceback.*failing.py", line \d+, in meet\n.*KeyError: .planted.', said, re.DOTALL)
    assert len(re.findall(r"ringside: error: rank 1 on \S+: step 5, .*KeyError: 'planted'", said)) == 1


@on_rigs
def test_the_other_ranks_end_with_no_help_from_the_launcher():
    srun = [rig("mini-slurm"), "env", "SLURM_PMIX_FENCE=tree", "srun", "--mpi=pmix", "--kill-on-bad-exit=0", "-N", 2]
    assert "KeyError: 'planted'" in launch(*srun, sys.executable, FAILING, "forward", status=None).stderr
    by_hand = 'for r in 0 1; do RANK=$r LOCAL_RANK=$r "$@" & p="$p $!"; done; for r in $p; do wait $r; echo $?; done'
    private = launcher("mpirun")[: launcher("mpirun").index("mpirun")]
    job = ["WORLD_SIZE=2", "LOCAL_WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", "MASTER_PORT=29500"]
    assert launch(*private, *job, "sh", "-c", by_hand, "sh", sys.executable, FAILING, "forward").stdout == "1\n1\n"


def test_a_failed_step_fails_the_job_even_if_the_script_swallows_it():
    assert "KeyError: 'planted'" in launch(*launcher("mpirun"), FAILING, "swallowed", status=1, timeout=60).stderr


def test_a_rank_that_exits_ends_the_others():
    assert "exited with status 7" in launch(*launcher("torchrun"), FAILING, "exit", status=1, timeout=60).stderr


def test_the_watchdog_shows_a_stuck_ranks_stack():
    said = launch(*launcher("torchrun"), FAILING, "sleep", status=1, timeout=60).stderr
    assert re.search(r"rank 1 on \S+ is stuck in step 5, forward.*\n(  .*\n)+  File .* in meet\n", said)


def test_a_save_by_one_rank_alone_is_named(tmp_path):
    said = launch(*launcher("torchrun"), FAILING, "save", cwd=tmp_path, status=1, timeout=60).stderr
    assert re.search(r"but rank 1 on \S+ in step \d, checkpointing: either some ranks left out a call", said)


def test_sigterm_saves_and_exits_with_status_0(tmp_path):
    stopped = launch(*launcher("torchrun"), FAILING, "sigterm", cwd=tmp_path)
    assert stopped.stderr.count("got SIGTERM: saved step 5") == 1 and not stopped.stdout
    assert launch(sys.executable, FAILING, "sigterm", cwd=tmp_path).stdout == "20\n"
