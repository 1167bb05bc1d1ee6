"""Choosing the directions to read: each entry of a small input, random probes of a large one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnvitals.gradients.engine.gauge import Gauge, Reading
from nnvitals.gradients.engine.precision import norm, rms
from nnvitals.gradients.engine.problem import Indices

Progress = Callable[[Sequence[Any]], Iterable[Any]]

_SMALL_SHARE = 1 / 16  # of the usual size: kinks and edges of domains gather near zero
_MAX_OCTAVES = 40
_PATIENCE = 3
_LOCATED = 3
_REPLICATES = 10


class Survey:
    """The readings of one set of entries."""

    def __init__(
        self, gauge: Gauge, entries: Indices, one_by_one: bool, progress: Progress
    ) -> None:
        self.gauge, self.one_by_one = gauge, one_by_one
        self.cover: list[Reading] = []  # these hold every entry exactly once
        self.others: list[Reading] = []
        self.suspects: list[Reading] = []  # bands whose disagreement no located entry explains
        self._searches = _LOCATED
        if one_by_one:
            self.cover = [gauge.entry(index) for index in progress(entries.tolist())]
        else:
            for band in progress(list(_bands(gauge, entries))):
                self._settle(band)

    @property
    def readings(self) -> list[Reading]:
        return self.cover + self.others

    def probe(self, band: Indices) -> Reading:
        """Return the worse of two random probes."""
        gauge = self.gauge
        if band.size == 1:
            return gauge.entry(int(band[0]))
        weights = gauge.random_weights(band)
        first = gauge.read(band, weights, patience=_PATIENCE)
        if math.isinf(first.slope.bar):  # on an edge of the domain, all entries must move inwards
            return gauge.read(band, np.abs(weights) * np.where(gauge.f.x[band] > 0, -1, 1))
        if first.disagrees:
            return first
        second = gauge.read(band, gauge.random_weights(band), start=first.slope.level, patience=1)
        if second.disagrees:
            return second
        self.others.append(second)
        return first

    def _settle(self, band: Indices) -> None:
        """Take wrong entries out of a band, until the rest agrees or there are too many."""
        reading = self.probe(band)
        while reading.disagrees and not reading.is_entry and self._searches:
            self._searches -= 1
            found = self.gauge.entry(int(self.gauge.rng.choice(reading.where)))
            if not found.disagrees:  # the errors are few
                found = self.gauge.entry(self._bisect(reading))
            if not found.disagrees:
                break
            self.cover.append(found)
            reading = self.probe(reading.where[reading.where != found.where[0]])
        if reading.disagrees and not reading.is_entry:
            self.suspects.append(reading)
        self.cover.append(reading)

    def _bisect(self, reading: Reading) -> int:
        """Follow the half that holds more of the error. The other half's is the remainder."""
        where, weights, error = reading.where, reading.weights, reading.error
        level = reading.slope.level
        whole = self.gauge.ladder(where, weights, 0, 0)
        curved = not abs(whole.central(level) - reading.slope.value) < abs(error) / 16
        while where.size > 1:
            left, right = slice(where.size // 2), slice(where.size // 2, None)
            ladder = self.gauge.ladder(where[left], weights[left], 0, 0)
            measured = ladder.extrapolated(level) if curved else ladder.central(level)
            share = self.gauge.claim.along(where[left], weights[left]) - measured
            half, error = (
                (left, share) if abs(share) > abs(error - share) else (right, error - share)
            )
            where, weights = where[half], weights[half]
        return int(where[0])

    def replicates(self, suspect: Reading) -> bool:
        """Whether a band disagrees again and again, by more than kinks could explain.

        Kinks of opposite signs cancel in one probe, but not in all of its random halves.
        """
        gauge, level = self.gauge, suspect.slope.level
        halves = [
            gauge.rng.permutation(suspect.where)[: (suspect.where.size + 1) // 2]
            for _ in range(_REPLICATES)
        ]
        again = [gauge.read(h, gauge.random_weights(h), start=level, patience=1) for h in halves]
        usual = rms(np.array([reading.allowed for reading in again]))
        return sum(abs(reading.error) > 2 * usual for reading in again) >= _REPLICATES // 2

    def excuse_suspects(self) -> None:
        """Count a disagreement that could not be confirmed as something we cannot see through."""
        for position, reading in enumerate(self.cover):
            if reading.disagrees and not reading.is_entry:
                widened = replace(reading.slope, kink=2 * abs(reading.error))
                self.cover[position] = replace(reading, slope=widened)

    def read_aligned(self) -> Reading | None:
        """Read along the claim itself, where a common factor adds up and noise does not."""
        gauge = self.gauge
        entries = np.concatenate([reading.where for reading in self.cover])
        changes = gauge.claim.values[entries] * gauge.f.unit[entries]
        strong = np.abs(changes) > rms(changes) / 2
        if self.one_by_one:
            strong &= [not reading.slope.kink for reading in self.cover]
        if strong.sum() < 2 or gauge.f.problem.along:
            return None
        where = entries[strong]
        reading = gauge.read(where, np.sign(changes[strong]) * gauge.f.unit[where])
        # Ties add up too. If a share s of the entries are tied, random probes are off by sqrt(s).
        is_strong = np.zeros(gauge.f.x.size, bool)
        is_strong[where] = True
        off = [r.slope.reach + abs(r.error) for r in self.cover if is_strong[r.where].any()]
        tied = (norm(np.array(off)) / norm(changes)) ** 2
        excuse = min(2 * tied, 1) * abs(reading.claimed)
        return replace(reading, slope=replace(reading.slope, kink=reading.slope.kink + excuse))


def _bands(gauge: Gauge, entries: Indices) -> Iterator[Indices]:
    """Group entries of like effect on f, so that a large block cannot hide a small one."""
    f = gauge.f
    share = f.size[entries] / f.usual[entries]
    kinds = (share >= _SMALL_SHARE, 5), ((share > 0) & (share < _SMALL_SHARE), 3), (share == 0, 2)
    for chosen, count in kinds:
        members = entries[chosen]
        effect = np.abs(gauge.claim.values[members]) * f.unit[members]
        octaves = np.minimum(np.log2(effect.max(initial=0) / effect), _MAX_OCTAVES)
        width = max(3, octaves[effect > 0].max(initial=0) / count)
        labels = np.where(effect > 0, np.minimum(octaves // width, count - 1), count)
        yield from (members[labels == label] for label in np.unique(labels))
