"""For each input and work: the peer that comes closest, and its time over ours."""

from dataclasses import dataclass
from math import sqrt

from benchmarks.harness import print_table, report
from benchmarks.inputs.peers import OUR_DEFAULT, OURS, OURS_SMALL, SHALLOW

TOLERANCE = 0.005
HEADER = ("input", "work", "ours", "closest peer", "ratio", "more accurate")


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
        if self.scaled or ours.scaled or self.error is None or ours.error is None:
            return True
        standard_error = sqrt(ours.error * (1 - ours.error) / ours.n_scored)
        return self.error <= ours.error + max(TOLERANCE, 2 * standard_error)

    def quality(self, work):
        if self.error is None:
            return ""
        return f"AP {1 - self.error:.1%}" if "audit" in work else f"error {self.error:.1%}"

    def describe(self, work):
        quality = self.quality(work) if "audit" in work or not self.scaled else ""
        parts = (f"{self.seconds:.3g} s", quality, "scaled" if self.scaled else "")
        return ", ".join(filter(None, parts))


class Results:
    def __init__(self):
        self.rows = {}

    def add(self, title, work, contender, result):
        row = self.rows.setdefault((title, work), {})
        ours = row[OURS].seconds if OURS in row else None
        row[contender] = result
        note = "; ".join(filter(None, (result.quality(work), result.note)))
        report(f"{title}: {work}", contender, result.seconds, None, ours, note)

    def closest_peers(self):
        """Each row's lowest ratio, and its cells."""
        for (title, work), row in self.rows.items():
            peers = sorted(row.keys() - {OURS, OUR_DEFAULT, *OURS_SMALL})
            if OURS not in row or not peers:
                continue
            ratio, peer, setting = min(_against(row, peer) for peer in peers)
            ours, theirs = row[setting], row[peer]
            leader = "" if ours.matches(theirs) else "peer"
            leader = leader if theirs.matches(ours) else "ours"
            own = ours.describe(work) + setting.removeprefix(OURS)
            cells = own, f"{peer}, {theirs.describe(work)}", f"{ratio:.2f}x", leader
            yield ratio, (title, work, *cells)

    def summarise(self, first):
        for _, cells in list(self.closest_peers())[first:]:
            print("=>", " | ".join(cells))

    def print_tables(self):
        print("\nA ratio is the peer's time over ours, worst first. AP is average precision.\n")
        print_table(HEADER, [cells for _, cells in sorted(self.closest_peers())])


def _against(row, peer):
    """Full trees meet full trees, and shallow ones our fastest setting that is as accurate.

    If none is, they meet our most accurate.
    """
    theirs = row[peer]
    settings = [
        OURS,
        *(name for name in (*OURS_SMALL, OUR_DEFAULT) if name in row and peer in SHALLOW),
    ]
    # A peer that was scaled is taken to be as accurate as our full trees.
    able = [name for name in settings if row[name].matches(row[OURS] if theirs.scaled else theirs)]
    best = min(settings, key=lambda name: row[name].error or 0)
    setting = min(able, key=lambda name: row[name].seconds, default=best)
    return theirs.seconds / row[setting].seconds, peer, setting
