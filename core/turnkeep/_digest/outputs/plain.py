"""Outputs that are not JSON: tables, code, logs and tracebacks, and prose."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from turnkeep._digest.outputs.blobs import without_blobs
from turnkeep._digest.outputs.errors import SCANNED_CHARS, mentions_error
from turnkeep._digest.outputs.outline import Line, edge_worth
from turnkeep._digest.outputs.tables import table_lines
from turnkeep._digest.terms import identifiers_in
from turnkeep._utils.text import sentences

_SAMPLE_LINES = 40
_PARAGRAPH_CHARS = 200
_HEADING_CHARS = 30
_SEPARATORS = "\t|,;"

_WARNING = re.compile(r"\bwarn(?:ing)?\b", re.IGNORECASE)
LINE_NUMBER = re.compile(r" {0,8}(\d{1,7})(?:[\t→|]|[:-](?!\d))")
DEFINITION = re.compile(
    r"[ \t]*+(?:(?:(?:export|default|pub|public|private|protected|static|async|abstract) ){0,4}"
    r"(?:def|class|function|func|fn|impl|struct|enum|interface|trait|type|module) [\w(<]"
    r"|(?:public|private|protected|static|async) [^(=]{1,80}\(|(?:diff --git|@@ |\+\+\+ ))"
)
_STATEMENT = re.compile(
    r"(?:import|from|#include|use|package|return|raise|if|for|const|let) |[\w.]+ = |//|/?\*"
)
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_NOT_ZERO = re.compile(r"\d{2,}|[1-9]")
_DIGITS = re.compile(r"\d+")


def pattern_of(line: str) -> str:
    """The same for lines that differ only in their numbers. A count of 0 is not like others."""
    return _NOT_ZERO.sub("1", line[:SCANNED_CHARS])


def without_line_number(line: str) -> str:
    number = LINE_NUMBER.match(line)
    return line[number.end() :] if number else line


def plain_lines(text: str) -> Iterable[Line]:
    lines = lines_of(without_blobs(text))
    sample = _sample_of(lines)
    if is_code(lines):
        return _code_lines([line for line in lines if _has_text(line)])
    if table := _as_table(lines):
        return table_lines("", table[0], table[1:])
    if 2 * sum(len(line) for line in sample if len(line) > _PARAGRAPH_CHARS) > len("".join(sample)):
        return _prose_lines(lines)
    return _log_lines(lines)


def lines_of(text: str) -> list[str]:
    """Return the lines that are not blank, without colours."""
    lines = (_COLOUR.sub("", text) if "\x1b" in text else text).splitlines()
    return [line.rstrip(" ") for line in lines if line and not line.isspace()]


def _sample_of(lines: list[str]) -> list[str]:
    return [line[:SCANNED_CHARS] for line in lines[:: len(lines) // _SAMPLE_LINES + 1]]


def is_code(lines: list[str]) -> bool:
    sample = _sample_of(lines)
    if any(line.startswith(("Traceback (", "E  ", "error")) for line in lines):
        return False  # a traceback or a compiler quotes code, but is read for its error
    numbered = sum(bool(LINE_NUMBER.match(line)) for line in sample)
    bare = [without_line_number(line).strip() for line in sample]
    like_code = sum(
        bool(line.endswith(("{", "}", ";", "):")) or _STATEMENT.match(line)) for line in bare
    )
    if numbered > len(sample) / 2:
        return like_code > 0
    return like_code > len(sample) / 4 and any(map(DEFINITION.match, lines))


def _has_text(line: str) -> bool:
    """A number alone stands for a blank line of code."""
    return bool(without_line_number(line).strip()) and not line.strip().isdecimal()


def _as_table(lines: list[str]) -> list[list[str]] | None:
    """Rows of equal width under a first row of distinct names, as in CSV, TSV or Markdown."""
    for separator in _SEPARATORS:
        if len(lines) < 4 or separator not in lines[0]:
            continue
        body = (line.strip("|") for line in lines if line.strip("|-:+ "))
        try:
            rows = [[cell.strip() for cell in row] for row in csv.reader(body, delimiter=separator)]
        except csv.Error:
            continue
        header = rows[0] if len(rows) > 2 else []
        names = {name for name in header if 0 < len(name) < 40 and not name[0].isdigit()}
        if len(names) > 1 and all(len(row) == len(names) for row in rows):
            return rows
    return None


def _code_lines(lines: list[str]) -> Iterator[Line]:
    """What it defines, outermost first."""
    for at, line in enumerate(lines):
        worth = edge_worth(at, len(lines), end=0.2) / 2
        code = without_line_number(line)
        if DEFINITION.match(code, 0, SCANNED_CHARS):
            worth += 0.4 if code[0].isspace() else 0.6
        yield Line(worth, line)


def _log_lines(lines: list[str]) -> Iterator[Line]:
    """The errors, the end and the start. A line that differs only in numbers soon counts less."""
    patterns = [pattern_of(line) for line in lines]
    totals, seen = Counter(patterns), Counter[str]()
    errors = {pattern for pattern in totals if mentions_error(pattern)}
    for at, (line, pattern) in enumerate(zip(lines, patterns, strict=True)):
        seen[pattern] += 1
        worth = edge_worth(at, len(lines), end=1) + 0.1 / totals[pattern]
        if pattern in errors:
            worth += 1 / min(seen[pattern], totals[pattern] + 1 - seen[pattern]) ** 2
        elif seen[pattern] == 1:
            near_error = not errors.isdisjoint(patterns[max(0, at - 1) : at + 3])
            worth += 0.3 * (near_error or bool(_WARNING.search(pattern)))
        if at in (0, len(lines) - 1):
            worth += 1
        yield Line(worth, line, pattern in errors)


def _prose_lines(paragraphs: list[str]) -> Iterator[Line]:
    """The opening and the close, how paragraphs begin, and sentences with figures or ids."""
    found = [pair for paragraph in paragraphs for pair in enumerate(sentences(paragraph))]
    seen = set()
    for at, (nth, sentence) in enumerate(found):
        worth = edge_worth(at, len(found), end=0.5)
        if (pattern := pattern_of(sentence)) not in seen:
            seen.add(pattern)
            worth += 0.2 * (nth == 0 and len(sentence) > _HEADING_CHARS)
            worth += 0.15 * min(4, len(_DIGITS.findall(sentence)))
            worth += 0.2 * bool(identifiers_in(sentence))
        yield Line(worth, sentence)
