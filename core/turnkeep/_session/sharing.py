"""What one session shows of its scope's profile, and since which request."""

from collections.abc import Sequence

from turnkeep._digest.stored import extent_of
from turnkeep._log.log import SessionLog
from turnkeep._log.profile_items import hidden_by, is_forgotten, place_of, said_in, tag_of
from turnkeep._log.records import Arrival, Record, Shared
from turnkeep._log.scope_log import pointer_to
from turnkeep._log.tail import Tail
from turnkeep._profile import Item
from turnkeep._session.scope_profile import ScopeProfile, own_items, with_folded_items
from turnkeep._views.compact import compaction_of
from turnkeep._views.policy import Policy
from turnkeep._views.profile import Profile, ProfileBudget

AT_THE_HEAD = -1

# More than this share of the profile's room is not worth sparing the provider's cache for.
_MOST_BESIDE_A_REQUEST = 0.25


def with_profile(
    log: SessionLog, policy: Policy, tail: Tail, *, is_latest: bool = True, recheck: bool = False
) -> Tail:
    """With all that the profile needs beside the tail, since a view does no I/O of its own."""
    compaction = compaction_of(policy)
    if not compaction or not compaction.profile:
        return tail
    tail = with_folded_items(log, tail, compaction.profile_budget)
    if compaction.profile != "scope":
        return tail
    scope, arrivals = ScopeProfile(log, compaction.profile_budget, recheck=recheck), _recorded(tail)
    if is_latest and not _is_turn_open(tail):  # some frameworks add a request with its reply
        arrivals |= {each.id: Arrival(AT_THE_HEAD, each) for each in _news(scope, tail, arrivals)}
    resolved = scope.resolved([each.item for each in arrivals.values()])
    shown = tuple(Arrival(arrivals[each.id].request, _seen_from(tail, each)) for each in resolved)
    return tail._replace(profile=tail.profile._replace(arrivals=shown))


def share(log: SessionLog, policy: Policy, tail: Tail) -> Tail:
    """Publish the session's new items, and record those that others have added.

    Returns the tail after that.
    """
    compaction = compaction_of(policy)
    if not compaction or compaction.profile != "scope":
        return tail
    tail = log.completed(tail, policy.needs)
    budget, before = compaction.profile_budget, _recorded(tail)
    published = tail.shared.published if tail.shared else 0
    items = own_items(with_folded_items(log, tail, budget), budget)
    new = [item for item in items if item.position >= published and item.lasting]
    # These correct nothing in this session, but may in another.
    possible = said_in(tail.since(tail.ledger.request or 0), tail)
    scope = ScopeProfile(log, budget)
    scope.publish([*new, *(each for each in possible if not each.strength and each.lasting)])

    news = scope.resolved(_news(scope, tail, before))
    place = _place_for([each for each in news if each.session != log.key], tail, budget)
    arrivals = [
        *_still_needed(scope, with_profile(log, policy, tail, is_latest=False), budget),
        *(Arrival(place, pointer_to(each)) for each in news),
    ]
    records: list[Record] = []
    if new or news:
        records.append(Shared(tuple(arrivals), tail.head.length))
    # So that this session's recall and digest don't bring back what a lost correction replaced.
    lost = (each for each in scope.resolved([item for _, item in arrivals]) if not each.text)
    for tag, span in map(place_of, sorted(hidden_by(lost))):
        replaced = Item("", "", *span[:3])
        if span.stop and _is_own(tail, tag) and not is_forgotten(replaced, tail.ledger):
            records.append(span)
    if not records:
        return tail
    return log.append(tail, records, policy.needs)[1] or log.tail(policy.needs)


def shared_items(scope: ScopeProfile, tail: Tail) -> list[Item]:
    """All of the scope's items, whether or not this session's views have them yet."""
    pointers = {id_: each.item for id_, each in _recorded(tail).items()}
    pointers |= {each.id: each for each in scope.pointers}
    return [_seen_from(tail, each) for each in scope.resolved([*pointers.values()])]


def shown_ids(log: SessionLog, policy: Policy, tail: Tail) -> frozenset[str]:
    """The ids of the scope's items that this session has taken up, and that have not gone since."""
    if tail.ledger.shared is None:
        return frozenset()
    tail = with_profile(log, policy, log.completed(tail, policy.needs), is_latest=False)
    return frozenset(item.id for _, item in tail.profile.arrivals if item.text)


def _recorded(tail: Tail) -> dict[str, Arrival]:
    return {each.item.id: each for each in tail.shared.arrivals} if tail.shared else {}


def _news(scope: ScopeProfile, tail: Tail, recorded: dict[str, Arrival]) -> list[Item]:
    """Of this session's own items, only those matter here that change another session's."""
    return [
        item
        for item in scope.pointers
        if item.id not in recorded
        if not all(
            _is_own(tail, place_of(id_)[0])
            for id_ in (item.id, *item.replaces, *item.repeats, *item.amends)
        )
    ]


def _still_needed(scope: ScopeProfile, tail: Tail, budget: ProfileBudget) -> list[Arrival]:
    """The recorded items that the scope still has, or that this session's view shows."""
    made_at = extent_of(tail.fold).made_at
    shown = {item.id for item in Profile(budget, tail, tail.fold).head.items}
    latest = {item.id: pointer_to(item) for item in scope.pointers}
    return [
        Arrival(request, latest.get(item.id, item))
        for request, item in _recorded(tail).values()
        if item.id in latest or item.id in shown or request > made_at
    ]


def _place_for(news: Sequence[Item], tail: Tail, budget: ProfileBudget) -> int:
    """Choose where views show the new items: at a request's position, or `AT_THE_HEAD`.

    They go beside the request if no model has read that yet and there is a cache to spare.
    """
    request = tail.ledger.request
    if request is None or request != tail.ledger.lead or request == tail.ledger.opening:
        return AT_THE_HEAD
    size = sum(budget.size_of(item) for item in news if item.text)
    return request if size <= _MOST_BESIDE_A_REQUEST * budget.room else AT_THE_HEAD


def _is_turn_open(tail: Tail) -> bool:
    lead = tail.entry(tail.ledger.lead)
    return lead is not None and not lead.is_answer


def _is_own(tail: Tail, tag: str) -> bool:
    return tag == tag_of(tail.head.generation)


def _seen_from(tail: Tail, item: Item) -> Item:
    return item._replace(session="") if _is_own(tail, place_of(item.id)[0]) else item
