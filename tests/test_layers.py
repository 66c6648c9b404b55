from importlinter.cli import lint_imports

from cohortwatch.paths import ROOT


def test_imports_point_down(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert lint_imports(no_cache=True) == 0
