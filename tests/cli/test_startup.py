"""A command imports only what its job needs."""

import subprocess
import sys

UNNEEDED = {"scipy.stats", "scipy.optimize", "scipy.interpolate", "matplotlib", "duckdb", "dask"}


def python(code, folder):
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True).splitlines()[-1]


def test_a_plain_fit_and_its_predictions_import_no_library_that_they_do_not_use(mixed, tmp_path):
    mixed.to_csv(tmp_path / "t.csv", index=False)
    code = f"""
import sys
from islay.cli.commands import app
app(["fit", "t.csv", "y ~ a + g", "-m", "logistic", "-o", "m.islay"], standalone_mode=False)
app(["predict", "m.islay", "t.csv", "-o", "p.csv"], standalone_mode=False)
unavoidable = {{"scipy.optimize"}} if sys.modules["sklearn"].__version__.startswith("1.6.") else set()
print({UNNEEDED} & set(sys.modules) - unavoidable)
import scipy, sklearn.metrics
assert scipy.stats.norm.cdf(0) == sklearn.metrics.roc_auc_score([0, 1], [1, 1])
"""
    assert python(code, tmp_path) == "set()"


def test_a_postponed_module_is_loaded_if_it_is_used(tmp_path):
    code = """
from islay.cli.startup import _postponed
with _postponed("xml.dom"):
    from xml.dom.minidom import parseString
    from xml.dom import Node
print(parseString("<a/>").nodeType == Node.DOCUMENT_NODE)
"""
    assert python(code, tmp_path) == "True"
