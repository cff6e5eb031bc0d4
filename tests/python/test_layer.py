"""The layer under real PyTorch, on the lab's nodes."""

import json
import re

import pytest

from lab.nodes import Cluster


def plain(*ranks):
    return Cluster(["unlimited"] * len(ranks), ranks, launcher="plain")


@pytest.mark.parametrize(("ranks", "way"), [((2, 2), "as-on-gpus"), ((3, 3), ""), ((1, 1, 1), "")])
def test_every_form_of_call_gives_the_right_result(scripts, ranks, way):
    done = plain(*ranks).run(scripts / "collectives.py", "cpu", way)
    assert done.stdout.count("checked") == sum(ranks)
    assert f"the layer is on for {len(ranks)} nodes x {ranks[0]} ranks" in done.stderr


def test_uneven_nodes_fall_back_and_say_so_once(scripts):
    done = plain(2, 1).run(scripts / "collectives.py", "cpu", "uneven")
    assert done.stdout.count("checked") == 3
    assert done.stderr.count("unequal numbers of ranks (2, 1)") == 1


@pytest.mark.parametrize(
    ("mode", "tolerance", "most_bytes"),
    [
        (
            "lossless",
            2e-3,
            {
                "--strategy fsdp2": 1.6,
                "--strategy fsdp2 --reshard-in-node --recompute": 1.6,
                "--strategy fsdp2 --lora 32 --compile aot_eager": 0.4,
                "--strategy fsdp2 --accumulate 3 --defer shardwise": 2.0,
                "--strategy fsdp1 --reduce-dtype bf16 --accumulate 2 --defer shardwise": 1.3,
                "--strategy hybrid --reduce-dtype bf16 --accumulate 2 --defer shardwise": 1.6,
                "--strategy ddp --accumulate 2 --defer shardwise": 3.7,
            },
        ),
        (
            "int4",
            2e-2,
            {
                "--strategy fsdp2 --loss-scale": 0.8,
                "--strategy fsdp1": 0.8,
                "--strategy hybrid": 0.8,
                "--strategy ddp": 0.8,
            },
        ),
    ],
)
def test_training_follows_stock_with_fewer_bytes(scripts, tmp_path, mode, tolerance, most_bytes):
    runs = json.loads(plain(2, 2).run(scripts / "trainings.py", mode, tmp_path, *most_bytes).stdout)
    for flags, stock, ours in zip(most_bytes, runs["stock"], runs["ours"], strict=True):
        assert ours["losses"] == pytest.approx(stock["losses"], rel=tolerance), flags
        assert ours["bytes"] < most_bytes[flags], flags
        assert ours["agree"] is not False, flags
    assert runs["again"]["losses"] == runs["ours"][0]["losses"], "the same in every run"


def test_held_gradients_are_never_lost_or_leaked(scripts):
    assert plain(1, 1).run(scripts / "holding.py").stdout.count("checked") == 2


@pytest.mark.parametrize(
    ("fault", "ranks", "message"),
    [
        ("killed", (2, 2), "rank 3 died or stopped answering"),
        ("frozen", (1, 1, 1), "rank 2 died or stopped answering"),
        ("damaged", (2, 2), "from rank 3, a (checksum|frame)"),
        ("wrong", (1, 1), "verification failed"),
    ],
)
def test_a_failure_stops_every_rank_and_is_named(scripts, fault, ranks, message):
    done = plain(*ranks).launch(scripts / "failing.py", fault, timeout=90)
    assert done.returncode != 0
    assert "finished" not in done.stdout
    told = re.findall(
        rf"LayerError: all_gather of \d+ float32 values failed on rank \d: .*{message}",
        done.stderr,
    )
    assert len(told) >= sum(ranks) - (fault in ("killed", "frozen")), done.stderr
