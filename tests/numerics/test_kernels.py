import ast
import os
import subprocess
import sys

from cohortwatch.paths import ROOT

HEAD = "from cohortwatch.numerics.kernels import compiled\n"


def test_a_change_to_a_callee_in_another_file_is_compiled_again(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    (source / "caller.py").write_text(f"{HEAD}from callee import inner\n@compiled()\ndef outer(): return inner()\n")

    def answer_and_cache_hits():
        script = "from caller import outer; print(outer(), len(outer.stats.cache_hits))"
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", script], cwd=source, env=settings).split()

    (source / "callee.py").write_text(f"{HEAD}@compiled()\ndef inner(): return 1\n")
    assert answer_and_cache_hits() == [b"1", b"0"]
    assert answer_and_cache_hits() == [b"1", b"1"]
    (source / "callee.py").write_text(f"{HEAD}@compiled()\ndef inner(): return 2\n")
    assert answer_and_cache_hits() == [b"2", b"0"]


def test_no_kernel_is_cached_in_any_other_way():
    cached = {
        file.name
        for file in (ROOT / "engine").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.keyword) and node.arg == "cache" and ast.unparse(node.value) == "True"
    }
    assert cached == {"kernels.py"}
