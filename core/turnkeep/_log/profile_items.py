"""The profile's items in one log: those that its user laid down, and the notes added to them.

An item's id is `TAG.POSITION.START.STOP`. The tag stands for the log's generation, so that ids are
unique among a scope's sessions.
"""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from turnkeep._log.entry import UNSTORED, Entry
from turnkeep._log.ledger import Ledger
from turnkeep._log.records import Fold, Forgotten, Remembered
from turnkeep._log.tail import Tail
from turnkeep._profile import Item, linked, statements
from turnkeep._utils.text import cut_out

_MESSAGES_OF_CONTEXT = 3
_LINKS = "replaces", "repeats", "amends", "outdates"
_MOST_LINKS = 24
_ITEMS_BETWEEN_PRUNINGS = 100

Prune = Callable[[Sequence[Item]], list[Item]]


def tag_of(generation: str) -> str:
    return f"{zlib.crc32(generation.encode()):08x}"


def item_id(generation: str, position: int, start: int = 0, stop: int = 0) -> str:
    return f"{tag_of(generation)}.{position}.{start}.{stop}"


def place_of(id_: str) -> tuple[str, Forgotten]:
    """The tag in an id, and the text that it names."""
    tag, position, start, stop = id_.split(".")
    return tag, Forgotten(int(position), int(start), int(stop))


def is_forgotten(item: Item, ledger: Ledger) -> bool:
    return any(
        each.position == item.position and each.start < item.stop and item.start < each.stop
        if item.source == "user"
        else each.position == item.position
        for each in ledger.forgotten
    )


def said_in(entries: Iterable[Entry], tail: Tail, fold: Fold | None = None) -> Iterator[Item]:
    """What the user laid down in these messages, which follow `fold`. Nothing is linked yet."""
    before: deque[Entry] = deque(maxlen=_MESSAGES_OF_CONTEXT)
    stored = (each for each in (fold and fold.profile) or () if isinstance(each, Item))
    read_ahead = [item for item in stored if not is_under(fold, item)]
    for shown in entries:
        entry = shown.source or shown  # never the live text
        if entry.position == UNSTORED or entry.erased or entry.role not in ("user", "assistant"):
            continue
        if entry.role == "user":
            items = [item for item in read_ahead if item.position == entry.position]
            context = tuple(each.position for each in before)
            items = items or entry.cached("items", context, partial(_items, entry, before, tail))
            yield from (item for item in items if not is_forgotten(item, tail.ledger))
        before.append(entry)


def is_under(fold: Fold | None, item: Item) -> bool:
    """Whether the fold has taken the item's message out of the view.

    A fold also keeps items of messages that stay, if they refer to something that it takes out.
    """
    return fold is not None and item.position < fold.stop and item.position != fold.request


def folded_items(tail: Tail, fold: Fold | None) -> list[Item]:
    if fold is None or fold.profile is None:
        return list(tail.profile.folded)

    def read() -> list[Item]:
        base = _items_of(tail, fold.profile_base)
        items = (base.get(each) if isinstance(each, int) else each for each in fold.profile or ())
        return [item for item in items if item and is_under(fold, item)]

    return fold.entry.cached("folded items", fold.profile, read) if fold.entry else read()


def with_items_by_number(fold: Fold, tail: Tail) -> Fold:
    """The fold as it is stored after this tail. Items change little, so most are only named."""
    position = tail.fold and (tail.fold.profile_base or tail.fold_position)
    numbers = {item: at for at, item in _items_of(tail, position).items() if is_under(fold, item)}
    items = tuple(numbers.get(e, e) if isinstance(e, Item) else e for e in fold.profile or ())
    if 4 * sum(isinstance(each, int) for each in items) <= 3 * len(items):
        return fold
    return fold._replace(profile=items, profile_base=position)


def _items_of(tail: Tail, position: int | None) -> dict[int, Item]:
    base = None if position is None else tail.older.get(position)
    items = enumerate(base.profile or ()) if isinstance(base, Fold) else ()
    return {at: item for at, item in items if isinstance(item, Item)}


def with_statements(items: Sequence[Item], said: Iterable[Item], prune: Prune) -> list[Item]:
    """The items after further statements, each linked to those that it repeats or changes."""
    held = deque(_linking(list(items), said, prune), maxlen=1)
    return held[0] if held else list(items)


def each_linked(said: Iterable[Item], prune: Prune) -> Iterator[Item]:
    """Every statement with its links, those that later ones replace included."""
    return (items[-1] for items in _linking([], said, prune))


def with_links(item: Item, earlier: Sequence[Item]) -> Item:
    """The item with its links to those of `earlier` in force, and with what they had replaced."""
    hidden = hidden_by(earlier)
    others = [each for each in earlier if each.source == item.source and each.id not in hidden]
    if item.source != "user":
        same = (each.id for each in others if item.key and each.key == item.key)
        item = item._replace(replaces=tuple(same))
    else:
        item = linked(item, others)
    repeats, replaces = [*item.repeats], [*item.replaces]
    for each in others:
        if each.id in item.repeats:
            repeats += each.repeats
            replaces += each.replaces
        elif each.id in item.replaces:
            replaces += each.repeats + each.replaces
    return item._replace(
        repeats=_few(repeats),
        replaces=_few(replaces),
        amends=_few(item.amends),
        outdates=_few(item.outdates),
    )


def with_links_of(item: Item, other: Item) -> Item:
    """The item with the other's links too."""
    links = {name: _few(getattr(item, name) + getattr(other, name)) for name in _LINKS}
    return item._replace(**links)  # type: ignore[arg-type]


def unlinked(item: Item) -> Item:
    return item._replace(replaces=(), repeats=(), amends=(), outdates=())


def corrected_by(item: Item) -> tuple[str, ...]:
    """The ids of what must not come back if this item goes."""
    return item.replaces + item.outdates


def hidden_by(items: Iterable[Item]) -> set[str]:
    """The ids that these items put out of force. One whose text has gone takes more with it."""
    return {
        id_
        for item in items
        for id_ in (item.replaces + item.repeats if item.text else corrected_by(item))
    }


def notes_in(tail: Tail) -> list[Item]:
    """The items that the application and agents have added, oldest first."""
    positions = sorted(
        note.position for note in (*tail.ledger.remembered, *tail.ledger.agent_notes)
    )
    notes = (
        note_item(record, tail.head.generation, position)
        for position in positions
        if isinstance(record := tail.older.get(position), Remembered) and record.text
    )
    return [note for note in notes if not is_forgotten(note, tail.ledger)]


def note_item(note: Remembered, generation: str, position: int) -> Item:
    item = Item(item_id(generation, position), note.text, position, 0, 0, note.created_at)
    return item._replace(source=note.source, key=note.key, strength=1)


def without_spans(entry: Entry, spans: Iterable[tuple[int, int]]) -> Entry:
    """The message without some characters of its stored text."""
    stored = entry.source or entry
    rest = cut_out(stored.message.text, spans)
    return entry.shown_as(stored.message.with_text(rest), "shortened")


def without_forgotten(entry: Entry, ledger: Ledger) -> Entry:
    spans = [(f.start, f.stop) for f in ledger.forgotten if f.position == entry.position]
    return without_spans(entry, spans) if spans else entry


def _items(entry: Entry, before: Iterable[Entry], tail: Tail) -> list[Item]:
    context = [(each.position, each.message) for each in before]
    return [
        item._replace(
            id=item_id(tail.head.generation, item.position, item.start, item.stop),
            created_at=entry.created_at,
        )
        for item in statements(entry.message, entry.position, context)
    ]


def _linking(items: list[Item], said: Iterable[Item], prune: Prune) -> Iterator[list[Item]]:
    """The same list after each statement. Pruning it now and then keeps the work linear."""
    for count, item in enumerate(said, 1):
        if count % _ITEMS_BETWEEN_PRUNINGS == 0:
            items = prune(items)
        if (item := with_links(item, items)).strength:  # else it corrects nothing after all
            items.append(item)
            yield items


def _few(ids: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(ids))[:_MOST_LINKS]
