"""Files that are made to exhaust a reader, each read under caps on memory and processor time."""

import gzip
import io
import json
import os
import resource
import subprocess
import sys
import tarfile
import zipfile

import pytest

GOOD = "#!/bin/bash\nexport NCCL_IB_DISABLE=1\nsrun torchrun --nnodes 2 --nproc-per-node 8 t.py\n"
LAUNCH = "\ntorchrun --nnodes 2 t.py\n"


def caps():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def gzip_bomb(unit, start=b""):
    """Return 20 GB in a few MB."""
    return gzip.compress(start) + gzip.compress(unit * ((16 << 20) // len(unit))) * 1200


def zip_of(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return packed.getvalue()


def nested(depth, fan):
    content = b"x\n" * 20000
    for _ in range(depth):
        content = zip_of((f"{i}.zip", content) for i in range(fan))
    return content


def empty_members():
    return gzip.compress(tarfile.TarInfo("a").tobuf() * 150_000)


def alias_bomb():
    rows = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 30)]
    return "\n".join(["distributed_type: FSDP", "a0: &a0 [x]", *rows, ""])


def event(**fields):
    return json.dumps(
        {"ph": "X", "cat": "kernel", "name": "ncclKernel", "ts": 1, "dur": 1} | fields
    )


def trace_of(events, world=1 << 20):
    header = json.dumps({"rank": 0, "world_size": world})
    return f'{{"distributedInfo":{header},"traceEvents":[{",".join(events)}]}}'


def huge_group(number, size=1_000_000):
    return {
        "Group size": size,
        "Process Group Name": str(number),
        "Process Group Ranks": f"[{number}, {number + 1}, ...]",
    }


BOMBS = {
    "lines.gz": (lambda: gzip_bomb(b"step 1 of a very long run\n"), "decompression bomb"),
    "one-line.gz": (lambda: gzip_bomb(b"a"), "decompression bomb"),
    "events.gz": (
        lambda: gzip_bomb(event().encode() + b",", b'{"traceEvents":['),
        "decompression bomb",
    ),
    "string.gz": (lambda: gzip_bomb(b"a", b'{"traceEvents":[{"name":"'), ""),
    "own.gz": (
        lambda: gzip_bomb(b"1,", b'{"format":"shardwise-probe","version":1,"a":['),
        "too large",
    ),
    "deep.zip": (lambda: nested(12, 1), "layers deep"),
    "wide.zip": (lambda: nested(6, 10), "the rest w"),
    "members.tar.gz": (empty_members, "more than 100000 files"),
    "aliases.yaml": (alias_bomb, ""),
    "deep.yaml": (lambda: "distributed_type: FSDP\na: " + "[" * 100_000, ""),
    "deep.toml": (lambda: "[training]\nsteps = " + "[" * 100_000, ""),
    "deep.json": (lambda: '{"zero_optimization":' + "[" * 100_000, ""),
    "deep-trace.json": (lambda: '{"traceEvents":[{"args":' + "[" * 5_000_000, ""),
    "deep.py": (lambda: "import torch\nFSDP(" + "f(" * 100_000, ""),
    "deep.sh": (lambda: "#!/bin/bash\nA=" + "${A:-$((" * 20_000 + LAUNCH, ""),
    "self.sh": (lambda: "#!/bin/bash\n" + "source self.sh\n" * 50 + LAUNCH, ""),
    "fork.sh": (lambda: "#!/bin/bash\nf() {\n" + "f\n" * 50 + "}\nf" + LAUNCH, ""),
    "doubling.sh": (lambda: "#!/bin/bash\nA=xx\n" + "A=$A$A\n" * 200 + LAUNCH, ""),
    "many-ranks.json": (
        lambda: trace_of(event(args={"rank": i}) for i in range(500_000)),
        "over 16384 ranks",
    ),
    "many-groups.json": (
        lambda: trace_of(event(ts=i, args=huge_group(i)) for i in range(3000)),
        "million members",
    ),
    "huge-world.json": (lambda: trace_of([event(args=huge_group(0, 2 << 30))], 2 << 30), ""),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_stops_no_other_file(name, tmp_path, shardwise_command):
    make, said = BOMBS[name]
    content = make()
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (tmp_path / "nccl.conf").write_text("NCCL_IB_DISABLE=1\n")
    result = shardwise_command(
        "diagnose", name, "nccl.conf", "--nodes=2", "--threads=2", "--format=json", preexec_fn=caps
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert "ib-disabled" in [finding["rule"] for finding in report["findings"]]
    assert any(said in (each["note"] or "") for each in report["inputs"])
    assert "memory" not in result.stderr
    assert sorted(os.listdir(tmp_path)) == sorted([name, "nccl.conf"])


def test_links_that_lead_in_circles_and_a_pipe_are_passed(tmp_path, shardwise_command):
    (tmp_path / "job.sh").write_text(GOOD)
    (tmp_path / "a").symlink_to("b")
    (tmp_path / "b").symlink_to("a")
    (tmp_path / "up").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    result = shardwise_command("diagnose", ".", preexec_fn=caps)
    assert "ib-disabled" in result.stdout
    assert "too many levels of symbolic links" in result.stderr


def test_a_page_for_standard_output_is_appended_where_that_is(tmp_path):
    (tmp_path / "out").write_text("earlier\n")
    with (tmp_path / "out").open("a") as out:
        command = ["plan", "--model=1B", "--gpu=h200", "--html=/dev/stdout"]
        subprocess.run([sys.executable, "-m", "shardwise", *command], stdout=out, check=True)
    assert (tmp_path / "out").read_text().startswith("earlier\n<!doctype html>")


def test_a_page_that_cannot_be_finished_leaves_the_old_one(tmp_path, shardwise_command):
    (tmp_path / "job.sh").write_text(GOOD)
    (tmp_path / "report.html").write_text("old")
    result = shardwise_command(
        *["diagnose", "job.sh", "--html", "report.html"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert result.returncode == 2
    assert "report.html could not be written" in result.stderr
    assert "ib-disabled" in result.stdout
    assert (tmp_path / "report.html").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["job.sh", "report.html"]
