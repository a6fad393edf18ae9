from dataclasses import replace

from narith import cli
from narith.cli import timing


def test_bench_prints_each_rate_beside_a_plain_loops(monkeypatch, capsys):
    """On one small model, and with a cold start that is too short to be compiled."""
    gru = replace(timing.READERS, name="gru", model=timing.ReadersGRU, batch=2, checks=5000)
    monkeypatch.setattr(timing, "RATES", {"a GRU": gru})
    monkeypatch.setattr(
        timing, "COLD_STARTS", {"unit": timing.COLD_STARTS["unit"].replace("10_000", "9")}
    )
    assert cli.main(["bench"]) == 0
    _, _, rate, cold, _ = capsys.readouterr().out.splitlines()
    ours, loop, ratio = (float(word.strip("x").replace(",", "")) for word in rate.split()[2:])
    assert abs(ours / loop - ratio) < 0.06
    assert cold.startswith("from a cold start to a unit run")
