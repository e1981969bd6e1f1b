import json

import pytest

from tests.support import run, server


@pytest.mark.long
def test_both_bundles_answer_over_http_as_they_did_in_evaluation(
    tmp_path, attention_folder, scenes, parts
):
    adapted = tmp_path / "adapted"
    assert (
        "question_only_accuracy"
        in run("train", "vqa", parts, "--out", adapted, "--epochs", 20).stdout
    )
    with server(tmp_path / "log") as http:
        for bundle, data in ((attention_folder, scenes), (adapted, parts)):
            file = tmp_path / f"{bundle.name}.json"
            figures = json.loads(run("evaluate", bundle, data, "--json", "--results", file).stdout)
            run("models", "add", bundle, "--activate")
            results = json.loads(file.read_text())
            assert len(results) == figures["questions"] > 0
            for result in results:
                files = {"image": (data / result["image"]).read_bytes()}
                form = {"question": result["question"]}
                reply = http.post("/v1/answers", files=files, data=form).json()
                assert reply["model"] == figures["model"]
                assert reply["answers"][0]["answer"] == result["answer"]
