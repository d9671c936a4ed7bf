"""Draws the main results that `python -m benchmarks --json FILE` saved, as an SVG bar chart."""

import argparse
import statistics
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

from .results import Result, load

# Each bar's title, its size, and the row's name in the benchmark. A geometric mean has instead the
# labels of its rows. The choice is fixed, so a bar is drawn whether we win or lose.
_SIGMOID, _SOFTMAX = "Sigmoid mean loss and gradient", "Softmax mean loss and gradient"
_AUTOGRAD = "Autograd softmax loss and backward"
_SPEECH = "T=500, N=32, C=32, S=100"
_POOLED = "32 x 64 x 112 x 112, 3x3/2, padding 1"
_ACTIVATIONS = {"dtype": "float32", "elements": 2**20}
BARS: list[tuple[str, str, str | dict[str, object]]] = [
    ("Sigmoid loss + gradient", "2^20", f"{_SIGMOID}, 2^20"),
    ("Huber loss + gradient", "2^20", "`huber_loss`, mean loss and gradient, 2^20"),
    ("Softmax loss + gradient", "64 x 10", f"{_SOFTMAX}, 64 x 10"),
    ("Softmax loss + gradient", "4096 x 1000", f"{_SOFTMAX}, 4096 x 1000"),
    ("Softmax loss + gradient", "512 x 50257", f"{_SOFTMAX}, 512 x 50257"),
    ("The same, pylossops.torch", "512 x 50257", f"{_AUTOGRAD}, 512 x 50257"),
    ("CTC loss + gradient", "500 frames", f"`ctc_loss`, mean loss and gradient, {_SPEECH}"),
    ("Activations", "2^20", _ACTIVATIONS | {"gradient": False}),
    ("Activation gradients", "2^20", _ACTIVATIONS | {"gradient": True}),
    ("Max pooling", "3x3, stride 2", f"Max pooling, {_POOLED}"),
    ("Max pooling gradient", "3x3, stride 2", f"Max pooling gradient, {_POOLED}"),
]

WIDTH, MARGIN, TOP, PITCH, THICKNESS = 760, 16, 60, 24, 15
ORIGIN, LONGEST = 300, 225  # which leaves room on the right for the longest name of a peer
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


@dataclass(frozen=True)
class Bar:
    title: str
    size: str
    ratio: float
    against: str


def bars_of(results: list[Result]) -> list[Bar]:
    """Warns of each bar that has no row with a peer, and leaves it out."""
    bars = []
    for title, size, wanted in BARS:
        if isinstance(wanted, str):
            rows = [row for row in results if row.name == wanted]
        else:
            rows = [row for row in results if wanted.items() <= row.labels.items()]
        ratios = [row.ratio for row in rows if row.ratio]
        if not ratios:
            print(f"Left out, as no peer was timed: {title}, {size}", file=sys.stderr)
        elif isinstance(wanted, str):
            bars.append(Bar(title, size, ratios[0], f"vs {rows[0].fastest_peer}"))
        else:
            size = f"geomean of {len(ratios)}, {size}"
            bars.append(Bar(title, size, statistics.geometric_mean(ratios), "vs the best for each"))
    return bars


def draw(bars: list[Bar], setting: str) -> str:
    scale = LONGEST / max(1, *(bar.ratio for bar in bars))
    bottom, parity = TOP + PITCH * len(bars), ORIGIN + scale
    height, heading = bottom + 26, "Speed-up over the fastest other library"
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{heading}</title><style>{STYLE}</style>",
        f'<rect class="card" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6"/>',
        f'<text class="strong" x="{MARGIN}" y="26">{heading}</text>',
        f'<text class="faint" x="{MARGIN}" y="44">float32 on the CPU; {escape(setting)}</text>',
    ]
    for row, bar in enumerate(bars):
        top, length = TOP + PITCH * row + 4, bar.ratio * scale
        baseline, after = top + THICKNESS - 3, max(ORIGIN + length, parity) + 6
        ratio = f"{bar.ratio:.1f}x" if bar.ratio >= 1.1 else f"{bar.ratio:.2f}x"
        shapes += [
            f'<text x="{MARGIN}" y="{baseline}">{bar.title}</text>',
            f'<text class="faint" x="{ORIGIN - 8}" y="{baseline}" text-anchor="end">'
            f"{bar.size}</text>",
            f'<rect class="bar" x="{ORIGIN}" y="{top}" width="{length:.1f}" height="{THICKNESS}"/>',
            f'<text x="{after:.1f}" y="{baseline}"><tspan class="strong">{ratio}</tspan>'
            f'<tspan class="faint" dx="6">{escape(bar.against)}</tspan></text>',
        ]
    shapes += [
        f'<line x1="{parity:.1f}" y1="{TOP - 2}" x2="{parity:.1f}" y2="{bottom + 2}"/>',
        f'<text class="faint" x="{parity:.1f}" y="{bottom + 16}" text-anchor="middle">1x</text>',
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
    bars = bars_of([result for result in saved if result.setting in chosen])
    if not bars:
        parser.error(f"{options.file} has none of the chart's rows")
    options.svg.write_text(draw(bars, chosen[0]))


if __name__ == "__main__":
    main()
