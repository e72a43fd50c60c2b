import json
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from skimage import data
from torch import nn

from corevault_engine.errors import BadInput, InvalidArgument, NotFound
from corevault_engine.inference import models
from corevault_engine.parallel import core_count


@pytest.fixture(scope="module")
def resnet():
    return models.load("timm/resnet18.a1_in1k", device="cpu")


def channel_means(*tail):
    """The class is the brightest channel."""
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), *tail)


def flat(colour, height=8, width=8):
    return np.full((height, width, 3), colour, np.uint8)


def primaries(count):
    return [flat(np.roll([200, 20, 0], index)) for index in range(count)]


def best(classifier, images, **options):
    return [predictions[0].index for predictions in classifier.classify(images, **options)]


def export(path, module, example, config=None, **options):
    program = torch.export.export(module, (example,), **options)
    torch.export.save(program, path, extra_files={"config.json": json.dumps(config)} if config else None)
    return path


def test_a_pretrained_model_names_what_it_sees(resnet):
    cat, coffee = resnet.classify([data.chelsea(), data.coffee()], top=3)
    assert cat[0].name in {"tabby", "tiger cat", "Egyptian cat"}
    assert coffee[0].name == "espresso"
    assert 1 > coffee[0].score > coffee[1].score > coffee[2].score > 0


def test_scores_are_those_of_timms_own_pipeline(resnet):
    module = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    expected = module(transform(Image.fromarray(data.chelsea()))[None]).softmax(1).topk(5)
    [found] = resnet.classify([data.chelsea()])
    assert [prediction.index for prediction in found] == expected.indices[0].tolist()
    assert [prediction.score for prediction in found] == pytest.approx(expected.values[0].tolist(), abs=1e-5)


def test_the_hub_gets_no_telemetry(resnet):
    from huggingface_hub.utils import build_hf_headers

    assert "torch" not in build_hf_headers(token=False)["user-agent"]


def test_a_thin_strip_is_cut_before_it_is_scaled(resnet):
    strip = flat(0, 1, 2_000_000)
    strip[:, 999_000:1_001_000] = 255
    expected = resnet.preprocess(Image.fromarray(flat(255)))
    assert torch.equal(resnet.preprocess(Image.fromarray(strip)), expected)


def test_a_timm_models_folder_brings_its_class_names(tmp_path):
    module = timm.create_model("test_resnet", num_classes=2)
    timm.models._hub.save_for_hf(module, tmp_path, model_config={"label_names": ["no", "yes"]})
    [found] = models.load(tmp_path).classify([flat(9)])
    assert {prediction.name for prediction in found} == {"no", "yes"}


def test_a_new_head_does_not_inherit_imagenets_names():
    assert models.load(timm.create_model("test_resnet", num_classes=7)).classes is None


def test_a_torchvision_model_gets_torchvisions_preprocessing():
    image = Image.fromarray(data.chelsea())
    found = models.load(torchvision.models.squeezenet1_1()).preprocess(image)
    assert torch.allclose(found, torchvision.models.SqueezeNet1_1_Weights.DEFAULT.transforms()(image))


def test_a_plain_module_gets_values_from_0_to_1_at_any_size():
    images = [flat((255, 0, 0), 5, 9), flat((0, 0, 255), 20, 3), flat((0, 255, 0), 20, 3)]
    found = list(models.load(channel_means(), classes="rgb").classify(images, top=9))
    assert [predictions[0].name for predictions in found] == ["r", "b", "g"]
    [[first, *others]] = models.load(channel_means()).classify([flat(255) * np.uint8([1, 1, 0])])
    assert first.score == pytest.approx(np.e / (2 * np.e + 1))
    assert [prediction.name for prediction in others][-1] == "2"


def test_probabilities_do_not_pass_through_softmax_again():
    [once], [twice] = (
        models.load(channel_means(*tail)).classify(primaries(1)) for tail in ([], [nn.Softmax(1)])
    )
    assert twice[0].score == pytest.approx(once[0].score)


def test_a_module_in_training_is_evaluated_and_left_as_it_was():
    module = channel_means(nn.BatchNorm1d(3), nn.Dropout(0.9)).double()
    assert best(models.load(module), primaries(30)) == [0, 1, 2] * 10
    assert all(part.training for part in module.modules())
    assert not module[2].running_mean.any()


def test_images_are_streamed():
    taken = []

    def endless():
        while True:
            taken.append(1)
            yield flat(0)

    next(models.load(channel_means()).classify(endless(), batch_size=4))
    assert len(taken) <= 12 + 2 * core_count()


@pytest.mark.parametrize("batch", [None, torch.export.Dim("batch"), torch.export.Dim("batch", min=3, max=5)])
def test_an_exported_file_takes_any_count_and_size(tmp_path, batch):
    shapes = batch and ({0: batch},)
    path = export(tmp_path / "model.pt2", channel_means(), torch.zeros(4, 3, 6, 10), dynamic_shapes=shapes)
    assert best(models.load(str(path)), primaries(21)) == [0, 1, 2] * 7


def test_an_exported_file_carries_its_config(tmp_path):
    config = {"mean": [1, 0, 0], "std": [1, 1, 1], "label_names": ["red", "green", "blue"]}
    path = export(tmp_path / "model.pt2", channel_means(), torch.zeros(1, 3, 4, 4), config)
    [found] = models.load(path).classify(primaries(1))
    assert [prediction.name for prediction in found] == ["green", "blue", "red"]


def test_an_exported_grey_model_gets_grey(tmp_path):
    path = export(tmp_path / "model.pt2", nn.Flatten(), torch.zeros(1, 1, 2, 2))
    image = flat(0, 2, 2)
    image[1, 0] = 99
    assert best(models.load(path), [image]) == [2]


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(3), nn.Dropout()])
def test_a_file_exported_in_training_mode_is_refused(tmp_path, layer):
    module = channel_means(layer)
    with pytest.raises(BadInput, match="training mode"):
        models.load(export(tmp_path / "a.pt2", module, torch.zeros(2, 3, 4, 4)))
    assert best(
        models.load(export(tmp_path / "b.pt2", module.eval(), torch.zeros(2, 3, 4, 4))), primaries(3)
    ) == [0, 1, 2]


def test_other_files_are_refused(tmp_path):
    torch.save(channel_means(), tmp_path / "pickled.pt")
    (tmp_path / "text.pt2").write_text("no model")
    for name in ("pickled.pt", "text.pt2"):
        with pytest.raises(BadInput, match=r"torch\.export\.save"):
            models.load(tmp_path / name)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("timm/resnet18.a1_in1", "Did you mean resnet18.a1_in1k"),
        ("private/folder/net", "neither"),
        ("", "neither"),
        ("missing.pt2", "no model file"),
    ],
)
def test_an_unknown_model_is_named(model, message):
    with pytest.raises(NotFound, match=message):
        models.load(model)


@pytest.mark.parametrize("image", [flat(0)[..., 0], flat(0).astype(float), flat(0, 0), "cat.png"])
def test_only_rgb_bytes_are_taken(image):
    with pytest.raises(BadInput, match="mode='rgb'"):
        best(models.load(channel_means()), [image])


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (nn.Identity(), {}, "row of class scores"),
        (channel_means(nn.Linear(5, 2)), {}, "failed on a batch"),
        (channel_means(nn.Linear(3, 1)), {}, "one for each class"),
        (channel_means(nn.Threshold(9, float("nan"))), {}, "NaN"),
        (channel_means(), {"classes": ["one"]}, "scores 3 classes"),
        (channel_means(), {"device": "abacus"}, "abacus"),
        (42, {}, "not int"),
    ],
)
def test_a_model_that_cannot_classify_says_why(module, options, message):
    with pytest.raises(InvalidArgument, match=message):
        best(models.load(module, **options), primaries(2))


def test_a_missing_extra_says_how_to_get_it():
    code = "import sys; sys.modules['torch'] = None; import corevault_engine.inference.models"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "MissingExtra" in stderr
    assert "pip install '.[torch]'" in stderr
