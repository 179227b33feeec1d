"""Prints the tables of `docs/benchmarks.md`."""

from __future__ import annotations

from statistics import geometric_mean


class Table:
    """Markdown, a row at a time."""

    def __init__(self, title: str, *columns: str) -> None:
        self.widths = [max(10 if n else 14, len(column)) for n, column in enumerate(columns)]
        self.rows: list[tuple[str | float, ...]] = []
        print(f"\n{title}\n")
        self._print(*columns)
        self._print(*("-" * (width - 1) + "-:"[n > 0] for n, width in enumerate(self.widths)))

    def row(self, name: str, *cells: str | float) -> None:
        self.rows.append(cells)
        self._print(name, *cells)

    def geometric_means(self) -> None:
        """Of each column of numbers."""
        columns = zip(*self.rows, strict=True)
        means = ("" if isinstance(each[0], str) else geometric_mean(each) for each in columns)
        self._print("geometric mean", *means)

    def _print(self, name: str, *cells: str | float) -> None:
        texts = [name.ljust(self.widths[0])]
        texts += (_text(cell).rjust(n) for cell, n in zip(cells, self.widths[1:], strict=True))
        print(f"| {' | '.join(texts)} |", flush=True)


def _text(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
