import re

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from kithface.audit.groups import read_groups
from kithface.audit.report import render_report
from kithface.common.progress import ignore_progress
from kithface.errors import KithfaceError
from kithface.evaluation.preprocessing import l2_normalize_checked
from kithface.evaluation.roc import PairScores
from kithface.registry.registry import ModelRegistry


def test_report_compares_two_versions(workspace):
    groups = {
        "<large>": {f"person {number}" for number in range(10, 120)},
        "small": {f"person {number}" for number in range(10)},
    }
    page = render_report(workspace, [2, 3], groups, ignore_progress)
    assert (page.count("<polyline"), page.count("<rect")) == (2 * 3, 3)
    assert not re.search("<script|<night>|<large>|src=|href=|person \\d", page)
    comparison = ModelRegistry(workspace).get_lineage(3).comparisons["far"]
    assert f"{comparison.before:.1%}" in page
    assert f"({100 * comparison.change:+.1f})" in page
    assert re.search(r"&lt;large&gt;</th><td>\d+</td>\s+<td>[\d.]+%", page)
    assert re.search(r"small</th><td>\d+</td>\s+<td>too few", page)


def test_report_rejects_groups_without_a_test_identity(workspace):
    with pytest.raises(KithfaceError, match="Nobody in the list"):
        render_report(workspace, [1], {"staff": {"ada"}}, ignore_progress)


def test_read_groups_parses_a_spreadsheet_export(tmp_path):
    rows = "Site survey\n\nGroup;Person\nNorth;Ada\n;;\nnorth ;ZOË\nSouth;Ada\n;Grace\n"
    (tmp_path / "groups.csv").write_text(rows, "utf-8-sig")
    assert read_groups(tmp_path / "groups.csv") == {"North": {"ada", "zoë"}, "South": {"ada"}}


def test_roc_curve_and_group_rates_match_scikit_learn():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    vectors = l2_normalize_checked(rng.normal(size=(40, 16))[labels] + rng.normal(size=(200, 16)))
    rows, columns = np.triu_indices(200, 1)
    is_genuine, cosines = labels[rows] == labels[columns], (vectors @ vectors.T)[rows, columns]
    fars, tars, _ = roc_curve(is_genuine, cosines, drop_intermediate=False)
    scores = PairScores(vectors, labels)
    for far, tar in scores.compute_roc_curve():
        assert tar == pytest.approx(tars[fars <= far + 1e-9].max())

    threshold, is_in_group = np.sort(cosines[~is_genuine])[::-1][195], labels[columns] < 20
    rates = scores.compute_group_rates(range(20), 0.01)
    assert rates.false_rejects == np.mean(cosines[is_in_group & is_genuine] <= threshold)
    assert rates.false_accepts == np.mean(cosines[is_in_group & ~is_genuine] > threshold)
