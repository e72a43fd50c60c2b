"""`corevault screen`: score image files for adversarial perturbations. It needs no vault."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from corevault.cli.terminal import SOME_REFUSED, JsonFlag, counted, printable, progress, say, show, show_json
from corevault_engine.errors import InvalidArgument, NotFound

DEFAULT_RATE = 0.01


def screen(
    folder: Annotated[Path | None, typer.Argument(help="A folder, an archive or one image to score.")] = None,
    clean: Annotated[
        Path | None,
        typer.Option(
            help="Set the threshold from this folder of images that you trust. Alone, it prints it."
        ),
    ] = None,
    false_positive_rate: Annotated[
        float | None,
        typer.Option(help="With --clean: the share of clean images to flag.", show_default=str(DEFAULT_RATE)),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Flag scores above this, in place of the shipped threshold.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Flag images that look adversarially perturbed. It only advises: no file is changed."""
    _check_options(folder, clean, false_positive_rate, threshold)
    from corevault_engine.robustness.screening import THRESHOLD

    refused: list[dict[str, str]] = []
    if clean is not None:
        rate = DEFAULT_RATE if false_positive_rate is None else false_positive_rate
        threshold = _calibrated(clean, rate, refused)
    elif threshold is None:
        threshold = THRESHOLD
    images = [] if folder is None else _judge(folder, threshold, refused, as_json)
    if as_json:
        show_json({"threshold": threshold, "images": images, "refused": refused})
    elif folder is None:
        show(str(threshold))
    if refused:
        say(f"{counted(len(refused), 'file')} could not be read, and so not screened.")
        raise typer.Exit(SOME_REFUSED)


def _check_options(
    folder: Path | None, clean: Path | None, rate: float | None, threshold: float | None
) -> None:
    if folder is None and clean is None:
        raise InvalidArgument("Name a folder to screen, or give --clean FOLDER to find a threshold.")
    if rate is not None and clean is None:
        raise InvalidArgument(
            "--false-positive-rate is measured on images that you trust. Add --clean FOLDER."
        )
    if threshold is not None and clean is not None:
        raise InvalidArgument("--clean sets the threshold. Give only one of --clean and --threshold.")
    if threshold is not None and not math.isfinite(threshold):
        raise InvalidArgument(f"--threshold is {threshold}. Give a number.")
    if folder is not None and clean is not None:
        from corevault_engine.images.folders import walk

        walk(folder)  # a wrong path is refused now, not after calibrating


def _calibrated(clean: Path, rate: float, refused: list[dict[str, str]]) -> float:
    from corevault_engine.robustness.screening import calibrate, images_needed

    images_needed(rate)
    scores = [score for _, score in _scores(clean, "Calibrating", refused) if not math.isnan(score)]
    threshold = math.ceil(calibrate(scores, rate) * 1000) / 1000  # upwards, so that the rate still holds
    say(
        f"From {counted(len(scores), 'clean image')}, a false-positive rate of {rate * 100:g}% takes a "
        f"threshold of {threshold}. Give it to --threshold here, or to --max-score in ls."
    )
    return threshold


def _judge(
    folder: Path, threshold: float, refused: list[dict[str, str]], as_json: bool
) -> list[dict[str, object]]:
    """Prints a line for each image at once, or else keeps them for the JSON."""
    images: list[dict[str, object]] = []
    verdicts: Counter[str] = Counter()
    for name, score in _scores(folder, "Screening", refused):
        verdict = "unjudged" if math.isnan(score) else "flagged" if score > threshold else "passed"
        verdicts[verdict] += 1
        if as_json:
            images.append({"name": name, "score": score, "verdict": verdict})
        else:
            show(f"{verdict:8} {score:8.3f}  {printable(name)}")
    say(
        f"{verdicts['flagged']:,} of {counted(verdicts.total(), 'image')} flagged, above {threshold}."
        + (f" {verdicts['unjudged']:,} too small to judge." if verdicts["unjudged"] else "")
    )
    return images


def _scores(source: Path, activity: str, refused: list[dict[str, str]]) -> Iterator[tuple[str, float]]:
    from corevault_engine.images.folders import count
    from corevault_engine.images.items import Notice, Refusal
    from corevault_engine.robustness.screened_files import Attachment, score_files

    outcomes, found = score_files(source), False
    with progress(activity, count(source)) as advance:
        for outcome in outcomes:
            if isinstance(outcome, Notice):
                say(outcome.message)
                continue
            advance(1)
            if isinstance(outcome, Attachment):
                continue
            found = True
            if isinstance(outcome, Refusal):
                name = printable(source / outcome.name if source.is_dir() else outcome.name)
                say(f"{name}: {outcome.error}")
                refused.append({"name": name, "error": str(outcome.error)})
            else:
                yield outcome
    if not found:
        raise NotFound(f"There are no images in {printable(source)}. Check the path.")
