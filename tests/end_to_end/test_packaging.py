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


def git_url(_folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_imports_trains_and_serves(source, shapes, tmp_path):
    environment = tmp_path / "environment"
    venv.create(environment, with_pip=True)
    python, tuwen = [environment / "bin/python"], [environment / "bin/tuwen"]
    run("-m", "pip", "install", "--no-deps", source(tmp_path / "dist"), program=python)
    # The dependencies are borrowed, since they are gigabytes. The checkout does not come with
    # them: Python reads the .pth files of its own site-packages only.
    (packages,) = environment.glob("lib/*/site-packages")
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
