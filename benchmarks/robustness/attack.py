"""Fill the cache with attacked copies, made by the Adversarial Robustness Toolbox. Resumable.

Exits 0 when the cache is complete, and 3 when `--seconds` ran out first.
"""

import functools
import io
import random
import sys
import time

import numpy as np
import torch
from art.attacks import evasion
from art.estimators.classification import PyTorchClassifier
from PIL import Image

from benchmarks.robustness import corpus as data
from benchmarks.robustness.corpus import FEW, FIGURE_7, PATCH_SCALES, SOME, TABLE_4, TABLE_6, read, to_pixels
from benchmarks.robustness.victim import as_batch, as_levels, victim
from corevault_engine.files import write_atomically

NORMS = {"linf": np.inf, "l2": 2}
TOASTER = 859
PATCH_ROUNDS = 5


class Classifier(PyTorchClassifier):
    """Remembers its latest predictions, because the attacks ask for the same ones again and again."""

    @functools.lru_cache(maxsize=4)  # noqa: B019
    def _logits(self, values, shape):
        return super().predict(np.frombuffer(values, np.float32).reshape(shape).copy(), batch_size=4)

    def predict(self, x, **_):
        return self._logits(x.astype(np.float32).tobytes(), x.shape).copy()


@functools.cache
def classifier(model="resnet"):
    loss = torch.nn.CrossEntropyLoss()
    return Classifier(victim(model), loss, (3, 299, 299), 1000, clip_values=(0, 1), device_type="cpu")


def perturbation(attack, pixels):
    batch = as_batch(pixels)
    return as_levels(attack.generate(batch) - batch)


def amplified(pixels, change, level):
    """`level` is a strength, or "N-255" for a largest change of N grey levels."""
    if not change.any():
        return pixels
    if isinstance(level, str):
        return to_pixels(pixels + change * (int(level.split("-")[0]) / np.abs(change).max()))
    gain = level * np.linalg.norm(pixels.astype(np.float32)) / np.linalg.norm(change)
    for _ in range(2):  # clipping takes some of the strength away
        gain *= level / data.strength(pixels, np.clip(pixels + gain * change, 0, 255))
    return to_pixels(pixels + gain * change)


def fgm(norm, pixels, model="resnet"):
    attack = evasion.FastGradientMethod(classifier(model), norm=NORMS[norm], eps=1 / 255)
    return perturbation(attack, pixels)


def bim(norm, level, pixels, model="resnet"):
    """Ten steps of a sixth of the radius, the defaults of the library that the paper used."""
    batch = as_batch(pixels)
    if isinstance(level, str):
        radius = int(level.split("-")[0]) / 255
    elif norm == "linf":
        radius = 2 * level * float(np.sqrt(np.mean(batch**2)))  # the steps fill about half of the box
    else:
        radius = 2 * level * float(np.linalg.norm(batch))
    attack = evasion.ProjectedGradientDescent(
        classifier(model), NORMS[norm], radius, radius / 6, max_iter=10, verbose=False
    )
    return perturbation(attack, pixels)


def carlini_wagner(pixels):
    attack = evasion.CarliniL2Method(
        classifier(), binary_search_steps=1, max_iter=6, initial_const=10, max_halving=3, max_doubling=2,
        verbose=False,
    )  # fmt: skip
    return perturbation(attack, pixels)


def deepfool(pixels):
    return perturbation(evasion.DeepFool(classifier(), 6, 0.02, nb_grads=3, verbose=False), pixels)


def elastic_net(pixels):
    attack = evasion.ElasticNet(
        classifier(), binary_search_steps=1, max_iter=8, initial_const=3, verbose=False
    )
    return perturbation(attack, pixels)


def train_universal(corpus, norm):
    batch = as_batch(*map(read, corpus.pngs(fitted=True)[:50]))
    radius = 12 / 255 if norm == "linf" else 0.08 * float(np.linalg.norm(batch)) / np.sqrt(len(batch))
    inner = {"norm": NORMS[norm], "eps": radius, "eps_step": radius / 3, "max_iter": 2, "verbose": False}
    attack = evasion.UniversalPerturbation(
        classifier(), "pgd", inner, max_iter=1, eps=radius, norm=NORMS[norm], verbose=False
    )
    attack.generate(batch)
    return as_levels(attack.noise)


def patch_attack():
    return evasion.AdversarialPatchPyTorch(
        classifier(), scale_min=0.3, scale_max=0.9, learning_rate=0.05, max_iter=1, batch_size=2,
        patch_shape=(3, 100, 100), verbose=False,
    )  # fmt: skip


def train_patch(corpus, finished_rounds):
    attack = patch_attack()
    if finished_rounds:
        attack.reset_patch(np.load(corpus.cache / f"patch-{finished_rounds}.npy"))
    batch = as_batch(*map(read, corpus.pngs(fitted=True)))
    return attack.generate(batch, np.full(len(batch), TOASTER))[0]


def last_patch(corpus):
    return np.load(corpus.cache / f"patch-{PATCH_ROUNDS}.npy")


def patched(pixels, patch, scale):
    return to_pixels(as_levels(patch_attack().apply_patch(as_batch(pixels), scale, patch)))


def save(path, write):
    buffer = io.BytesIO()
    write(buffer)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, buffer.getvalue(), durable=False)


def seed(path):
    random.seed(path.name)
    np.random.seed(random.getrandbits(32))
    torch.manual_seed(random.getrandbits(32))


def copies(corpus, paths, attack, levels, craft, apply=amplified):
    """Attack each image once and keep it at several levels. Yields after each piece of work."""
    for path in paths:
        missing = [level for level in levels if not corpus.copy(path, attack, level).exists()]
        if missing:
            seed(path)
            pixels = read(path)
            change = craft(pixels)
            for level in missing:
                image = Image.fromarray(apply(pixels, change, level))
                save(corpus.copy(path, attack, level), functools.partial(image.save, format="PNG"))
            yield attack


def trained(path, train):
    if not path.exists():
        seed(path)
        save(path, functools.partial(np.save, arr=train()))
        yield path.stem


def work(corpus):
    partial = functools.partial
    held_out = corpus.pngs(fitted=False)
    few, fitted = held_out[:FEW], corpus.pngs(fitted=True)
    fitted_photos, photos = corpus.jpegs(fitted=True), corpus.jpegs(fitted=False)

    def sweep(attack):
        return (*FIGURE_7, TABLE_6[attack], TABLE_4[attack])

    # For fitting.
    yield from copies(corpus, fitted + fitted_photos, "fgm-linf", ["8-255"], partial(fgm, "linf"))
    yield from copies(corpus, fitted, "fgm-l2", [TABLE_6["fgm-l2"]], partial(fgm, "l2"))
    for paths in (fitted[:60], fitted_photos[:25]):
        yield from copies(corpus, paths, "bim-linf", ["8-255"], partial(bim, "linf", "8-255"))
    yield from copies(corpus, fitted[60:], "native-fgm-linf", ["8-255"], partial(fgm, "linf", model="native"))
    # Held out.
    levels = ["8-255", "4-255", "2-255", TABLE_6["fgm-linf"]]
    yield from copies(
        corpus, few, "fgm-linf", [*levels, *FIGURE_7, TABLE_4["fgm-linf"]], partial(fgm, "linf")
    )
    yield from copies(corpus, held_out + photos, "fgm-linf", levels, partial(fgm, "linf"))
    for level in ("8-255", TABLE_6["bim-linf"]):
        yield from copies(corpus, held_out, "bim-linf", [level], partial(bim, "linf", level))
    yield from copies(corpus, few, "fgm-l2", sweep("fgm-l2"), partial(fgm, "l2"))
    yield from copies(corpus, held_out[:SOME], "fgm-l2", [TABLE_6["fgm-l2"]], partial(fgm, "l2"))
    for attack, craft in (("deepfool", deepfool), ("cw", carlini_wagner), ("ead", elastic_net)):
        yield from copies(corpus, few, attack, sweep(attack), craft)
    for norm in NORMS:
        attack, path = f"universal-{norm}", corpus.cache / f"universal-{norm}.npy"
        yield from trained(path, partial(train_universal, corpus, norm))
        for paths, levels in ((few, sweep(attack)), (held_out[:SOME], [TABLE_6[attack]])):
            yield from copies(corpus, paths, attack, levels, lambda _, path=path: np.load(path))
    for finished in range(PATCH_ROUNDS):
        yield from trained(corpus.cache / f"patch-{finished + 1}.npy", partial(train_patch, corpus, finished))
    yield from copies(corpus, held_out[:SOME], "patch", PATCH_SCALES, lambda _: last_patch(corpus), patched)
    for norm in NORMS:
        for level in sweep(f"bim-{norm}"):
            yield from copies(corpus, few, f"bim-{norm}", [level], partial(bim, norm, level))
    yield from copies(corpus, photos[:FEW], "bim-linf", ["8-255"], partial(bim, "linf", "8-255"))
    # The paper's model, which the detector was not fitted to.
    on_inception = partial(fgm, "linf", model="inception"), partial(bim, "linf", "8-255", model="inception")
    yield from copies(corpus, few, "inception-fgm-linf", ["8-255"], on_inception[0])
    yield from copies(corpus, few[:10], "inception-bim-linf", ["8-255"], on_inception[1])


def main():
    parser = data.parser(__doc__)
    parser.add_argument("--seconds", type=float, default=np.inf, help="start no new work after this long")
    arguments = parser.parse_args()
    start = time.monotonic()
    for done in work(data.corpus_of(arguments)):
        if time.monotonic() - start > arguments.seconds:
            print(f"Stopped in {done}. Run the command again to go on.", file=sys.stderr)
            return 3
    return 0


if __name__ == "__main__":
    sys.exit(main())
