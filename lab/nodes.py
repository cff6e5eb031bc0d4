"""Starts Python on every rank of a lab cluster."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

ROOT = Path(__file__).resolve().parent.parent

_TORCHRUN = """exec "$0" -m torch.distributed.run --nnodes "$NODES" --node-rank "$NODE_RANK" \
  --master-addr "$MASTER_ADDR" --nproc-per-node "${RANKS%% *}" "$@" """
# Sets the variables as any launcher does. It starts sooner, and nodes may differ in size.
_PLAIN = """counts=($RANKS) first=0 world=0 status=0
for node in "${!counts[@]}"; do
  ((node < NODE_RANK)) && ((first += counts[node])); ((world += counts[node]))
done
for ((i = 0; i < counts[NODE_RANK]; i++)); do
  RANK=$((first + i)) LOCAL_RANK=$i LOCAL_WORLD_SIZE=${counts[NODE_RANK]} \
    WORLD_SIZE=$world "$0" "$@" &
  ranks+=($!)
done
for rank in "${ranks[@]}"; do wait "$rank" || status=$?; done
exit $status"""
Launcher = Literal["torchrun", "plain", "none"]
_LAUNCHERS = {"torchrun": _TORCHRUN, "plain": _PLAIN, "none": 'exec "$0" "$@"'}


class LabError(Exception):
    """A job failed. The message holds the end of its output."""


@dataclass(frozen=True)
class Cluster:
    rates: Sequence[str]  # one for each node, as tc spells them, or "unlimited"
    ranks: Sequence[int]  # on each node
    launcher: Launcher = "torchrun"
    python: str = sys.executable

    @classmethod
    def of(cls, nodes: int, ranks: int, rate: str = "unlimited", **options: Any) -> "Cluster":
        return cls([rate] * nodes, [ranks] * nodes, **options)

    def launch(
        self, *arguments: object, variables: Mapping[str, str] | None = None, timeout: float = 900
    ) -> subprocess.CompletedProcess[str]:
        """Run `python ARGUMENTS` on every rank, and return however it ends."""
        search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        settings = {
            "RANKS": " ".join(map(str, self.ranks)),
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": search,
        }
        launcher = _LAUNCHERS[self.launcher]
        command = [ROOT / "lab/cluster", ",".join(self.rates), "bash", "-c", launcher, self.python]
        return subprocess.run(
            [str(word) for word in (*command, *arguments)],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "", **settings, **(variables or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def run(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """The same, but raise LabError unless it succeeds."""
        done = self.launch(*arguments, **options)
        if done.returncode != 0:
            raise LabError(f"{arguments} ended with {done.returncode}:\n{done.stderr[-6000:]}")
        return done

    def train(self, flags: str = "", run: Sequence[object] = (), **options: Any) -> dict[str, Any]:
        """Return the results of `lab.train FLAGS`, below `shardwise run RUN` if that is given."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "results.json")
            wrapper = ["-m", "shardwise", "run", *run] if run else []
            done = self.run(
                *wrapper, "-m", "lab.train", "--results", path, *flags.split(), **options
            )
            return {**json.loads(path.read_text()), "stderr": done.stderr}
