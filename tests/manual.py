"""Takes the manual's code and commands as they stand."""

import os
import re

from running import SOURCE, run


def blocks(page, language):
    found = re.findall(f"```{language}\n(.*?)```", (SOURCE / page).read_text(), re.DOTALL)
    assert found
    return found


def commands(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def for_any_host(script):
    return script.replace("mpirun", "mpirun --oversubscribe").replace("torchrun", "python -m torch.distributed.run")


def shell(script, folder):
    """PyTorch's store listens on every interface, so root gives it only a loopback."""
    if "torchrun" in script and os.geteuid() == 0:
        return run("unshare", "--net", "bash", "-ec", "ip link set lo up\n" + for_any_host(script), cwd=folder)
    return run("bash", "-ec", for_any_host(script), cwd=folder)
