"""The README's chart and the manual's table, from made-up times under the real row names."""

import sys
from xml.etree import ElementTree

import pytest

from benchmarks import chart, headlines, results
from tests.support import ROOT, peer, require, run_python


def made_up(setting):
    """Activations alternate between 2x and 8x. Pooling loses, and the other rows win by 3x."""
    peer("torch")
    from benchmarks.rows import BATCHES

    def row(case):
        theirs = 0.5 if "pooling" in case.name else 3
        if case.labels:
            theirs = {"sin": 2, "cos": 8}.get(case.labels["activation"], 4)
        seconds = {"pylossops": [1], "floor": [0.1], "NumPy": [20], "A & B": [theirs]}
        return results.Result(case.name, setting, case.target, case.labels, seconds)

    return [row(case) for cases in BATCHES for case in cases]


def run(monkeypatch, folder, rows, *options):
    saved, svg = folder / "times.json", folder / "speed.svg"
    results.update(saved, rows)
    monkeypatch.setattr(sys, "argv", ["chart", str(saved), str(svg), *options])
    chart.main()
    return svg.read_text()


def test_bars_are_to_scale_and_name_the_fastest_peer(monkeypatch, tmp_path):
    drawn = run(monkeypatch, tmp_path, made_up("2 threads"))
    svg = ElementTree.fromstring(drawn)
    bars = svg.findall("*[@class='bar']")
    ends = [2 * float(bar.get("x")) + float(bar.get("width")) - chart.PARITY for bar in bars]
    ratios = [2 ** ((end - chart.PARITY) / chart.DOUBLING) for end in ends]
    others = len(headlines.CHOSEN) - 4
    assert ratios == pytest.approx([3] * others + [4] * 2 + [0.5] * 2, rel=0.01)
    counts = [list(svg.itertext()).count(each) for each in ("3.0x", "4.0x", "0.50x", "vs A & B")]
    assert counts == [others, 2, 2, others + 2]
    assert len(drawn) < 40_000


def test_runs_are_not_mixed_and_missing_rows_are_named(monkeypatch, tmp_path, capsys):
    rows = made_up("2 threads") + [row for row in made_up("1 threads") if "Sigmoid" in row.name]
    with pytest.raises(SystemExit):
        run(monkeypatch, tmp_path, rows)
    assert run(monkeypatch, tmp_path, rows, "--setting", "1 threads").count('class="bar"') == 1
    assert capsys.readouterr().err.count("Left out") == len(headlines.CHOSEN) - 1


def test_the_manual_gets_each_headline(monkeypatch, tmp_path):
    rows, saved, page = made_up("2 threads"), tmp_path / "times.json", tmp_path / "page.md"
    results.update(saved, rows)
    page.write_text((ROOT / "docs/performance.md").read_text("utf-8"), "utf-8")
    monkeypatch.setattr(sys, "argv", ["manual", str(saved), str(page)])
    peer("benchmarks.manual").main()
    text = page.read_text("utf-8")
    assert text.count("x |\n") == len(headlines.CHOSEN)
    assert "| CRF | 32x128x9 | 1 s | A & B, 3 s | 3.0x |" in text


def test_the_rows_are_listed_without_a_function_that_an_older_commit_may_lack():
    """`--against` lists them with that commit's package."""
    require("torch")
    run_python("""
        import pylossops

        for name in ("js_div_with_logits", "token_log_probs", "softmax_dice_loss", "crf_loss"):
            delattr(pylossops, name)
        import benchmarks.rows
    """)


def test_the_summary_of_a_family():
    assert "| CTC | 3 | 0 | 3.00x | 3.00x | 3.00x |" in peer("benchmarks.report").summary(
        made_up("")
    )
