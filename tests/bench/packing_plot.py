"""Draws size against time to the first kernel, on logarithmic axes, as SVG."""

import math
from html import escape

WIDTH, HEIGHT = 760, 540
LEFT, RIGHT, TOP, BOTTOM = 70, 730, 20, 490
OURS, THEIRS, GRID = "#c2410c", "#374151", "#e5e7eb"


class Axis:
    def __init__(self, low, high, start, end):
        self.low, self.high = math.log10(low), math.log10(high)
        self.start, self.end = start, end

    def __call__(self, value):
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start))

    def ticks(self):
        return [10.0**power for power in range(math.ceil(self.low), math.floor(self.high) + 1)]


def text(x, y, words, anchor="middle", colour=THEIRS):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def plot(points):
    """Each point is a label, bytes, seconds, and whether to highlight it."""
    _, sizes, times, _ = zip(*points, strict=True)
    x = Axis(min(times) / 3, max(times) * 40, LEFT, RIGHT)  # with room for the labels
    y = Axis(min(sizes) / 1.3, max(sizes) * 1.3, BOTTOM, TOP)
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for tick in x.ticks():
        parts.append(f'<path d="M{x(tick)} {TOP}V{BOTTOM}" stroke="{GRID}"/>')
        parts.append(text(x(tick), BOTTOM + 18, f"{tick * 1e3:g} ms"))
    for tick in y.ticks():
        parts.append(f'<path d="M{LEFT} {y(tick)}H{RIGHT}" stroke="{GRID}"/>')
        parts.append(text(LEFT - 8, y(tick) + 4, f"{tick / 1e6:g} MB", "end"))
    parts.append(
        text(WIDTH // 2, HEIGHT - 10, "Time to open the store and load one kernel with HIP")
    )

    for label, size, seconds, highlighted in points:
        colour = OURS if highlighted else THEIRS
        parts.append(f'<circle cx="{x(seconds)}" cy="{y(size)}" r="4" fill="{colour}"/>')
        parts.append(text(x(seconds) + 9, y(size) + 4, label, "start", colour))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
    return "\n".join([opening + 'font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])
