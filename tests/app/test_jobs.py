import shutil
import threading

import pytest

from tests.admin import activate, retrain, search
from tests.support import SHAPES, bearer, shape, zipped
from tuwen.jobs.records import MAX_IN_LANE
from tuwen.jobs.running import run_job
from tuwen.scopes import Scope
from tuwen.search.local import LocalGeneration as Generation


def test_a_generation_that_lacks_an_item_does_not_go_live(client, fill, work, coded, monkeypatch):
    fill(coded)
    model = work(retrain(client, activate="never"))["result"]["model"]
    lacking = Generation._reconcile
    monkeypatch.setattr(Generation, "_reconcile", lambda *given: lacking(*given)[1:])
    assert "lacks 1 of 36 images" in work(activate(client, model), "failed")["error"]["detail"]
    assert search(client, "zorv")["model"] == "pretrained"


def test_a_switch_is_running_until_this_server_has_made_it(client, service, fill, coded):
    fill(coded)
    service.live.stop()
    accepted = retrain(client)
    run_job(service, accepted.json()["id"])
    job = client.get(accepted.headers["location"]).json()
    assert (job["state"], job["stage"]["title"], job["result"]) == ("running", "Switching", None)


def test_a_model_that_is_undone_while_it_is_built_never_answers(
    client, service, fill, work, coded, monkeypatch
):
    def held(generation):
        if threading.current_thread().name == "index":
            building.set()
            assert undone.wait(60)
        check(generation)

    fill(coded)
    building, undone, check = threading.Event(), threading.Event(), Generation.check_counts
    monkeypatch.setattr(Generation, "check_counts", held)
    live = service.live.current()
    run_job(service, retrain(client).json()["id"])
    assert building.wait(60)
    work(activate(client, "pretrained"))
    undone.set()
    service.live.stop()
    assert service.live.current() is live


def test_a_model_that_can_index_few_photos_is_refused(
    client, service, fill, work, coded, bundle_folder
):
    fill(coded)
    client.delete("/v1/images", params={"id": [n for n in range(1, 37) if (n - 1) % 12 < 8]})
    shutil.rmtree(service.settings.data_dir / "originals")
    job = work(activate(client, service.versions.add(bundle_folder)), "failed")
    assert "only 0 of 12 photos" in job["error"]["detail"]
    assert len(search(client, "zorv", k=99)["results"]) == 12


def test_jobs_are_listed_and_bounded(client):
    assert activate(client, "nothing").status_code == 404
    ids = [activate(client, "pretrained").json()["id"] for _ in range(MAX_IN_LANE)]
    assert activate(client, "pretrained").json()["code"] == "too_many_jobs"
    assert activate(client, "pretrained-vqa").status_code == 202
    assert client.post(f"/v1/admin/jobs/{ids[0]}/cancel").json()["state"] == "cancelled"
    first = client.get("/v1/admin/jobs").json()
    rest = client.get("/v1/admin/jobs", params={"cursor": first["next_cursor"]}).json()
    assert [job["id"] for job in first["items"][1:] + rest["items"]] == ids[::-1]
    assert (rest["total"], rest["next_cursor"]) == (MAX_IN_LANE + 1, None)
    recipes = client.get("/v1/admin/recipes").json()["items"]
    assert [r["hyperparameters"]["properties"]["restarts"]["default"] for r in recipes] == [2] * 4


@pytest.mark.contract
def test_a_zip_is_imported_with_a_write_key(client, service, work):
    other = activate(client, "pretrained").json()["id"]
    client.headers.update(bearer(service.keys.create(Scope.WRITE)[1]))
    table = "image,caption\n" + "".join(f"{name}.png,A {name}.\n" for name in [*SHAPES, "lost"])
    files = {f"mine/{name}.png": shape(name) for name in SHAPES} | {"mine/list.csv": table}
    large = zipped(files | {"notes.txt": bytes(6_000_000)})  # over the limit of other requests
    result = work(client.post("/v1/imports", files=large))["result"]
    assert (result["photos"]["added"], result["failed"]) == (3, 1)
    assert "list.csv, line 5" in result["failures"][0]
    assert str(service.settings.data_dir) not in str(result)
    assert search(client, "a square")["results"][0]["name"] == "square.png"
    assert (
        work(client.post("/v1/imports", files=zipped(files)))["result"]["photos"]["unchanged"] == 3
    )

    waiting = client.post("/v1/imports", files=zipped(files)).json()["id"]
    assert client.post(f"/v1/imports/{waiting}/cancel").json()["state"] == "cancelled"
    assert service.jobs.get(waiting).upload not in str(service.storage.listed("uploads"))
    assert client.get(f"/v1/imports/{other}").status_code == 404
    assert client.post(f"/v1/imports/{other}/cancel").status_code == 404
    refused = client.post("/v1/imports", files={"archive": shape("circle")})
    assert (refused.status_code, refused.json()["code"]) == (422, "bad_archive")
