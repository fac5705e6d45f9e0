"""Draws a race as SVG: a row for each case, with each peer's time as a multiple of Headrace's."""

import math
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

from engines import ENGINES
from results import Heat

WIDTH, LEFT, RIGHT, TOP, BOTTOM, ROW = 860, 190, 690, 84, 52, 20
INK, FAINT, GRID = "#1f2328", "#59636e", "#d9dee3"
# Each has a shape too, for those who cannot tell the colours apart.
MARKS = {
    "tensorflow": ("#e69f00", "M-5-5H5V5H-5Z"),
    "xla": ("#cc79a7", "M0 6L-6-5H6Z"),
    "litert": ("#009e73", "M0-6L6 5H-6Z"),
    "onnxruntime": ("#56b4e9", "M0-7L7 0L0 7L-7 0Z"),
    "openvino": ("#4b3fa7", "M-5.5 0A5.5 5.5 0 1 0 5.5 0A5.5 5.5 0 1 0-5.5 0Z"),
}


class Drawing:
    def __init__(self, title: str, height: int) -> None:
        self.root = ElementTree.Element(
            "svg",
            {"font-family": "Helvetica, Arial, sans-serif", "font-size": "13"},
            xmlns="http://www.w3.org/2000/svg",
            width=str(WIDTH),
            viewBox=f"0 0 {WIDTH} {height}",
        )
        self.add("title").text = title
        self.add("rect", width=WIDTH, height=height, rx=6, fill="white")

    def add(self, tag: str, **attributes: object) -> ElementTree.Element:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        return ElementTree.SubElement(self.root, tag, named)

    def text(self, x: int, y: int, text: str, fill: str = INK, **style: object) -> None:
        """`y` is the middle of the line."""
        self.add("text", x=x, y=y + 4, fill=fill, **style).text = text

    def mark(self, x: int, y: int, engine: str) -> None:
        colour, outline = MARKS[engine]
        self.add("path", d=outline, transform=f"translate({x} {y})", fill=colour, stroke="white")


def multiples(heat: Heat) -> dict[str, float]:
    ours = heat.figures.get("headrace")
    return {peer: heat.figures[peer] / ours for peer in MARKS if ours and peer in heat.figures}


def draw(title: str, sections: Mapping[str, Sequence[Heat]]) -> str:
    rows: list[str | Heat] = []
    for name, some in sections.items():
        rows += [name, *some]
    heats = [row for row in rows if isinstance(row, Heat)]
    bottom = TOP + ROW * len(rows)
    drawing = Drawing(title, bottom + BOTTOM)
    powers = [0.0, *(math.log2(it) for heat in heats for it in multiples(heat).values())]
    low, high = min(powers) - 0.3, max(powers) + 0.3

    def place(multiple: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(multiple) - low) / (high - low))

    drawing.text(16, 22, title, font_size=15, font_weight="bold")
    x = LEFT
    for peer in MARKS:
        if any(peer in heat.figures for heat in heats):
            drawing.mark(x + 6, 50, peer)
            drawing.text(x + 18, 50, ENGINES[peer].title)
            x += 40 + 7 * len(ENGINES[peer].title)

    for power in range(math.ceil(low), math.floor(high) + 1):
        x = place(2**power)
        drawing.add("path", d=f"M{x} {TOP}V{bottom}", stroke=GRID if power else INK)
        drawing.text(x, bottom + 12, f"{2**power:g}x", FAINT, text_anchor="middle")
    drawing.text(place(1), TOP - 10, "Headrace", text_anchor="middle", font_weight="bold")
    drawing.text(RIGHT + 20, TOP - 10, "Best peer", font_weight="bold")
    caption = "Time a call, as a multiple of Headrace's. Further right is slower."
    drawing.text((LEFT + RIGHT) // 2, bottom + 34, caption, FAINT, text_anchor="middle")

    for row, heat in enumerate(rows):
        y = TOP + ROW * row + ROW // 2
        if isinstance(heat, str):
            drawing.text(16, y, heat, font_weight="bold")
            continue
        drawing.text(LEFT - 12, y, heat.case, text_anchor="end")
        drawing.add("path", d=f"M{LEFT} {y}H{RIGHT}", stroke=GRID, stroke_dasharray="1 3")
        for peer, multiple in sorted(multiples(heat).items(), key=lambda item: -item[1]):
            drawing.mark(place(multiple), y, peer)
        if (best := heat.best_peer()) and heat.ratio():
            drawing.text(RIGHT + 20, y, f"{heat.ratio():.2f}x", font_weight="bold")
            drawing.text(RIGHT + 68, y, ENGINES[best].title, FAINT)
    ElementTree.indent(drawing.root)
    return ElementTree.tostring(drawing.root, encoding="unicode") + "\n"
