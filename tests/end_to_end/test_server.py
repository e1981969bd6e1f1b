"""The `tuwen` command and a real uvicorn process."""

import csv
import json
import re
import socket
import subprocess
import threading

import pytest

from tests.support import bearer, run, sample, server, wait_until, write_table


def test_the_demo_prints_a_curl_line_that_works(tmp_path, monkeypatch):
    monkeypatch.delenv("TUWEN_ADMIN_KEY")
    monkeypatch.setenv("TUWEN_DATA_DIR", str(tmp_path / "my data"))
    log = tmp_path / "log"
    with server(log, "--demo") as http:
        line = re.search(r"curl .*", log.read_text())[0]
        answer = subprocess.run(["sh", "-c", line], capture_output=True, check=True)
        captions = [hit["text"] for hit in json.loads(answer.stdout)["results"]]
        assert len(captions) == 3
        assert all(re.search("cat|kitten", caption) for caption in captions), captions

        key = (tmp_path / "my data/demo/admin.key").read_text().strip()
        http.headers.update(bearer(key))
        found = http.get("/v1/search/images?q=an+astronaut").json()["results"]
        assert found[0]["name"] == "astronaut.png"
    assert key not in log.read_text()
    assert "code=" not in log.read_text()
    assert [path.name for path in (tmp_path / "my data").iterdir()] == ["demo"]


def test_keys_work_at_once_and_writes_survive_a_kill(tmp_path):
    with server(tmp_path / "log") as http:
        key = run("keys", "create", "--scope", "write", "--name", "shop").stdout.strip()
        assert http.post("/v1/images", files=sample("rocket.jpg"), headers=bearer(key)).is_success
        assert re.search(r"^1 +write .* shop$", run("keys", "list").stdout, re.MULTILINE)
        run("keys", "revoke", 1)
        assert http.get("/v1/stats", headers=bearer(key)).status_code == 401
        http.process.kill()
    with server(tmp_path / "log") as http:
        assert http.get("/v1/search/images?q=rocket").json()["results"][0]["name"] == "rocket.jpg"


def test_the_event_loop_runs_while_a_model_does(client, pretrained, monkeypatch):
    entered, released, prepare = threading.Event(), threading.Event(), pretrained.texts.prepare

    def held(text):
        entered.set()
        assert released.wait(60)
        return prepare(text)

    monkeypatch.setattr(pretrained.texts, "prepare", held)
    search = threading.Thread(target=client.get, args=["/v1/search/images?q=cat"])
    search.start()
    assert entered.wait(60)
    assert client.get("/healthz").status_code == 200
    assert search.is_alive()
    released.set()
    search.join()


def test_commands_fail_with_one_line_that_names_the_cause(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = run("serve", "--port", taken.getsockname()[1], status=1)
    assert re.fullmatch(r"Error: Cannot listen .*--port\.\n", refused.stderr)
    assert "no key 9" in run("keys", "revoke", 9, status=1).stderr
    (tmp_path / "bad.jpg").write_text("not a photo")
    failed = run("import", tmp_path / "bad.jpg", status=1)
    assert "Failed: bad.jpg" in failed.stderr


@pytest.fixture
def pascal_slice(real_data, tmp_path):
    """Four classes, each with eight photos to train on and its five test photos."""
    source = real_data / "pascal-sentences"
    rows = list(csv.DictReader((source / "captions.csv").read_text().splitlines()))
    chosen = set()
    for label in ("aeroplane", "cat", "train", "horse"):
        for split, count in (("train", 8), ("test", 5)):
            own = {row["image"] for row in rows if (row["label"], row["split"]) == (label, split)}
            chosen.update(sorted(own)[:count])
    rows = [row | {"image": source / row["image"]} for row in rows if row["image"] in chosen]
    tests = [row for row in rows if row["split"] == "test"]
    return write_table(tmp_path / "all.csv", rows), write_table(tmp_path / "test.csv", tests), tests


def served_figures(http, rows):
    """Exact-pair R@1 in both directions, and how often a text's first photo has its label."""
    first = [http.get("/v1/search/images", params={"q": r["caption"]}).json() for r in rows]
    pairs = [(row, found["results"][0]) for row, found in zip(rows, first, strict=True)]
    to_text = []
    for image in {row["image"] for row in rows}:
        found = http.post("/v1/search/captions", files={"image": image.read_bytes()}).json()
        own = [row["caption"].strip() for row in rows if row["image"] == image]
        to_text.append(found["results"][0]["text"] in own)
    return (
        sum(hit["name"] == str(row["image"]) for row, hit in pairs) / len(pairs),
        sum(to_text) / len(to_text),
        sum(hit["labels"] == [row["label"]] for row, hit in pairs) / len(pairs),
    )


@pytest.mark.slow
def test_real_photos_are_imported_trained_on_and_served(pascal_slice, tmp_path):
    everything, test_table, rows = pascal_slice
    bundle = tmp_path / "bundle"
    with server(tmp_path / "log") as http:
        assert "20 added" in run("import", test_table).stdout
        to_image, to_text, _ = served_figures(http, rows)
        assert to_image > 0.8
        assert to_text > 0.8

        run("train", "retrieval", everything, "--recipe", "paper", "--out", bundle, "--epochs", 60)
        figures = json.loads(run("evaluate", bundle, everything, "--json").stdout)
        assert (figures["photos"], figures["map"] > 0.85) == (20, True)
        run("models", "add", bundle, "--activate")
        wait_until(lambda: http.get("/readyz").json()["model"] == figures["model"])
        assert re.search(rf"{figures['model']} +yes", run("models", "list").stdout)

        to_image, to_text, same_label = served_figures(http, rows)
        assert to_image == pytest.approx(figures["text_to_image_r1"], abs=0.05)
        assert to_text == pytest.approx(figures["image_to_text_r1"], abs=0.11)
        assert same_label > 0.8
