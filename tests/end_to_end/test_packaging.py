"""What a wheel and a git URL install, used outside the checkout."""

import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import finished, run, server

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def wheel(folder):
    run("-m", "build", "--outdir", folder, CHECKOUT, program=[sys.executable])
    return next(folder.glob("*.whl"))


def installed(source, environment):
    """Returns the folder of its packages."""
    venv.create(environment)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    run("install", "--no-deps", "--no-compile", source, program=pip)
    (packages,) = environment.glob("lib/*/site-packages")
    return packages


def test_a_git_url_installs_every_committed_file_of_the_packages(tmp_path):
    packages = installed(f"git+{CHECKOUT.as_uri()}", tmp_path / "environment")
    listing = ("ls-tree", "-r", "--name-only", "HEAD", "app", "training", "models", "migrations")
    names = run(*listing, program=["git"], cwd=CHECKOUT).stdout.splitlines()
    assert len(names) > 100
    assert [name for name in names if not (packages / name.partition("/")[2]).exists()] == []


def test_a_wheel_imports_trains_and_serves(shapes, tmp_path):
    packages = installed(wheel(tmp_path / "dist"), environment := tmp_path / "environment")
    python, tuwen = [environment / "bin/python"], [environment / "bin/tuwen"]
    # The dependencies are borrowed, since they are gigabytes. The checkout does not come with
    # them: Python reads the .pth files of its own site-packages only.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert str(CHECKOUT / "app") not in run("-m", "site", program=python, cwd=tmp_path).stdout
    assert (packages / "tuwen/demo/captions.txt").exists()

    outside = {"program": tuwen, "cwd": tmp_path}
    assert "24 added" in run("import", shapes, **outside).stdout
    run("train", "retrieval", shapes, "--out", "bundle", "--epochs", 30, **outside)
    run("models", "add", "bundle", "--activate", **outside)
    with server(tmp_path / "log", **outside) as http:
        found = http.get("/v1/search/images?q=a+blue+square").json()
        for path in ("/", "/static/main.js", "/docs", "/swagger-ui/swagger-ui-bundle.js"):
            http.get(path).raise_for_status()
        finished(http, http.post("/v1/admin/models/pretrained/activate"))
    assert found["model"].startswith("retrieval-adapt-")
    assert [hit["labels"] for hit in found["results"]] == [["square"]] * 3
