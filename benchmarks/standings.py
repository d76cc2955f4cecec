"""Each row's verdict: the fastest peer that is as accurate as ours, and its time over ours."""

from dataclasses import dataclass
from math import inf, sqrt

from harness import report
from peers import OURS

TOLERANCE = 0.005
HEADER = ("input", "work", "ours", "fastest peer as accurate", "ratio", "faster, less accurate")


@dataclass(frozen=True)
class Result:
    """`error` is over `n_scored` rows. For an audit it is one minus the average precision."""

    seconds: float
    error: float | None = None
    n_scored: int = 1
    scaled: bool = False
    note: str = ""

    def matches(self, ours):
        # The error of a part of the work says little about that of the whole.
        if self.scaled or self.error is None or ours.error is None:
            return True
        standard_error = sqrt(ours.error * (1 - ours.error) / ours.n_scored)
        return self.error <= ours.error + max(TOLERANCE, 2 * standard_error)

    def quality(self, work):
        if self.error is None:
            return ""
        return f"AP {1 - self.error:.1%}" if work == "audit" else f"error {self.error:.1%}"

    def describe(self, work):
        quality = self.quality(work) if work == "audit" or not self.scaled else ""
        parts = (f"{self.seconds:.3g} s", quality, "scaled" if self.scaled else "")
        return ", ".join(filter(None, parts))


class Standings:
    def __init__(self):
        self.rows = {}

    def add(self, title, work, contender, result):
        row = self.rows.setdefault((title, work), {})
        ours = row[OURS].seconds if OURS in row else None
        row[contender] = result
        note = "; ".join(filter(None, (result.quality(work), result.note)))
        report(f"{title}: {work}", contender, result.seconds, None, ours, note)

    def verdicts(self):
        """Each row that has a time of ours, as its ratio and its cells."""
        for (title, work), row in self.rows.items():
            if OURS not in row:
                continue
            ours = row[OURS]
            peers = sorted(row.keys() - {OURS}, key=lambda name: row[name].seconds)
            equal = next((name for name in peers if row[name].matches(ours)), None)
            ratio, cells = inf, ["", "", ""]
            if peers and peers[0] != equal:
                ratio = row[peers[0]].seconds / ours.seconds
                cells[2] = f"{peers[0]}, {row[peers[0]].describe(work)}: {ratio:.2f}x"
            if equal:
                ratio = row[equal].seconds / ours.seconds
                cells[:2] = f"{equal}, {row[equal].describe(work)}", f"{ratio:.2f}x"
            yield ratio, (title, work, ours.describe(work), *cells)

    def summarise(self, first):
        for _, (title, work, _, equal, ratio, faster) in list(self.verdicts())[first:]:
            if equal or faster:
                verdict = f"{ratio} ({equal})" if equal else "no peer is as accurate"
                print(f"=> {title}: {work}: {verdict}", faster and f"[less accurate: {faster}]")

    def print_tables(self):
        verdicts = list(self.verdicts())
        print("\nA ratio is the peer's time over ours. AP is average precision.\n")
        print_table(HEADER, [cells for _, cells in verdicts])
        print("\nWorst ratio first:\n")
        print_table(HEADER, [cells for _, cells in sorted(verdicts)])


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
