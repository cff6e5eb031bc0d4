import json
import signal
import subprocess
import sys

import pytest

REPORT_SELF = (
    "import json, sys\nprint(json.dumps([__name__, sys.argv[1:], 'torch' in sys.modules, "
    "sys.stdin.read()]))\nsys.exit(7)"
)


@pytest.mark.parametrize("target", [["train.py"], ["-m", "train"]])
def test_arguments_streams_and_status_pass_through(shardwise_command, tmp_path, target):
    (tmp_path / "train.py").write_text(REPORT_SELF)
    arguments = ["--record", "x", "--", "-h", "two words"]
    done = shardwise_command(
        "--local_rank=3",
        "run",
        "--record=out",
        "--compress",
        "int8",
        "--verify",
        *target,
        *arguments,
        input="typed",
    )
    assert json.loads(done.stdout) == ["__main__", ["--local_rank=3", *arguments], False, "typed"]
    assert (done.returncode, done.stderr) == (7, "")


def test_a_signal_reaches_the_script(tmp_path):
    (tmp_path / "train.py").write_text(
        "import signal, sys, time\nsignal.signal(signal.SIGUSR1, lambda *_: "
        "sys.exit(9))\nprint('up')\ntime.sleep(60)"
    )
    for sent, status in ((signal.SIGUSR1, 9), (signal.SIGTERM, -signal.SIGTERM)):
        # It prints without a flush, so this also needs -u to pass through.
        command = [sys.executable, "-u", "-m", "shardwise", "run", "--record", "out", "train.py"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            process.send_signal(sent)
        assert process.returncode == status


def test_a_sites_own_start_up_file_still_runs(shardwise_command, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MARK = 'theirs'")
    (tmp_path / "train.py").write_text("import sitecustomize\nprint(sitecustomize.MARK)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    assert shardwise_command("run", "train.py").stdout == "theirs\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--record", "out"], "name the script"),
        (["python", "train.py"], "without 'python'"),
        (["--record-steps", "7-5", "x"], "'7-5'"),
        (["--record-ranks", "a", "x"], "'a'"),
        (["--compress", "lossless", "--cache-limit", "8", "x"], "'8'"),
        (["--verify", "-m", "x"], "need --compress"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(shardwise_command, arguments, complaint):
    done = shardwise_command("run", *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr
