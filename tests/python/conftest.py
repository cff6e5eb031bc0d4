import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def _package_from_this_tree(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT / "python"), str(ROOT)]))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def scripts():
    return Path(__file__).with_name("scripts")


@pytest.fixture
def shardwise_command(tmp_path):
    def run(*arguments, variables=None, **options):
        return subprocess.run(
            [sys.executable, "-m", "shardwise", *map(str, arguments)],
            env=os.environ | (variables or {}),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )

    return run
