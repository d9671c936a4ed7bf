import runpy

from tests.support import ROOT, peer


def test_the_focal_loss_trains_and_log_cosh_resists_outliers(capsys):
    for name in ("lightgbm", "xgboost", "sklearn"):
        peer(name)
    runpy.run_path(str(ROOT / "docs/examples/boosting.py"), run_name="__main__")
    auc, log_cosh, mse = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert auc > 0.96
    assert log_cosh < 55  # the labels' median is 58 off
    assert mse > 5 * log_cosh
