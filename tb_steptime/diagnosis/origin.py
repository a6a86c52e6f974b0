"""Which rank caused a job to hang or crash in a collective, and not those that followed it."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

import polars as pl
from polars import col

from ..analysis.collectives import Site, entered
from ..model import records, units
from ..store.run import Ending, Run, remembered

_USUAL = 3  # calls of one size, after which another size is a change
_ABOUT_RANKS = re.compile(r"(?i)rank|main|master|chief|zero")
_CLOSING = "destroy_process_group"


class Origin(NamedTuple):
    rank: int | None
    where: str | None
    story: str
    """What the other ranks did, and then what this one did."""
    ending: Ending | None = None
    """Its own ending, if that is the cause."""
    advice: str = ""


class _Stand(NamedTuple):
    """The collective that a rank could not finish."""

    site: Site
    number: int
    size: int


class _Side(NamedTuple):
    ranks: list[int]
    site: Site | None
    """None for ranks that have finished."""
    met: int
    """How often another rank has made the same call with them."""

    @property
    def blocks(self) -> tuple[tuple[str, str], ...]:
        return self.site.blocks if self.site else ()


@remembered
def origin(run: Run) -> Origin | None:
    job = _Job(run) if run.ranks and any(one.rank is not None for one in run.endings) else None
    return job.origin() if job and job.stands else None


class _Job:
    def __init__(self, run: Run) -> None:
        self._run, (rows, self._sites, self._groups) = run, entered(run)
        latest = {one.index for one in run.ranks.values()}
        self._rows = rows = rows.filter(col.process.is_in(latest))
        self._endings = {one.rank: one for one in run.endings if one.process in latest}
        has_closed = (col.op == _CLOSING) & col.duration.is_not_null()
        for rank in set(rows.filter(has_closed)["rank"]) & self._endings.keys():
            if self._endings[rank].how != "raised":  # the launcher stopped a rank that was done
                del self._endings[rank]
        counts = rows.filter(~has_closed).group_by("group", "rank").agg(pl.max("number"))
        self._counts = {(group, rank): number for group, rank, number in counts.iter_rows()}
        # A killed rank's log stops up to a second early, maybe in a collective that then ended.
        ended = rows.drop_nulls("duration")
        last = col.start.filter(col.duration.is_not_null()).max().over("rank").fill_null(0)
        stuck = rows.filter(col.duration.is_null(), col.start >= last)
        is_killed = col("rank").is_in([r for r, e in self._endings.items() if e.how == "killed"])
        stale = stuck.filter(is_killed).join(ended, ["group", "number", "op"], "semi")
        stuck = stuck.join(stale, "rank", "anti").join(self._unmet(), ["group", "number"], "semi")
        stuck = stuck.sort("start").group_by("rank", maintain_order=True).first()
        self.stands = {
            rank: _Stand(self._sites[site], number, size)
            for rank, site, number, size in stuck["rank", "site", "number", "bytes"].iter_rows()
            if rank in self._endings
        }

    def _unmet(self) -> pl.DataFrame:
        """The collectives that not all ranks entered alike. On a GPU, others may end unseen."""
        ranks = self._run.ranks.keys()
        sizes = {name: len(ranks & set(members)) for name, members in self._groups.items()}
        calls = self._rows.group_by("group", "number").agg(
            pl.len(), ways=pl.struct("site", "bytes").n_unique()
        )
        members = col.group.cast(pl.String).replace_strict(sizes, default=0, return_dtype=pl.UInt32)
        return calls.filter((col.len < members) | (col.ways > 1))

    def origin(self) -> Origin | None:
        absent = {rank for stand in self.stands.values() for rank in self._absent(stand)}
        roots = sorted(absent - self.stands.keys())
        if not self._has_failed(roots):
            return None
        if resized := self._resized():
            return resized
        ended = min(self._endings[rank].time for rank in self.stands)
        crashed = (
            r for r, one in self._endings.items() if one.how == "raised" and one.time < ended
        )
        if own := [self._endings[rank] for rank in (*roots, *crashed) if rank in self._endings]:
            first = min(own, key=lambda one: (one.how not in ("raised", "killed"), one.step or 0))
            waiting = [rank for rank, one in self.stands.items() if first.rank in self._absent(one)]
            return Origin(first.rank, first.where, self._waiting(waiting or [*self.stands]), first)
        return self._parting(roots)

    def _absent(self, stand: _Stand) -> list[int]:
        """The logged ranks of its group that never entered it."""
        group = stand.site.group
        members = (rank for rank in self._groups.get(group, ()) if rank in self._run.ranks)
        return [rank for rank in members if self._counts.get((group, rank), 0) < stand.number]

    def _has_failed(self, roots: list[int]) -> bool:
        """A job that is stopped from outside also has ranks that wait, and one that is behind."""
        stuck = [self._endings[rank] for rank in self.stands]
        if any(one.is_hung or one.how == "raised" for one in stuck):
            return True
        hows = {self._endings[rank].how if rank in self._endings else "" for rank in roots}
        return bool(hows - {one.how for one in stuck} & {"raised", "killed", ""})

    def _waiting(self, ranks: list[int]) -> str:
        site = self.stands[ranks[0]].site
        ranks = sorted(rank for rank in ranks if self.stands[rank].site == site)
        verb = "fail" if all(self._endings[rank].how == "raised" for rank in ranks) else "wait"
        verb += "s" * (len(ranks) == 1)
        return f"{units.ranks(ranks).capitalize()} {verb} in {_call(site)}"

    def _resized(self) -> Origin | None:
        """A rank passes another size than the others, or than it always has."""
        by_call: dict[object, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for rank, (site, number, size) in self.stands.items():
            by_call[site.group, number, site.op, site.where][size].append(rank)
        for sizes in by_call.values():
            site = self.stands[next(iter(sizes.values()))[0]].site
            before = self._rows.filter(site=self._sites.index(site)).drop_nulls("duration")
            before = before.filter(col.number < self.stands[next(iter(sizes.values()))[0]].number)
            is_steady = len(before) >= _USUAL and before["bytes"].n_unique() == 1
            usual = before["bytes"][0] if is_steady else max(sizes, key=lambda n: len(sizes[n]))
            odd = min(sizes.keys() - {usual}, key=lambda size: len(sizes[size]), default=None)
            if odd is not None and (len(sizes) > 1 or len(sizes[odd]) == 1):
                ranks, rest = sizes[odd], sizes.get(usual, [])
                is_clear = len(ranks) == 1 and (is_steady or len(rest) > 1)
                others = f"{units.ranks(rest)} passed" if rest else "before that always"
                story = (
                    f"{units.ranks(ranks).capitalize()} passed {odd:,} bytes to {_call(site)}, "
                    f"and {others} {usual:,}"
                )
                advice = "Pad the tensor to one size on all ranks."
                return Origin(ranks[0] if is_clear else None, site.where, story, advice=advice)
        return None

    def _parting(self, finished: list[int]) -> Origin | None:
        """The ranks took different ways through the script."""
        by_site: dict[Site | None, list[int]] = defaultdict(list)
        for rank, site in [
            *((r, s.site) for r, s in self.stands.items()),
            *((r, None) for r in finished),
        ]:
            by_site[None if site and site.op == _CLOSING else site].append(rank)
        if len(by_site) < 2:
            return None
        sides = [_Side(sorted(ranks), site, self._met(site)) for site, ranks in by_site.items()]
        one, other = sorted(sides, key=lambda side: (-len(side.ranks), -side.met, side.ranks))[:2]
        pairs = (one, other), (other, one)

        def own(side: _Side, rest: _Side, *keywords: str) -> list[str]:
            return [
                at for word, at in side.blocks if word in keywords and (word, at) not in rest.blocks
            ]

        def told(side: _Side, waiting: _Side, where: str | None, did: str, advice: str) -> Origin:
            first = (
                self._waiting(waiting.ranks)
                if waiting.site
                else (f"{units.ranks(waiting.ranks).capitalize()} finished")
            )
            rank = side.ranks[0] if len(side.ranks) == 1 else None
            return Origin(rank, where, f"{first}; {units.ranks(side.ranks)} {did}", advice=advice)

        branches = [(a, b) for a, b in pairs if a.site and own(a, b, "if", "elif", "else")]
        branches.sort(key=lambda two: (not self._asks_rank(*two), two[0].met, len(two[0].ranks)))
        for side, rest in branches[:1]:
            assert side.site is not None
            is_in_loop = own(side, rest, "for", "while")
            if not side.met and not self._has_run_out(side, rest):
                did = f"alone called {_call(side.site)}"
                return told(side, rest, side.site.where, did, _advice(side.site))
            if side.met and not is_in_loop and not self._has_run_out(side, rest):
                return told(rest, side, side.site.where, "skipped that call", _EVERY_RANK)
        loops = [(a, b) for a, b in pairs if own(a, b, "for", "while")]
        for side, rest in sorted(loops, key=lambda pair: -pair[0].met)[:1]:
            where = self._data_loop(own(side, rest, "for", "while"))
            return told(rest, side, where, f"left the loop at {where}{self._after(rest)}", _EVEN)
        side, rest = sorted((other, one), key=lambda side: (side.met, len(side.ranks)))
        did = f"called {_call(side.site)}" if side.site else "finished"
        return told(side, rest, (side.site or rest.site or self._sites[0]).where, did, _EVERY_RANK)

    def _has_run_out(self, side: _Side, rest: _Side) -> bool:
        """Whether a call after the others' loop came early, and is not one that they passed by."""
        loops = {block for block in rest.blocks if block[0] in ("for", "while")}
        if not rest.met or loops <= set(side.blocks):
            return False
        return loops.isdisjoint(side.blocks) or not self._asks_rank(side, rest)

    def _asks_rank(self, side: _Side, rest: _Side) -> bool:
        """Whether a branch that only one side is in seems to depend on the rank."""
        texts = self._endings[side.ranks[0]].lines
        tests = (texts.get(at, "") for _, at in set(side.blocks) - set(rest.blocks))
        return any(map(_ABOUT_RANKS.search, tests))

    def _met(self, site: Site | None) -> int:
        ended = self._rows.filter(site=self._sites.index(site) if site else -1)
        ended = ended.drop_nulls("duration").group_by("number").len()
        return len(ended.filter(col.len > 1))

    def _data_loop(self, loops: list[str]) -> str:
        read = {one.where for one in self._run.records(records.Iterator)}
        return next((where for where in loops if where in read), loops[0])

    def _after(self, side: _Side) -> str:
        steps = self._run.all_steps.filter(process=self._run.ranks[side.ranks[0]].index)
        count = int(steps.filter(kind="train")["count"].sum())
        return f" after {units.counted(count, 'step')}, with at least one batch fewer" * bool(count)


_EVERY_RANK = "Every rank of a group must call the same collectives, in the same order."
_EVEN = (
    "Give every rank the same number of batches, as `DistributedSampler` does, or run the loop in "
    "`with model.join():`."
)


def _advice(site: Site) -> str:
    if site.op == "broadcast of buffers":
        return "To evaluate on one rank, call `model.module`: DDP's own forward pass communicates."
    return _EVERY_RANK


def _call(site: Site) -> str:
    name, _, rest = site.op.partition(" ")
    what = f"the {site.op}" if name == "set-up" else f"the `{name}` {rest}" if rest else f"`{name}`"
    return f"{what} at {site.where}" if site.where else what
