"""Draws accuracy against training time as a small SVG."""

import math

LEFT, RIGHT, TOP, BOTTOM = 60, 580, 20, 240


def accuracy_against_time(points: dict[str, tuple[float, float]]) -> str:
    """`points` has each tool's seconds and its accuracy in per cent."""
    powers = [math.log10(seconds) for seconds, _ in points.values()]
    first, last = math.floor(min(powers)), math.ceil(max(powers))
    scores = [score for _, score in points.values()]
    low, high = math.floor(min(scores) - 0.3), math.ceil(max(scores) + 0.3)

    def x(power: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (power - first) / (last - first))

    def y(score: float) -> int:
        return round(BOTTOM - (BOTTOM - TOP) * (score - low) / (high - low))

    parts = ['<rect width="620" height="290" fill="#fff"/>']
    for score in range(low, high + 1):
        parts.append(f'<path d="M{LEFT} {y(score)}H{RIGHT}" stroke="#e4e4e4"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y(score) + 4}" text-anchor="end">{score}%</text>')
    for power in range(first, last + 1):
        parts.append(f'<text x="{x(power)}" y="260" text-anchor="middle">{10**power:g} s</text>')
    parts.append('<text x="320" y="282" text-anchor="middle">Training time</text>')
    for (name, (_, score)), power in zip(points.items(), powers, strict=True):
        colour = "#0f857a" if name.startswith("sortal") else "#666"
        parts.append(f'<circle cx="{x(power)}" cy="{y(score)}" r="6" fill="{colour}"/>')
        shift, anchor = (11, "start") if x(power) < RIGHT - 90 else (-11, "end")
        place = f'x="{x(power) + shift}" y="{y(score) + 4}" text-anchor="{anchor}"'
        parts.append(f'<text {place} fill="{colour}">{name}</text>')
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="620" height="290" role="img" '
        'font-family="sans-serif" font-size="13" fill="#222">\n'
        "<title>Mean test accuracy against training time</title>\n"
        + "\n".join(parts)
        + "\n</svg>\n"
    )
