import csv
import io
import json

import numpy as np
import pytest
import torch
from skimage import data
from torch import nn

import corevault
from corevault_engine.inference import models
from corevault_engine.inference.predictions import Accuracy, ClassScore, Prediction
from corevault_engine.robustness import defences
from tests.classifiers import brightest_channel, export, put_primaries
from tests.samples import photo

RESNET = "timm/resnet18.a1_in1k"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(export(tmp_path_factory.mktemp("models") / "colours.pt2"))


@pytest.fixture(params=["embedded", "remote"])
def vault(request, make_vault, serve, model):
    if request.param == "embedded":
        yield make_vault()
    else:
        with serve(models=(model, RESNET)).connect() as remote:
            yield remote


def test_a_pretrained_model_names_what_it_sees(vault):
    pets = vault.dataset("pets")
    pets.put_many(
        [("cat.png", data.chelsea()), ("coffee.png", data.coffee(), 967), ("notes.txt", b"no image")]
    )
    found = {prediction.name: prediction for prediction in pets.classify(RESNET, top=3)}
    assert found.keys() == {"cat.png", "coffee.png"}
    assert pets.info("cat.png").kind == "cores"
    assert found["cat.png"].top[0].name in {"tabby", "tiger cat", "Egyptian cat"}
    assert (found["coffee.png"].top[0].name, found["coffee.png"].top[0].index) == ("espresso", 967)
    assert (found["coffee.png"].label, len(found["coffee.png"].top)) == (967, 3)


def test_each_prediction_belongs_to_its_image_under_a_prefix(vault, model):
    colours = put_primaries(vault.dataset("colours"), 70, "val/")
    put_primaries(colours, 3, "train/")
    colours.put("val/grey\u2028.png", np.full((5, 9), 40000, np.uint16))
    found = list(colours.classify(model, prefix="val/", batch_size=8))
    assert sorted(prediction.name for prediction in found) == colours.names("val/")
    assert all(p.top[0].index == p.label for p in found if p.label is not None)
    assert {len(prediction.top) for prediction in found} == {3}


def test_a_module_runs_here_with_its_own_preprocessing(vault):
    colours = put_primaries(vault.dataset("colours"), 6)

    def reversed_channels(image):
        return torch.tensor(np.array(image)).permute(2, 0, 1).flip(0) / 255

    for prediction in colours.classify(brightest_channel(), preprocess=reversed_channels, classes="BGR"):
        assert prediction.top[0].name == "RGB"[prediction.label]


def test_a_defence_is_applied_before_the_model(vault, model):
    photos = vault.dataset("photos")
    photos.put("a.png", photo())
    [defended], [plain] = photos.classify(model, defence="crop-rescale"), photos.classify(model)
    [expected] = models.load(model).classify([defences.crop_rescale(photos.get("a.png"))])
    assert [found.score for found in defended.top] == pytest.approx([found.score for found in expected])
    assert defended.top[0].score != pytest.approx(plain.top[0].score)


def test_what_cannot_work_is_refused_at_the_call(vault, model):
    colours = put_primaries(vault.dataset("colours"), 1)
    with pytest.raises(corevault.NotFound, match="no images whose names start with 'val/'"):
        colours.classify(model, prefix="val/")
    with pytest.raises(corevault.NotFound, match="resnet1888"):
        colours.classify("resnet1888")
    with pytest.raises(corevault.InvalidArgument, match="median"):
        colours.classify(model, defence="armour")
    with pytest.raises(corevault.InvalidArgument, match="top"):
        colours.classify(model, top=0)
    with pytest.raises(corevault.InvalidArgument, match="A model is"):
        colours.classify(print)
    with pytest.raises(corevault.InvalidArgument, match="row of class scores"):
        list(colours.classify(nn.Identity()))


def test_accuracy_counts_only_labels_that_are_class_numbers():
    accuracy, top = Accuracy(), [ClassScore(7, "a", 0.6), ClassScore(2, "b", 0.3)]
    assert accuracy.top_1 is None
    for label in [7, "007", 2, 5, "cat", None, -1]:
        accuracy.add(Prediction("x", label, top))
    assert (accuracy.images, accuracy.top_1, accuracy.top_k) == (4, 0.5, 0.75)


@pytest.fixture
def command(cli, make_vault, model):
    vault = make_vault()
    colours = put_primaries(vault.dataset("colours"), 3, "val/")
    colours.relabel("val/2.png", 1)
    colours.put("=1+1;@x.png", photo(), "-2+3\x1b[2J")
    return lambda target, *options: cli(
        "classify", target, "--model", model, "--vault", vault._backend.location, *options
    )


def test_the_command_prints_a_table_and_the_accuracy(command):
    code, out, err = command("colours", "--top", 2)
    assert code == 0
    assert out.splitlines()[0].split()[:3] == ["image", "label", "classes,"]
    assert ["val/1.png", "1", "green", "51.3%,", "blue", "25.3%"] in [
        line.split() for line in out.splitlines()
    ]
    assert "\x1b" not in out
    assert (
        err
        == "Classified 4 images. Accuracy on the 3 labelled with a class number: 66.7% top-1, 66.7% top-2.\n"
    )


def test_the_command_prints_json_lines(command):
    rows = sorted(
        map(json.loads, command("colours/val/", "--json").out.splitlines()), key=lambda row: row["name"]
    )
    assert [(row["label"], row["top"][0]["name"]) for row in rows] == [(0, "red"), (1, "green"), (1, "blue")]


def test_names_stay_text_in_a_spreadsheet(command):
    out = command("colours", "--csv", "--top", 1).out
    header, *rows = csv.reader(io.StringIO(out))
    assert header == ["name", "label", "index_1", "class_1", "score_1"]
    assert min(rows)[:2] == ["'=1+1;@x.png", r"'-2+3\x1b[2J"]
    assert '"\'=1+1;@x.png"' in out
    assert max(rows)[:4] == ["val/2.png", "1", "2", "blue"]


def test_the_command_fails_clearly(command):
    assert command("colours", "--csv", "--json")[:2] == (2, "")
    assert command("colours", "--defence", "armour")[:2] == (2, "")
    assert command("absent") == (
        1,
        "",
        "The dataset 'absent' has no images. `corevault ls` shows what there is.\n",
    )
