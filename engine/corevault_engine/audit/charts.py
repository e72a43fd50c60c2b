"""The report's charts, as inline SVG and PNG."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from PIL import Image, ImageOps

from corevault_engine.audit.report import Linkage, Nmi

ORANGE, BLUE, GREY = "#c8500a", "#1f5fa8", "#858d96"
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 406, 30, 150
_BINS = 30


def picture(png: str, description: str) -> str:
    """`png` is in base64."""
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{escape(png)}">'


def heat_map(nmi: Nmi) -> str:
    matrix = np.array(nmi.matrix)
    low, high = matrix.min(), matrix.max()
    levels = (255 * (matrix - low) / ((high - low) or 1)).astype(np.uint8)
    file = io.BytesIO()
    ImageOps.colorize(Image.fromarray(levels), "#f2f6fb", "#0a2a52").save(file, "PNG")
    image = picture(base64.b64encode(file.getvalue()).decode(), "NMI between every two windows")
    scale = f'<div class="scale"><span>{low:.4f}</span><i></i><span>{high:.4f}</span></div>'
    return f'<div class="heat">{image}{scale}</div>'


def distributions(nmi: Nmi) -> str:
    series = {"neighbours": nmi.neighbours, "unrelated": nmi.unrelated, "random bytes": nmi.random}
    colours = dict(zip(series, (ORANGE, BLUE, GREY), strict=True))
    edges = _edges([value for values in series.values() for value in values])
    heights = {name: np.histogram(values, edges)[0] / len(values) for name, values in series.items()}
    top = max(shares.max() for shares in heights.values())
    shapes = [_steps((heights[name] / top).tolist(), colours[name]) for name in reversed(series)]
    return _chart(shapes, colours, edges[0], edges[-1], "NMI")


def against_null(link: Linkage, label: str) -> str:
    edges = _edges([*link.null, link.observed])
    counts = np.histogram(link.null, edges)[0]
    x = _LEFT + (_RIGHT - _LEFT) * (link.observed - edges[0]) / (edges[-1] - edges[0])
    mark = f'<path d="M{x:.1f} {_TOP}V{_BOTTOM}" stroke="{ORANGE}" stroke-width="3"/>'
    colours = {"true pairs": ORANGE, "random pairings": BLUE}
    return _chart([_steps((counts / counts.max()).tolist(), BLUE), mark], colours, edges[0], edges[-1], label)


def byte_values(shares: Sequence[float]) -> str:
    top = max(2.0, *shares)
    y = _BOTTOM - (_BOTTOM - _TOP) / top
    even = f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="{BLUE}" stroke-dasharray="4 4"/>'
    steps = _steps([share / top for share in shares], ORANGE)
    return _chart([steps, even], {"found": ORANGE, "even": BLUE}, 0, 255, "byte value")


def _edges(values: Sequence[float]) -> list[float]:
    low, high = min(values), max(values)
    margin = 0.03 * (high - low) or 1e-3
    edges: list[float] = np.linspace(max(low - margin, 0), high + margin, _BINS + 1).tolist()
    return edges


def _steps(heights: Sequence[float], colour: str) -> str:
    """A histogram's outline, for heights from 0 to 1."""
    width = (_RIGHT - _LEFT) / len(heights)
    moves = "".join(f"V{_BOTTOM - height * (_BOTTOM - _TOP):.1f}h{width:.3f}" for height in heights)
    paint = f'fill="{colour}" fill-opacity=".14" stroke="{colour}"'
    return f'<path d="M{_LEFT} {_BOTTOM}{moves}V{_BOTTOM}" {paint}/>'


def _chart(shapes: Sequence[str], legend: Mapping[str, str], low: float, high: float, label: str) -> str:
    parts = [*shapes, f'<path d="M{_LEFT} {_BOTTOM}H{_RIGHT}" stroke="#333"/>']
    unit = 10 ** np.floor(np.log10((high - low) / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= high - low)
    for value in step * np.arange(np.ceil(low / step), np.floor(high / step) + 1):
        x = _LEFT + (_RIGHT - _LEFT) * (value - low) / (high - low)
        parts.append(f'<path d="M{x:.0f} {_BOTTOM}v4" stroke="#333"/>')
        parts.append(f'<text x="{x:.0f}" y="{_BOTTOM + 18}" text-anchor="middle">{value:g}</text>')
    for index, (name, colour) in enumerate(legend.items()):
        x = _LEFT + 125 * index
        parts.append(f'<rect x="{x}" y="6" width="11" height="11" fill="{colour}"/>')
        parts.append(f'<text x="{x + 16}" y="16">{escape(name)}</text>')
    parts.append(f'<text x="220" y="{_BOTTOM + 37}" text-anchor="middle">{escape(label)}</text>')
    title = escape(f"{label}: {', '.join(legend)}")
    return f'<svg viewBox="0 0 440 194" role="img" aria-label="{title}">{"".join(parts)}</svg>'
