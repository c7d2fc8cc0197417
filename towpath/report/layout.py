"""Where a graph's boxes and arrows go. Steps stand in a column, in the order written.

A way to the next step goes straight down; other ways on curve round the right, and ways back round the left.
"""

from dataclasses import dataclass

from towpath.contracts.outline import Graph

WIDTH, HEIGHT = 250, 34
_PITCH, _LANE, _CHARACTER = 66, 22, 7


@dataclass
class Edge:
    source: str
    target: str
    label: str
    taken: int = 0
    path: str = ""
    x: int = 0
    y: int = 0
    anchor: str = "start"


@dataclass
class Drawing:
    edges: list[Edge]
    tops: list[int]
    """The top of each node's box."""
    left: int = 0
    width: int = 0
    height: int = 0


def laid_out(given: Graph) -> Drawing:
    row = {node.name: index for index, node in enumerate(given.nodes)}
    drawing = Drawing(
        [Edge(**dict(edge)) for edge in given.edges], [10 + index * _PITCH for index in row.values()]
    )
    lanes: dict[int, list[list[Edge]]] = {1: [], -1: []}
    for edge in sorted(drawing.edges, key=lambda edge: abs(row[edge.source] - row[edge.target])):
        start = row[edge.source]
        end = row[edge.target]
        if end == start + 1:
            edge.x = WIDTH // 2 + 8
            edge.y = drawing.tops[start] + HEIGHT + 20
            edge.path = f"M{WIDTH // 2} {drawing.tops[start] + HEIGHT} V{drawing.tops[end] - 2}"
            continue
        side = lanes[1 if end > start else -1]
        free = (lane for lane in side if not any(_overlap(row, edge, other) for other in lane))
        lane = next(free, None)
        if lane is None:
            lane = []
            side.append(lane)
        lane.append(edge)
    reach = {sign: _place(drawing, row, side, sign) for sign, side in lanes.items()}
    drawing.left = -reach[-1]
    drawing.width = reach[-1] + WIDTH + reach[1]
    drawing.height = len(row) * _PITCH - 10
    return drawing


def _overlap(row: dict[str, int], one: Edge, other: Edge) -> bool:
    (top, bottom), (first, last) = (sorted((row[edge.source], row[edge.target])) for edge in (one, other))
    return top <= last and first <= bottom


def _place(drawing: Drawing, row: dict[str, int], lanes: list[list[Edge]], sign: int) -> int:
    """Each lane leaves room for its labels. Gives how far out they reach."""
    border = WIDTH if sign > 0 else 0
    out = _LANE
    for lane in lanes:
        for edge in lane:
            start, end = (drawing.tops[row[name]] + HEIGHT // 2 for name in (edge.source, edge.target))
            x = border + sign * out
            apart = 7 if start == end else 7 * sign
            edge.path = f"M{border} {start + apart} H{x} V{end - apart} H{border + 2 * sign}"
            edge.x = x + 5 * sign
            edge.y = (start + end) // 2 + 4
            edge.anchor = "start" if sign > 0 else "end"
        out += _LANE + _CHARACTER * max(len(edge.label) + 4 for edge in lane)
    return out
