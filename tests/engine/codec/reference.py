"""A slow decoder that follows docs/format-cores.md step by step, and shares no code with the codec."""

import struct
from itertools import product

import numpy as np
from numpy import float32 as f32

from corevault_engine.codec.model import TABLES_FILE

TABLES = dict(np.load(TABLES_FILE))


def absorb(digest, *values):
    for value in values:
        digest = (digest * 31421 + int(value)) % 65536
    return digest


def rotate(a, b, tangent):
    cosine = (f32(1) - tangent * tangent) / (f32(1) + tangent * tangent)
    sine = (tangent + tangent) / (f32(1) + tangent * tangent)
    return a * cosine + b * sine, b * cosine - a * sine


def wrap(value):
    return (value + 32768) % 65536 - 32768


class Stream:
    def __init__(self, words, lanes, frequencies):
        self.states = [words[2 * i] + (words[2 * i + 1] << 16) for i in range(lanes)]
        self.words = words[2 * lanes :][::-1]
        self.frequencies, self.ends = frequencies.tolist(), frequencies.cumsum(1, int)

    def pull(self, lane, table):
        state = self.states[lane]
        symbol = int(np.searchsorted(self.ends[table], state % 2048, "right"))
        frequency = self.frequencies[table][symbol]
        state = frequency * (state // 2048) + state % 2048 - (int(self.ends[table, symbol]) - frequency)
        self.states[lane] = state if state >= 65536 else state << 16 | self.words.pop()
        return wrap(self.words.pop(0)) if symbol == 128 else (symbol + 128) % 256 - 128


def read_slice(stream, levels, patches, means, skip):
    values, trellis = np.zeros(len(levels), int), [0] * 16
    starts = [p for p in range(0, len(levels), 16) if not (skip and (levels[p : p + 16] < 4).all())]
    for group, start in enumerate(starts):
        for p in range(start, min(start + 16, patches)):
            lane, odd = (16 * group + p % 16) % len(stream.states), trellis[p % 16] % 2
            if means:
                values[p] = stream.pull(lane, 82 + levels[p])
            else:
                index = stream.pull(lane, 2 * levels[p] + odd)
                values[p] = wrap(2 * index - np.sign(index) * odd)
                trellis[p % 16] = trellis[p % 16] // 2 ^ 5 * odd ^ 2 * (index % 2)
    return values


def read_core(words, channels, rows, cols, digest):
    patches, padded = rows * cols, -(-rows * cols // 16) * 16
    size = "small" if patches < 128 else "large"
    stream = Stream(words, 1 if patches < 128 else 32, TABLES[f"{size}_frequencies"])
    core, history, dropped = np.zeros((64 * channels, padded), int), np.zeros((384, padded), int), set()
    for s in range(64 * channels):
        before = [s - 1] * (s % 8 > 0) + [s - 8] * (s % 64 >= 8) + [s - 64]
        mode = stream.pull(0, 123 + 4 * (s >= 64) + len(dropped.intersection(before)))
        if mode == 32:
            dropped.add(s)
            continue
        weights = TABLES[f"{size}_weights"][s].astype(int)
        expected = np.minimum(weights[:16] @ history[TABLES[f"{size}_parents"][s]] + weights[16], 65535)
        octaves = f32(expected).view(np.int32) >> 16
        levels = np.clip((octaves + 32 * (mode // 2) - 16640) * 3 // 128, 0, 39)
        core[s] = read_slice(stream, levels, patches, s % 64 == 0, mode % 2)
        history[2 * s] = np.minimum(abs(core[s]), 127)
        wide = np.pad(history[2 * s], 64)
        history[2 * s + 1] = np.minimum(sum(wide[64 + d :][:padded] for d in (-1, 1, -cols, cols)), 255)
        sums = [absorb(0, *core[s, lane::16]) for lane in range(16)]
        digest = absorb(digest, sum((5006 * lane + 1) * sums[lane] for lane in range(16)))
    assert not stream.words
    assert set(stream.states) == {65536 + digest}
    core = core[:, :patches].reshape(-1, rows, cols)
    for means, r, c in product(core[::64], range(rows), range(cols)):
        left, up = means[r, c - 1], means[r - 1, c]
        guess = (
            sorted([left, up, left + up - means[r - 1, c - 1]])[1] if r and c else up if r else left * (c > 0)
        )
        means[r, c] = wrap(means[r, c] + guess)
    return f32(core)


def synthesise_axis(s, lapped):
    """(frequency, patch, ...) to (sample, patch, ...)."""
    a, b, c = s[0] + s[4], s[0] - s[4], s[2] + s[6]
    d = (s[2] - s[6]) * f32(1.414213562) - c
    p, m, u, v = s[5] + s[3], s[5] - s[3], s[1] + s[7], s[1] - s[7]
    z = (m + v) * f32(1.847759065)
    o0 = u + p
    o1 = z - m * f32(2.613125930) - o0
    o2 = (u - p) * f32(1.414213562) - o1
    odd, even = np.array([o0, o1, o2, z - v * f32(1.082392200) - o2]), np.array([a + c, b + d, b - d, a - c])
    x = np.concatenate([even + odd, (even - odd)[::-1]])
    gap = x[:3:-1, :-1] - x[:4, 1:]
    for i, row in enumerate(TABLES["filters"][1] if lapped else ()):
        change = (gap[0] * row[0] + gap[1] * row[1]) + (gap[2] * row[2] + gap[3] * row[3])
        x[7 - i, :-1] += change
        x[i, 1:] -= change
    return x


def read_cores(data, at, flags, channels):
    colour = f32(np.array([[1, 1, 1], [1, 0, -2], [1, -1, 1]]) / np.sqrt([3, 2, 6]))
    for i, j in ((0, 1), (0, 2), (1, 2)) if channels == 3 else ():
        tangent = f32(struct.unpack_from("b", data, at)[0] / 128)
        colour[:, i], colour[:, j] = rotate(colour[:, i], colour[:, j], tangent)
        at += 1
    format, number, turns = "ht" if flags & 1 else "tt", -1, []
    for byte in data[at + 1 : at + 1 + data[at]]:
        angle = byte % 32 - 16
        number += (byte // 32 + 1) * (1 if angle else 8)
        pairs = TABLES[f"{format}_pairs"][slice(*TABLES[f"{format}_starts"][number : number + 2])]
        turns += [
            (i, j, f32(angle * (abs(angle) + 8) / 1024)) for i, j in pairs if angle and j < 64 * channels
        ]
    return colour, turns, at + 1 + data[at]


def decode(data):
    flags, start = data[1], 10 if data[1] & 8 else 4
    height, width = (size + 1 for size in struct.unpack_from("<II" if flags & 8 else "BB", data, 2))
    channels, lapped = 3 if flags & 2 else 1, flags >> 2 & 1
    colour, turns, at = read_cores(data, start, flags, channels)
    digest = absorb(0, flags & 7, height, width, *data[start:at])
    down, across = (8 * -(-size // (8 * -(-size // 512))) for size in (height, width))
    corners = list(product(range(0, height, down), range(0, width, across)))
    image = np.empty((height, width, channels), np.uint8)
    for top, left in corners:
        length = len(data) - at
        if (top, left) != corners[-1]:
            length, at = int.from_bytes(data[at : at + 3], "little"), at + 3
        code, *words = struct.unpack_from(f"<{length // 2}H", data, at)
        at, tile = at + length, image[top : top + down, left : left + across]
        rows, cols = -(-tile.shape[0] // 8), -(-tile.shape[1] // 8)
        core = read_core(words, channels, rows, cols, digest + code)
        for i, j, tangent in turns[::-1]:
            core[i], core[j] = rotate(core[i], core[j], -tangent)
        scales = TABLES["gains"][1, lapped] * f32((4096 + code % 4096) * 2.0 ** (code // 4096 - 18))
        core = core.reshape(channels, 8, 8, rows, cols) * scales.reshape(8, 8, 1, 1)
        core = synthesise_axis(core.transpose(2, 4, 0, 1, 3), lapped)  # x, column, channel, y, row
        planes = synthesise_axis(core.transpose(3, 4, 2, 1, 0), lapped).transpose(2, 1, 0, 3, 4)
        planes = planes.reshape(channels, 8 * rows, 8 * cols, 1)[:, : tile.shape[0], : tile.shape[1]]
        if channels == 3:
            planes = [planes[0] * colour[:, 0] + planes[1] * colour[:, 1] + planes[2] * colour[:, 2]]
        tile[:] = np.clip(planes[0] + f32(128.5), 0, 255)
    return image if channels == 3 else image[..., 0]
