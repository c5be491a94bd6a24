"""Rebuilds the sentence model's weights from `training/sentences`: `python training/train.py`.

The same sentences give the same bytes. Chance is seeded, and errors are rounded to a grid, so that
the last digit of one machine's `exp` can't steer the descent.
"""

import random
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from turnkeep._sentences.features import SLOT_BITS, Features, features
from turnkeep._sentences.model import COLUMNS, KINDS, LANGUAGES, TOPICS, UNIT, spread

SENTENCES = Path(__file__).parent / "sentences"
WEIGHTS = Path(__file__).parent.parent / "core/turnkeep/_sentences/weights.bin"

ROWS = 180_000  # more would make the file larger, and the model no better
EPOCHS = 4
# By column. A topic is told by one rare word, which must be learnt from few examples.
RATE = np.repeat([0.4, 1.2, 0.4], [len(KINDS), len(TOPICS), len(LANGUAGES)])
DAMPING = 1.0  # the higher, the less is learnt from a rare feature
DROPOUT = 0.3
CHARACTER_VALUE = 0.45  # beside 1 for a word: a word has many of these
ORDINARY_WEIGHT = 1.5  # requests and small talk are far commoner in use than in the examples
UNLEARNT_WEIGHT = 2
TOPIC_WORD_WEIGHT = 4
TELLING_TOPICS = ("diet", "health")  # whose words alone make a sentence worth keeping
JUMBLE_SHARE = 0.25
LONGEST_ASIDE = 50
COMMON_WORDS = 120
WORD = re.compile(r"[\u3040-\u9fff]{2}|\w+")
GRID = 4096
LEAST_SIDE_WEIGHT = 4  # smaller ones for topics and languages cost more bytes than they are worth

T = TypeVar("T")


class Example(NamedTuple):
    language: str
    kind: str
    topic: str
    text: str


def read(folder: Path) -> list[Example]:
    """The examples in a folder's files. Raises ValueError for a line that is not one."""
    examples = []
    for path in sorted(folder.glob("*.tsv")):
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            fields = line.split("\t")
            if (
                len(fields) != 3
                or fields[0] not in (*KINDS, "-")
                or fields[1] not in (*TOPICS, "-")
            ):
                raise ValueError(f"{path.name}:{number}: expected a kind, a topic and a sentence")
            examples.append(Example(path.name.split(".")[0], *fields))
    return examples


class Variations:
    """Makes new examples of old ones, in ways that leave their kind as it is."""

    def __init__(self, examples: list[Example], chance: random.Random) -> None:
        self._chance = chance
        self._asides: dict[str, list[str]] = defaultdict(list)
        words: dict[str, list[str]] = defaultdict(list)
        for example in examples:
            if example.topic not in TELLING_TOPICS:
                words[example.language] += WORD.findall(example.text)[1:]
            if example.kind == "chat" and len(example.text) <= LONGEST_ASIDE:
                self._asides[example.language].append(example.text)
        self._subjects = {}
        for language, all_words in words.items():
            common = dict(Counter(all_words).most_common(COMMON_WORDS))
            self._subjects[language] = [word for word in all_words if word not in common]

    def of(self, example: Example) -> Iterator[Example]:
        yield example
        if example.kind != "-":
            yield self._in_passing(example)
            yield self._on_another_subject(example)
        if example.kind != "-" and self._chance.random() < JUMBLE_SHARE:
            yield self._jumble(example.language)

    def _in_passing(self, example: Example) -> Example:
        """Run together with small talk."""
        aside = self._one_of(self._asides[example.language])
        is_after = self._chance.random() < 0.6
        first, second = (aside, example.text) if is_after else (example.text, aside)
        mark = self._one_of([", ", ", ", ", ", ": ", " "])
        return example._replace(text=first.rstrip(".!。！") + mark + second)

    def _on_another_subject(self, example: Example) -> Example:
        """With words of other sentences thrown in. Talk of code or of food is no rule about it."""
        words = example.text.split()
        for _ in range(self._one_of(range(1, 6))):
            at = self._one_of(range(1, max(2, len(words))))
            words.insert(at, self._one_of(self._subjects[example.language]))
        return example._replace(text=" ".join(words), topic="-")

    def _jumble(self, language: str) -> Example:
        """Words that make no sentence, as in a title or a list."""
        words = [self._one_of(self._subjects[language]) for _ in range(self._one_of(range(3, 12)))]
        return Example(language, "chat", "-", " ".join(words))

    def _one_of(self, options: Sequence[T]) -> T:
        # Only `random()` is promised to give the same numbers in every version of Python.
        return options[int(self._chance.random() * len(options))]


def values_of(found: Features) -> np.ndarray:
    return np.where(np.arange(len(found.slots)) < found.of_words, 1, CHARACTER_VALUE)


def vocabulary(found: list[Features]) -> tuple[np.ndarray, np.ndarray]:
    """The slots that most sentences use, single words first, and the value of each."""
    uses, values = np.zeros(2**SLOT_BITS), np.zeros(2**SLOT_BITS)
    for each in found:
        values[each.slots] = values_of(each)
        uses[each.slots] += values[each.slots]
        uses[each.slots[: each.tokens]] += 0.75
    useful = np.flatnonzero(uses > 0.5)
    slots = np.sort(useful[np.argsort(-uses[useful], kind="stable")[:ROWS]])
    return slots, values[slots]


def errors(sums: np.ndarray, example: Example) -> np.ndarray:
    """By column, the probability that the model gives less the right one, times its weight."""
    is_unlearnt = example.language == "other"
    heads = [
        (KINDS, example.kind, ORDINARY_WEIGHT if example.kind in ("ask", "chat") else 1),
        (TOPICS, example.topic, TOPIC_WORD_WEIGHT if example.kind == "-" else 1),
        (LANGUAGES, example.language, UNLEARNT_WEIGHT if is_unlearnt else 1),
    ]
    found, start = np.zeros(COLUMNS), 0
    for labels, label, weight in heads:
        columns = slice(start, start + len(labels))
        if label in labels:
            odds = np.exp(sums[columns] - sums[columns].max())
            found[columns] = odds * (weight / odds.sum())
            found[start + labels.index(label)] -= weight
        start += len(labels)
    return np.rint(found * GRID) / GRID


def trained(examples: list[Example]) -> bytes:
    """The weights file, by AdaGrad on the log loss, with features dropped at random."""
    chance, dropping = random.Random(0), np.random.RandomState(0)
    variations = Variations(examples, chance)
    slots, values = vocabulary([features(example.text) for example in examples])
    row_of = np.full(2**SLOT_BITS, -1)
    row_of[slots] = np.arange(len(slots))
    weights, squares = np.zeros((len(slots), COLUMNS)), np.full((len(slots), COLUMNS), DAMPING)
    for _ in range(EPOCHS):
        epoch = [each for example in examples for each in variations.of(example)]
        for example in sorted(epoch, key=lambda _: chance.random()):
            found = features(example.text)
            rows = row_of[found.slots]
            rows = rows[(rows >= 0) & (dropping.random_sample(len(rows)) >= DROPOUT)]
            inputs = values[rows, None] / (spread(found.tokens) * (1 - DROPOUT))
            slopes = inputs * errors((weights[rows] * inputs).sum(axis=0), example)
            squares[rows] = seen = squares[rows] + slopes * slopes
            weights[rows] -= RATE * slopes / np.sqrt(seen)
    return packed(slots, weights * values[:, None])


def packed(slots: np.ndarray, weights: np.ndarray) -> bytes:
    whole = np.rint(weights * UNIT).clip(-127, 127).astype(np.int8)
    side = whole[:, len(KINDS) :]
    side[np.abs(side) < LEAST_SIDE_WEIGHT] = 0
    return zlib.compress(np.diff(slots, prepend=0).astype("<u2").tobytes() + whole.T.tobytes(), 9)


if __name__ == "__main__":
    all_examples = read(SENTENCES)
    size = WEIGHTS.write_bytes(trained(all_examples))
    print(f"{len(all_examples):,} sentences, {size:,} bytes")
