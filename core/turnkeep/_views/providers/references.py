"""Leaves no reference dangling, whatever a fold, a cut or a repair has taken out of a view."""

from collections import defaultdict
from functools import partial

from turnkeep._log.entry import Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.async_calls import with_ordinary_calls
from turnkeep._messages.message import Message
from turnkeep._messages.references import Links, Need, Source, links_of, without_unmet
from turnkeep._tokens.models import is_claude, is_served_by_openai
from turnkeep._views.groups import adapted, opens

_NO_LINKS = Links(frozenset(), frozenset(), ())


def with_valid_references(view: list[Entry]) -> list[Entry]:
    """Return the view without the references that it can't meet. Each can take others along."""
    while any(_links(entry).needs for entry in view if entry.has_extra):
        if not (unmet := _unmet(view)):
            break
        view = [
            _without(entry, unmet[at]) if at in unmet else entry for at, entry in enumerate(view)
        ]
    return view


def with_valid_async_calls(view: list[Entry], tail: Tail, model: str | None) -> list[Entry]:
    """Return the view with late results as text, where their call is gone or can't stay open."""
    opening = (entry.erased or (entry.has_extra and opens(entry)) for entry in view)
    if not (tail.ledger.async_calls or any(opening)):
        return view

    def may_open(message: Message) -> bool:
        return model is None or (is_claude if message.role == "tool" else is_served_by_openai)(
            model
        )

    messages = [entry.message for entry in view]
    return [
        Entry.made_up(message) if at is None else _shown(view[at], message)
        for at, message in with_ordinary_calls(messages, may_open, is_view=True)
    ]


def _shown(entry: Entry, message: Message) -> Entry:
    return entry if message is entry.message else adapted(entry, "late", None, lambda _: message)


def _unmet(view: list[Entry]) -> dict[int, frozenset[Need]]:
    links = list(map(_links, view))
    everywhere = {offer for each in links for offer in each.offers}
    so_far: set[Need] = set()
    sources: defaultdict[str, list[Source | None]] = defaultdict(list)

    def is_met(need: Need, at: int) -> bool:
        if isinstance(need.name, int):
            source = (
                sources[need.kind][need.name] if 0 <= need.name < len(sources[need.kind]) else None
            )
            return source is not None and source.is_cited_by(need)
        if need.kind == "result":
            return need in everywhere or _is_pending(need, view[at + 1 :])
        return need in so_far

    unmet = {}
    for at, (entry, own) in enumerate(zip(view, links, strict=True)):
        so_far |= own.offers
        is_cut = "shortened" in entry.changes or "summarised" in entry.changes
        for source in own.sources:  # a citation's offsets are those of the whole text
            sources[source.kind].append(None if is_cut else source)
        if needs := frozenset(need for need in own.needs if not is_met(need, at)):
            unmet[at] = needs
    return unmet


def _is_pending(result: Need, later: list[Entry]) -> bool:
    """Tell whether a provider's own call still runs, as only its code has called since."""
    caller = result._replace(kind="call")
    return all(e.role in ("tool", "system") or caller in _links(e).needs for e in later)


def _links(entry: Entry) -> Links:
    if not (entry.has_extra or entry.calls):
        return _NO_LINKS
    return entry.cached("links", None, partial(links_of, entry.message))


def _without(entry: Entry, unmet: frozenset[Need]) -> Entry:
    edit = partial(without_unmet, is_met=lambda need: need not in unmet)
    return adapted(entry, "unlinked", unmet, edit)
