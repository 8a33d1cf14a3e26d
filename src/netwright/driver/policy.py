"""When a construction is tried again, and with what changed.

Errors are in units of tol. The figures are empirical: `make bench ONLY="complex feynman"` shows
what they achieve.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from netwright.arrays import Array


@dataclass(frozen=True)
class Policy:
    attempts: int = 4  # with one carry; a fifth has rarely helped
    first_share: float = 0.75  # of tol, for the program; carries, rounding and proof get the rest
    aim: float = 0.8  # a retry aims at this, so that it does not miss again by a hair
    least_step: float = 0.25  # one retry cuts the share by no more, lest a fluke bloat the network
    near_miss: float = 1.3  # a proof this close needs only a slightly better program
    progress: float = 0.85  # a retry that leaves more of the miss than this ends the series
    farthest_miss: float = 1e3  # past this, the construction is wrong and not just too coarse
    farthest_narrow: float = 20  # carries that add more are better avoided, if the width is free
    farthest_proof: float = 200  # the same for a proof of a network that is within tol
    farthest_long_proof: float = 1.5  # a long sum gets no nearer to a proof by growing
    long_fit: int = 150  # units: such a fit takes seconds
    most_long_fits: int = 3  # so a hopeless request gets only a few
    noisy_carries: float = 0.25  # what carries and rounding may add before they are to blame
    coarse_program: float = 0.5  # what the program may err by before it is to blame
    loose_proof: float = 3  # a bound this many times the program's error comes from the carries
    headroom: float = 1 / 32  # of an exact carry's step, if a proof finds no useful bound
    room: float = 16  # by which that retry widens the margins of the blocks' ranges
    nearly: float = 2  # a route that has come this near tries small changes to its best aims
    variations: int = 8  # that it judges, or a quarter of them if its fit is long
    caution: float = 4  # by which a retry overrates noise, to get smaller weights


POLICY = Policy()


@dataclass(frozen=True)
class Aims:
    """What one build aims for."""

    share: float = POLICY.first_share
    caution: float = 1.0  # how much the fits overrate noise
    stretch: float = 1.0  # of the carries' step
    room: float = 1.0  # see `Neuron`
    trouble: tuple[Array, ...] = ()  # points at which earlier attempts missed

    def variations(self) -> Iterator["Aims"]:
        """Fits are chaotic, and errors trade against rounding, so one of these may do better."""
        yield replace(self, share=self.share / 2)
        yield replace(self, stretch=self.stretch * 2)
        yield replace(self, stretch=self.stretch / 2)
        yield replace(self, caution=self.caution * POLICY.caution)
        yield replace(self, room=self.room * POLICY.room)
        yield replace(self, share=min(self.share * 1.25, 0.95))
        yield replace(self, caution=self.caution / POLICY.caution)
        yield replace(self, share=self.share / 8)

    def _tighter(self, miss: float) -> "Aims":
        return replace(self, share=self.share * max(POLICY.aim / miss, POLICY.least_step))

    def after_miss(self, miss: float, own: float, added: float, inexact: bool) -> "Aims":
        """`own` is the program's error, and `added` what the network adds to that."""
        aims = self._tighter(miss) if own > POLICY.coarse_program else self
        if added > POLICY.noisy_carries:  # the carries round: a longer alternating step helps
            aims = replace(
                aims, stretch=4.0 if inexact else 1.0, caution=self.caution * POLICY.caution
            )
        return aims

    def after_weak_proof(self, miss: float, own: float, rounding: float, inexact: bool) -> "Aims":
        """The network is within tol, and its bound with its rounding is `miss`."""
        if miss < POLICY.near_miss:
            return replace(self, share=self.share * POLICY.first_share)
        if miss - rounding <= POLICY.loose_proof * own or not (inexact or rounding > 0.03):
            return self._tighter(miss)
        aims = replace(self, caution=self.caution * POLICY.caution * miss)
        if inexact:  # a shorter step errs less, though it rounds worse
            stretch = self.stretch / 2 if rounding < 0.15 else self.stretch
            aims = replace(aims, share=self.share * 0.6, stretch=stretch)
        return aims
