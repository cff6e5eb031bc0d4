"""The completion scripts, each in its own shell, on a terminal."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
SHELLS = {
    "bash": (["--norc"], "source <(shardwise completion bash)"),
    "zsh": (["-f"], "autoload compinit; compinit -u -D; source <(shardwise completion zsh)"),
    "fish": (["--no-config"], "shardwise completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_a_command_a_file_a_flag_and_a_value(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    options, load = SHELLS[shell]
    (tmp_path / "job.sh").write_text("export NCCL_IB_DISABLE=1\ntorchrun --nnodes 2 train.py\n")
    ours, theirs = pty.openpty()
    variables = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "xterm"}
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", shell, *options, "-i"],
        **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
        cwd=tmp_path,
        env=variables,
    ) as process:
        try:
            os.write(ours, f"{load}\nshardwise diag\tjob.\t--form\tmark\t> out\nexit\n".encode())
            for _ in range(600):
                if select.select([ours], [], [], 0.1)[0]:
                    os.read(ours, 65536)
                if process.poll() is not None:
                    break
        finally:
            process.kill()
    assert "## suspect: `ib-disabled`" in (tmp_path / "out").read_text()


def test_it_knows_every_flag_of_run(shardwise_command):
    offered = shardwise_command("__complete", "run", "--").stdout.split()
    listed = re.findall(r"^  (?:-h, )?(--[\w-]+)", shardwise_command("run", "--help").stdout, re.M)
    assert sorted(offered) == sorted(listed)
