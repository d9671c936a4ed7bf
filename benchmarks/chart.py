"""Draws the main results that `python -m benchmarks --json FILE` saved, as an SVG bar chart."""

import argparse
import math
from html import escape
from pathlib import Path

from .headlines import Headline, headlines_of
from .results import load

WIDTH, MARGIN, TOP, PITCH, THICKNESS = 780, 16, 60, 21, 13
# Bars start at 1x, on a logarithmic scale. There is room for 0.5x, and for a peer's name.
PARITY, DOUBLING = 350, 48
# It has its own background, as a page's theme need not be the one that the browser prefers.
STYLE = """
text { font: 13px "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.strong { font-weight: bold } .faint { fill: #59636e; font-size: 12px }
.card { fill: #ffffff; stroke: #d1d9e0 } .bar { fill: #4493f8 } line { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .faint { fill: #9198a1 }
  .card { fill: #0d1117; stroke: #3d444d } .bar { fill: #1f6feb } line { stroke: #f0f6fc }
}
"""


def draw(bars: list[Headline], setting: str) -> str:
    bottom = TOP + PITCH * len(bars)
    height, heading = bottom + 26, "Speed-up over the fastest other library"
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{heading}</title><style>{STYLE}</style>",
        f'<rect class="card" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6"/>',
        f'<text class="strong" x="{MARGIN}" y="26">{heading}</text>',
        f'<text class="faint" x="{MARGIN}" y="44">float32 on the CPU, losses with their gradients;'
        f" {escape(setting)}; logarithmic scale</text>",
    ]
    for row, bar in enumerate(bars):
        top, end = TOP + PITCH * row + 4, PARITY + DOUBLING * math.log2(bar.ratio)
        baseline, (left, right) = top + THICKNESS - 2, sorted([PARITY, end])
        shapes += [
            f'<text x="{MARGIN}" y="{baseline}">{bar.title}</text>',
            f'<text class="faint" x="{PARITY - DOUBLING}" y="{baseline}" text-anchor="end">'
            f"{bar.size}</text>",
            f'<rect class="bar" x="{left:.1f}" y="{top}" width="{right - left:.1f}"'
            f' height="{THICKNESS}"/>',
            f'<text x="{right + 6:.1f}" y="{baseline}"><tspan class="strong">{bar.ratio_text}'
            f'</tspan><tspan class="faint" dx="6">vs {escape(bar.peer)}</tspan></text>',
        ]
    shapes.append(f'<line x1="{PARITY}" y1="{TOP - 2}" x2="{PARITY}" y2="{bottom + 2}"/>')
    shapes += [
        f'<text class="faint" x="{PARITY + DOUBLING * power}" y="{bottom + 16}"'
        f' text-anchor="middle">{2**power}x</text>'
        for power in range(6)
    ]
    return "\n".join([*shapes, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--setting", default="", help='picks one of several runs, as "2 threads"')
    options = parser.parse_args()
    saved = load(options.file)
    settings = list(dict.fromkeys(result.setting for result in saved))
    chosen = [setting for setting in settings if options.setting in setting]
    if len(chosen) != 1:
        parser.error(f"--setting must be part of exactly one of {settings}")
    bars = headlines_of([result for result in saved if result.setting in chosen])
    if not bars:
        parser.error(f"{options.file} has none of the chart's rows")
    options.svg.write_text(draw(bars, chosen[0]))


if __name__ == "__main__":
    main()
