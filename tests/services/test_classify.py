import json
import sys

import pytest

import corevault
from corevault_engine import wire
from corevault_engine.inference.classifier import Classifier
from corevault_services.reconstruction import classify as route
from tests.classifiers import brightest_channel, export, put_primaries
from tests.samples import photo

PATH = "/v1/datasets/colours/classify"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(export(tmp_path_factory.mktemp("models") / "colours.pt2"))


@pytest.fixture
def served(serve, model, tmp_path):
    served = serve(models=(model, str(tmp_path / "gone.pt2")), access_log=tmp_path / "access.log")
    put_primaries(served.embedded.dataset("colours"), 30)
    return served


def ask(served, token=None, **body):
    return served.request("POST", PATH, token=token, json={"model": "colours.pt2", **body})


def lines(response):
    assert (response.status_code, response.headers["content-type"]) == (200, "application/x-ndjson")
    return list(map(json.loads, response.text.splitlines()))


def test_an_infer_token_gets_predictions_and_no_pixels(served, model, tmp_path):
    token = served.new_token("infer", datasets=["colours"])
    start, *predictions, end = lines(ask(served, token, top=1))
    assert (start["images"], len(predictions), end) == (30, 30, {"done": True, "problem": None})
    for prediction in predictions:
        assert prediction.keys() == {"name", "label", "top"}
        assert [found["index"] for found in prediction["top"]] == [prediction["label"]]
    logged = map(json.loads, (tmp_path / "access.log").read_text().splitlines())
    assert [line["name"] for line in logged if line["action"] == "classify"] == [
        p["name"] for p in predictions
    ]

    with served.connect(token) as vault:
        colours = vault.dataset("colours")
        assert len(list(colours.classify(model))) == 30
        for pixels in (
            lambda: colours.get("0.png"),
            lambda: colours.classify(brightest_channel()),
            lambda: colours.classify(model, local=True),
        ):
            with pytest.raises(corevault.Forbidden):
                pixels()


def test_a_name_gives_that_image_alone(served):
    for name in ("1", "10", "11"):
        served.embedded.dataset("colours").put(name, photo())
    start, prediction, end = lines(ask(served, name="1"))
    assert (start["images"], prediction["name"], end["done"]) == (1, "1", True)
    assert len(lines(ask(served, name="1", snapshot=start["snapshot"], skip=1))) == 2
    assert ask(served, name="2").status_code == 404
    assert "not both" in ask(served, name="1", prefix="1").json()["detail"]


def test_other_tokens_are_refused(served):
    assert ask(served, served.new_token("write")).status_code == 403
    assert ask(served, served.new_token("infer", datasets=["other"])).status_code == 403
    assert ask(served, "unknown").status_code == 401


def test_only_listed_models_are_loaded(served, tmp_path):
    unlisted = export(tmp_path / "colours.pt2")
    for name in (str(unlisted), "timm/resnet18.a1_in1k", "../colours.pt2", "", "\ud800"):
        response = served.request(
            "POST", PATH, content=json.dumps({"model": name}), headers={"content-type": "application/json"}
        )
        assert response.status_code in (404, 422)
    assert "It offers: colours.pt2, gone.pt2." in ask(served, model="other").json()["detail"]
    with served.connect() as vault:
        assert len(list(vault.dataset("colours").classify(unlisted, local=True))) == 30
        with pytest.raises(corevault.InvalidArgument, match="local=True"):
            vault.dataset("colours").classify("colours.pt2", classes="RGB")


def test_a_model_that_cannot_be_loaded_shows_no_path(served, tmp_path):
    response = ask(served, model="gone.pt2")
    assert response.status_code == 503
    assert str(tmp_path) not in response.text


@pytest.mark.parametrize(
    "body",
    [
        {"top": 0},
        {"top": 1 << 70},
        {"batch_size": -1},
        {"defence": "armour"},
        {"prefix": "\0"},
        {"model": 3},
        {"x": 1},
    ],
)
def test_bad_requests_are_refused(served, body):
    response = ask(served, **body)
    assert (response.status_code, response.headers["content-type"]) == (422, wire.PROBLEM)


def test_the_largest_numbers_do_no_harm(served):
    most = 1 << 53
    assert len(lines(ask(served, top=most, batch_size=most))) == 32
    assert ask(served, snapshot=most).status_code == 410
    assert len(lines(ask(served, skip=most))) == 2


def test_without_torch_it_says_how_to_get_it(served, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for name in ("classification", "classifier", "preprocessing", "models"):
        monkeypatch.delitem(sys.modules, f"corevault_engine.inference.{name}", raising=False)
        monkeypatch.delattr(f"corevault_engine.inference.{name}", raising=False)
    response = ask(served)
    assert response.status_code == 422
    assert "[torch]" in response.json()["detail"]


def test_a_model_that_fails_ends_the_stream_with_a_problem(served, monkeypatch):
    monkeypatch.setattr(Classifier, "_scores", lambda *_: {}["secret"])
    *_, end = lines(ask(served))
    assert (end["done"], end["problem"]["status"]) == (False, 503)
    with served.connect() as vault, pytest.raises(corevault.Unavailable, match="The model failed"):
        list(vault.dataset("colours").classify("colours.pt2"))


def test_a_broken_stream_is_taken_up_on_its_snapshot(served, monkeypatch):
    answer, skips = route._answer, []

    def cut_short(caller, asked, model):
        skips.append(asked.skip)
        pieces = answer(caller, asked, model)
        yield from (piece for _, piece in zip(range(2 + 13), pieces, strict=False))
        served.embedded.dataset("colours").delete(f"{len(skips)}.png")
        yield next(pieces, b"")[:9]

    expected = [prediction["name"] for prediction in lines(ask(served))[1:-1]]
    monkeypatch.setattr(route, "_answer", cut_short)
    with served.connect() as vault:
        assert [found.name for found in vault.dataset("colours").classify("colours.pt2")] == expected
    assert skips == [0, 13, 26]


def test_past_the_limit_callers_are_asked_to_wait(served):
    for _ in range(route.MAX_RUNNING + 1):  # a refusal gives its place back
        assert ask(served, defence="armour").status_code == 422
    with route._running.using(route.MAX_RUNNING):
        assert ask(served).status_code == 429
    assert ask(served).status_code == 200
