import tomllib
from pathlib import Path

import grimp

CHECKOUT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
GPU_HOST_MODULES = ("benchmarks.domains", "benchmarks.speed.gpu", "kithface.encoders.inference")


def test_package_requires_the_pinned_python_version():
    python_version = (CHECKOUT / ".python-version").read_text().strip()
    assert PYPROJECT["project"]["requires-python"] == f"=={python_version}.*"


def test_ruff_targets_python_3_12_for_modules_that_a_gpu_host_imports():
    graph = grimp.build_graph(
        "benchmarks", "kithface", "tests", exclude_type_checking_imports=True, cache_dir=None
    )
    modules = set(GPU_HOST_MODULES).union(*map(graph.find_upstream_modules, GPU_HOST_MODULES))
    files = set()
    for path in (CHECKOUT / module.replace(".", "/") for module in modules):
        packages = [p for p in (path, *path.parents) if p.is_dir() and CHECKOUT in p.parents]
        files |= {package / "__init__.py" for package in packages}
        files |= {path.with_suffix(".py")} if not path.is_dir() else set()
    patterns = PYPROJECT["tool"]["ruff"]["per-file-target-version"]
    assert files - {file for pattern in patterns for file in CHECKOUT.glob(pattern)} == set()
