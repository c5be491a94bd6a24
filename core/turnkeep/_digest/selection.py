"""The order of need: what a digest takes first, and how much of the room each need may have."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from turnkeep._digest.in_use import Step, ThingsInUse, pending_in
from turnkeep._digest.notes import Digest, Note, Piece, freshness
from turnkeep._digest.render import call_tokens, kind_of_action, piece_tokens
from turnkeep._digest.terms import long_words_in
from turnkeep._digest.user_messages import in_order_of_keeping

# The shares of what is left that one need may take, while those after it want room too.
MOST, HALF, THIRD, SOME = 2 / 3, 1 / 2, 1 / 3, 1 / 5

_LEAST_MESSAGE_CHARS = 500
_LEAST_FINDING_WORDS = 3
_LEAST_IN_USE = 300  # tokens
_LEAST_ROOM = 10
_MOST_LISTS = 3
_MOST_RULES = 20
_NEXT_RECORDS = 10
_FAILED_READ_AGE = 80  # messages
_ANNOUNCING = re.compile(r"(?:^|: )(?:Now|Next|First)\b|\b(?:[Ll]et me|[Ll]et's|I'll|I will)\b")

Need = Callable[[], Iterable[Step]]


class Selection:
    """The notes and pieces of a digest in the order in which they are needed.

    Any start of `steps` makes a digest that can be read, so a smaller one is a shorter start.
    """

    def __init__(self, digest: Digest, in_view: Sequence[Note], size: int) -> None:
        self.steps: list[Step] = []
        self.costs = [0]
        """In tokens, roughly: of no step, of the first, of the first two, and so on."""
        self._digest, self._notes = digest, digest.notes
        self._taken: dict[int, set[int]] = {}
        self._kinds_shown: set[object] = set()
        self._spent = Counter[Need]()
        self._latest = {
            note.target: at for at, note in enumerate(self._notes) if note.target and note.outcome
        }
        for note in in_view:
            self._latest.pop(note.target, None)
        self._messages = in_order_of_keeping(self._notes, max(_LEAST_MESSAGE_CHARS, size // 2))
        self._recent = min(digest.turns.requests, default=-1)
        has_calls = any(note.is_call for note in self._notes)
        self._in_use = ThingsInUse(digest, in_view) if has_calls else None
        self._by_order = cache(lambda at: {each.order: each for each in digest.notes[at].pieces})
        self._kind_of = cache(lambda at: kind_of_action(digest.notes[at]))
        self._line_tokens = cache(
            lambda at, shares: call_tokens(digest.notes[at], is_shared=shares)
        )
        self._horizon = self._latest_message_left_out()
        uses = self._in_use.uses if self._in_use else {}
        self._lists = [
            (at, marks, to_do)
            for at, note in self._latest_first("read", "action")
            for marks, to_do in pending_in(note, uses)
        ]

    def fill(self, size: int, talk: int) -> None:
        """Add steps until they cost about `size` tokens, with at most `talk` for earlier talk."""
        users_words, other_words = int((1 - SOME) * talk), talk // 4
        # In a small digest, the values that the next call needs come before older talk.
        values = _LEAST_IN_USE if self._in_use else 0
        needs: list[tuple[Need, float, int, int]] = [
            (self._task, MOST, size, 0),
            (self._laid_down, MOST, size, 0),
            (self._plan, MOST, size, 0),
            (self._next_items, THIRD, size, 0),
            (self._actions, MOST, size, 0),
            (self._users_words, HALF, users_words, values),
            (self._earlier_actions, SOME, size, values),
            (self._conclusions, THIRD, other_words, values),
            (self._next_items, HALF, size, 0),
            (self._things_in_use, 1, size, 0),
            (self._repetitions, SOME, other_words, 0),
        ]
        for need, share, most, spared in needs:
            room = int(share * (size - self.costs[-1] - spared))
            self._meet(need, min(room, most - self._spent[need]))
        for need, _, most, _ in needs:  # with the room that the others did not want
            self._meet(need, min(size - self.costs[-1], most - self._spent[need]))

    def keep_lists(self) -> None:
        """Add the rest of any list that the agent is working through, for later folds."""
        for at, marks, to_do in self._lists[:_MOST_LISTS]:
            self._take(*self._with_what_it_needs(Step(at, marks + to_do)))

    def notes(self, count: int) -> list[Note]:
        """Return the notes with the pieces that the first `count` steps take."""
        pieces: dict[int, list[Piece]] = {}
        for step in self.steps[:count]:
            pieces.setdefault(step.note, []).extend(step.pieces)
        return [self._notes[at]._replace(pieces=tuple(sorted(pieces[at]))) for at in sorted(pieces)]

    def _task(self) -> Iterator[Step]:
        """The open request, if it has left the view: its main sentences, and then the others."""
        for message in self._messages:
            if (note := self._notes[message.note]).first == self._digest.open_request:
                yield Step(message.note, message.pieces)
                yield from (Step(message.note, [piece]) for piece in note.pieces)

    def _laid_down(self) -> Iterator[Step]:
        """Skills, rules and answers that tools brought, in full or else their rules first."""
        notes = self._latest_first("rules", since=self._recent)[:_MOST_RULES]
        for stands_out in (True, False):
            for at, note in notes:
                yield Step(at, [])
                yield from (
                    Step(at, [each]) for each in note.result if each.stands_out is stands_out
                )

    def _plan(self) -> Iterator[Step]:
        """The latest plans, open items first. One that is finished goes with its request."""
        for at, note in self._latest_first("plan")[:_MOST_LISTS]:
            is_open = note.is_call and any(piece.stands_out for piece in note.pieces)
            if is_open or note.first > self._digest.request:
                items = sorted(note.pieces, key=lambda piece: not piece.stands_out)
                yield from (Step(at, [item]) for item in items)

    def _actions(self) -> Iterator[Step]:
        return self._actions_among(lambda note: note.first > self._digest.request)

    def _earlier_actions(self) -> Iterator[Step]:
        return self._actions_among(lambda note: note.first < self._digest.request)

    def _actions_among(self, is_wanted: Callable[[Note], bool]) -> Iterator[Step]:
        """The latest of each tool, then the one before of each, so that a rare action stays."""
        places, seen, rounds = Counter[tuple[str, bool]](), set(), []
        for at, note in self._latest_first("action", "plan", "read"):
            if self._is_action(at) and note.signature not in seen:
                seen.add(note.signature)
                if is_wanted(note) and self._may_show(Step(at, [])):
                    places[note.name, note.failed] += 1
                    rounds.append((places[note.name, note.failed], -at))
        return (Step(-at, []) for _, at in sorted(rounds))

    def _is_action(self, at: int) -> bool:
        """A plan in a file counts, and a read that failed lately and was not tried again."""
        note = self._notes[at]
        if note.kind != "read":
            return note.kind == "action" or bool(note.target)
        is_latest = not note.target or self._latest.get(note.target) == at
        return note.failed and is_latest and self._digest.last - note.last < _FAILED_READ_AGE

    def _users_words(self) -> Iterator[Step]:
        return (Step(each.note, each.pieces) for each in self._messages if not each.is_repetition)

    def _repetitions(self) -> Iterator[Step]:
        said = set()
        for each in self._messages:
            text = " ".join([piece.text for piece in each.pieces])
            is_late = self._notes[each.note].first > self._horizon
            if each.is_repetition and is_late and text not in said:
                yield Step(each.note, each.pieces)
            said.add(text)

    def _next_items(self) -> Iterator[Step]:
        """What is left of a list, and then the whole records of the next few items."""
        for at, _, to_do in self._lists:
            yield from (Step(at, [item]) for item in to_do)
        for at, _, to_do in self._lists:
            for item in to_do[:_NEXT_RECORDS]:
                if item.key:
                    yield Step(
                        at, [each for each in self._notes[at].pieces if each.path == item.path]
                    )

    def _conclusions(self) -> Iterator[Step]:
        """What the agent said, but not what it announced: answers and first sentences first."""
        ranked, said = [], set[str]()
        for at, note in self._latest_first("answer", "remark", since=self._horizon):
            worth = freshness(self._digest.last - note.last) * (2 if note.kind == "answer" else 1)
            findings = (piece for piece in note.pieces if _is_finding(piece, note))
            for nth, piece in enumerate(findings):
                words = set(long_words_in(piece.text))
                if piece.stands_out or 2 * len(words - said) > len(words) >= _LEAST_FINDING_WORDS:
                    ranked.append((-worth / (1 if piece.stands_out else 1 + nth), at, piece))
                    said |= words
        return (Step(at, [piece]) for _, at, piece in sorted(ranked))

    def _things_in_use(self) -> Iterable[Step]:
        def cost(step: Step) -> int:
            return self._with_what_it_needs(step)[1] if self._may_show(step) else 0

        return self._in_use.steps(cost) if self._in_use else ()

    def _latest_first(self, *kinds: str, since: int = -1) -> list[tuple[int, Note]]:
        notes = reversed(list(enumerate(self._notes)))
        return [(at, note) for at, note in notes if note.kind in kinds and note.first > since]

    def _meet(self, need: Need, room: int) -> None:
        """Take its steps in order, up to the first that does not fit."""
        if room < _LEAST_ROOM:
            return
        for step in need():
            steps, cost = self._with_what_it_needs(step)
            if cost > room:
                break
            self._take(steps, cost, is_needed=need != self._things_in_use)
            room -= cost
            self._spent[need] += cost
        self._horizon = self._latest_message_left_out()

    def _latest_message_left_out(self) -> int:
        """Its position. What came before may repeat words that this message took back."""
        new = (each.note for each in self._messages if not each.is_repetition)
        left_out = next((self._notes[at].first for at in new if at not in self._taken), -1)
        return min(left_out, self._digest.request) if self._digest.turns.requests else left_out

    def _may_show(self, step: Step) -> bool:
        """Before the horizon, only calls stay that pass on no phrase: they tell what was done."""
        note = self._notes[step.note]
        if note.kind == "user":
            return step.note in self._taken
        if note.first > self._horizon:
            return True
        is_command = " " in note.target
        texts = [value for _, value in note.arguments if not is_command and value != note.target]
        texts += [
            each.text for each in step.pieces if each.order < note.sent and each.form != "code"
        ]
        return note.is_call and all(" " not in text and text.isascii() for text in texts)

    def _with_what_it_needs(self, step: Step) -> tuple[list[Step], int]:
        """What is yet to be taken for a step, and its cost.

        A piece needs its parent, and a call the latest on the same thing, which may have undone it.
        """
        at, note, taken = step.note, self._notes[step.note], self._taken.get(step.note, ())
        pieces = [piece for piece in step.pieces if piece.order not in taken]
        for piece in pieces:
            if piece.parent is not None and piece.parent not in taken:
                parent = self._by_order(at).get(piece.parent)
                if parent and parent not in reversed(pieces):
                    pieces.append(parent)
        steps, cost = [Step(at, pieces)], sum(map(piece_tokens, pieces))
        if at in self._taken:
            return steps if pieces else [], cost
        is_shared = not pieces and self._kind_of(at) in self._kinds_shown
        latest = self._latest.get(note.target, -1)
        if latest > at and latest not in self._taken and note.outcome:
            steps.insert(0, Step(latest, []))
            cost += self._line_tokens(latest, False)
        return steps, cost + self._line_tokens(at, is_shared)

    def _take(self, steps: list[Step], cost: int, *, is_needed: bool = True) -> None:
        """The things in use keep their own account of the pieces that they chose."""
        for step in steps:
            note, texts = self._notes[step.note], [piece.text for piece in step.pieces]
            if step.note not in self._taken:
                self._kinds_shown.add(self._kind_of(step.note) or "")
                texts += [note.outcome, *(value for _, value in note.arguments)]
            if self._in_use and (is_needed or step.note not in self._taken):
                self._in_use.now_shown(texts)
            self._taken.setdefault(step.note, set()).update([piece.order for piece in step.pieces])
            self.steps.append(step)
            self.costs.append(self.costs[-1] + cost)
            cost = 0


def _is_finding(piece: Piece, note: Note) -> bool:
    """A reply that comes with a call ends by announcing it."""
    if piece.form == "line" or piece.text.endswith((":", "：")):
        return False
    return note.kind == "answer" or not _ANNOUNCING.search(piece.text)
