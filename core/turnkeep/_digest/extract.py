"""Turns messages into notes."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from turnkeep._digest import signs
from turnkeep._digest.notes import Arguments, Kind, Note, Piece, Turns
from turnkeep._digest.outputs import start_and_end
from turnkeep._digest.outputs.blobs import without_blobs
from turnkeep._digest.outputs.errors import error_report_in, is_failure
from turnkeep._digest.outputs.outline import abridge
from turnkeep._digest.outputs.plain import LINE_NUMBER, is_code, lines_of
from turnkeep._digest.outputs.structured import is_short_scalar, parse_json, scalar_text
from turnkeep._digest.pieces import NAME_CHARS, PIECE_CHARS, TAG, Pieces, short_key
from turnkeep._digest.render import fields_text
from turnkeep._digest.terms import is_identifier
from turnkeep._digest.user_messages import after_reply, after_user, prose_in
from turnkeep._log.entry import Entry
from turnkeep._messages.memory_tools import is_memory_result
from turnkeep._messages.parts import Attachment, Opaque, ToolCall
from turnkeep._messages.readable import readable_text
from turnkeep._messages.summary_request import day_of
from turnkeep._utils.text import clip, sentences

_MOST_SPOKEN_CHARS = 100_000
_ARGUMENT_CHARS = 200
_SHORT_RESULT_LINES = 5
_OUTCOME_LINE_CHARS = 160
_LEAST_ECHO_CHARS = 12

_LONG_QUERY = re.compile(r"(://[^\s?:]{1,300}\?)[^\s)\"']{80,}")
_SUCCESS = re.compile(r"\A\W?(?:exit|return)[ _]?code\W{1,2}0\b.{0,20}\n", re.IGNORECASE)
_VERDICT_KEY = re.compile(
    r"status|state|result|outcome|reason|message|detail|ok|succe\w+|approved|allowed|failed"
    r"|errors?|(?:exit|return)?_?code",
    re.IGNORECASE,
)


def notes_of(groups: Iterable[list[Entry]], turns: Turns) -> tuple[list[Note], Turns]:
    """Return the notes of messages and their results, and what is known of the turns after them."""
    notes = []
    for group in groups:
        of_group, turns = _group_notes(group, turns)
        notes += of_group
    return notes, turns


def _group_notes(group: list[Entry], turns: Turns) -> tuple[list[Note], Turns]:
    lead, text = group[0], _text_of(group[0])
    if lead.role != "user":
        # A group is read first while it stays in the view, and again when it is folded.
        notes = lead.cached("notes", group[1:], partial(_reply_notes, group))
        return notes, after_reply(turns, lead.position, text, has_calls=bool(lead.calls))
    text = clip(text, _MOST_SPOKEN_CHARS, lead.ref)
    sender, after = after_user(turns, lead.position, text)
    if sender == "observation":
        notes = [_call_note(lead, lead, "command", {"command": turns.command}, text)]
    else:
        notes = list(_speech_notes(lead, "user", prose_in(text) if sender == "status" else text))
    return [*notes, *_call_notes(group)], after


def _reply_notes(group: list[Entry]) -> list[Note]:
    lead = group[0]
    thoughts = (_arguments_of(call) for call in lead.calls if signs.is_thinking_aloud(call.name))
    texts = [each for arguments in thoughts for each in arguments.values() if isinstance(each, str)]
    text = "\n".join([_text_of(lead), *texts])
    notes = _speech_notes(lead, "remark" if lead.calls else "answer", text)
    return [*notes, *_call_notes(group)]


def _speech_notes(entry: Entry, kind: Kind, text: str) -> Iterator[Note]:
    text, said = clip(text, _MOST_SPOKEN_CHARS, entry.ref), Pieces()
    name, at = (entry.message.name or "")[:NAME_CHARS], entry.position
    note = partial(Note, at, at, _day_of(entry))
    plan = signs.plan_in_reply(text) if kind == "remark" or "[ ]" in text else []
    if plan and kind != "user":
        yield note("plan", name, _plan_pieces(plan), len(plan))
        text = "\n".join([line for line in text.splitlines() if line.strip() not in plan])
    said.add_speech(text, is_reply=kind != "user")
    _add_attachments(said, entry)
    if said:
        yield note(kind, name, tuple(said), len(said))
    if embedded := _embedded_text(entry):  # a document, or what a provider's own tool found
        yield _call_note(entry, entry, "content", {}, embedded)._replace(kind="read")


def _call_notes(group: list[Entry]) -> Iterator[Note]:
    """An async call may have no result yet, and its result may come with a later group."""
    lead, results = group[0], group[1:]
    for call in lead.calls:
        result = next((each for each in results if each.message.tool_call_id == call.id), None)
        if result:
            results.remove(result)
        if signs.is_thinking_aloud(call.name):
            continue
        if result:
            yield _answered(lead, call, result.whole or result)
        else:
            arguments = _arguments_of(call) | {"call": call.id}
            yield _call_note(lead, lead, call.name, arguments, "[No result yet]", "action")
    for late in results:
        arguments = {"call": late.message.tool_call_id}
        yield _call_note(late, late, "late_result", arguments, _text_of(late), "action")


def _answered(lead: Entry, call: ToolCall, result: Entry) -> Note:
    text = "\n".join(filter(None, [_text_of(result), _embedded_text(result)]))
    if is_memory_result(call, text):  # that has its place already, where it was first said
        return _call_note(lead, result, call.name, _arguments_of(call), "…", "read")
    return _call_note(lead, result, call.name, _arguments_of(call), text)


def _arguments_of(call: ToolCall) -> dict[str, Any]:
    value = parse_json(call.arguments)
    if not isinstance(value, dict):
        value = {"": call.arguments.strip() if value is None else value}
    return {key: each for key, each in value.items() if each is not None and (key or each)}


def _call_note(
    lead: Entry,
    result: Entry,
    name: str,
    given: dict[str, Any],
    text: str,
    kind: Kind | None = None,
) -> Note:
    pieces, command = Pieces(), signs.command_in(name, given)
    plan = signs.plan_in_call(name, given)
    arguments = _split_arguments(given, pieces, command)
    if plan:
        pieces[:] = _plan_pieces(plan)
        arguments = tuple(each for each in arguments if is_short_scalar(given.get(each[0], [0])))
    sent, is_short = len(pieces), len(text) <= signs.SHORT_RESULT_CHARS
    target = next((value for _, value in arguments if is_identifier(value)), "")
    try:
        if (value := parse_json(text)) is None:
            outcome, failed = _add_output(pieces, text, arguments, bool(command))
        else:
            outcome, failed = _add_record(pieces, value, arguments, is_short)
    except Exception as error:  # no output may keep a fold from being made
        del pieces[sent:]
        pieces.add_lines([line.text for line in start_and_end(text, error)], as_code=False)
        outcome, failed = "", False
    if result.message.is_error and not failed:
        outcome, failed = f"Error: {outcome or abridge(text, _OUTCOME_LINE_CHARS)}", True
    if kind is None:
        kind = "plan" if plan and not failed else signs.kind_of(name, given, target, text, failed)
    if kind == "plan" and len(text) > _OUTCOME_LINE_CHARS:  # it only repeats the plan
        del pieces[sent:]
        outcome = "…"
    elif kind == "rules" and len(pieces) > sent:
        outcome = ""
        pieces[sent:] = [
            piece._replace(stands_out=signs.states_a_rule(piece.text)) for piece in pieces[sent:]
        ]
    if result is not lead:
        _add_attachments(pieces, result)
    return Note(
        first=lead.position,
        last=max(lead.position, result.position),
        day=_day_of(lead),
        kind=kind,
        name=name[:NAME_CHARS],
        pieces=tuple(pieces),
        sent=sent,
        returned=len(pieces) - sent,
        arguments=arguments,
        outcome=outcome,
        failed=failed,
        target=signs.start_of(command) or target,
        is_call=True,
    )


def _plan_pieces(items: list[str]) -> tuple[Piece, ...]:
    return tuple(
        Piece(
            at, "line", abridge(" ".join(item.split()), PIECE_CHARS), None, not signs.is_done(item)
        )
        for at, item in enumerate(items)
    )


def _split_arguments(given: dict[str, Any], pieces: Pieces, command: str) -> Arguments:
    """Return the short arguments, which tell what the call was about. The rest become pieces."""
    room, short, long = _ARGUMENT_CHARS, list[tuple[str, str]](), {}
    is_edit = len(given) > 1 and any(map(signs.is_replaced_text, given))
    for key, value in given.items():
        if isinstance(value, list) and value and all(map(is_short_scalar, value)):
            line = f"[{', '.join(map(scalar_text, value))}]"
        else:
            line = scalar_text(value) if is_short_scalar(value) and "\n" not in str(value) else ""
        if command and " " in line and not line.strip().endswith(command):
            continue  # it only describes the command
        # In an edit, a phrase is a part of the file.
        is_text = " " in line and not is_identifier(line) and bool(short) and is_edit
        if line and len(line) <= room and not is_text:
            short.append((short_key(key), without_blobs(line)))
            room -= len(line) if " " in line else 0
        else:
            long[short_key(key)] = value
    for key, value in long.items():
        if isinstance(value, str):
            lines = lines_of(without_blobs(value))
            is_prose = not is_edit and not command and not is_code(lines)
            pieces.add_lines(lines, as_code=not is_prose, key=key)
        else:
            pieces.add_json(value, key)
    if pieces and (command or not short) and not any(" " in value for _, value in short):
        # A script or a long instruction is known by how it begins.
        start = abridge(
            " ⏎ ".join(lines_of(command[: _ARGUMENT_CHARS * 2])[:2])
            or pieces[0].text.partition("\n")[0],
            _OUTCOME_LINE_CHARS,
        )
        short.insert(0, (pieces[0].key, start))
    return tuple(short[: _ARGUMENT_CHARS // 10])


def _add_record(
    pieces: Pieces, value: Any, arguments: Arguments, is_short: bool
) -> tuple[str, bool]:
    """Add the pieces of a long JSON result. Return the outcome of any, and whether it failed."""
    start = len(pieces)
    pieces.add_json(value, is_known=bool(arguments))
    added = pieces[start:]
    verdicts = [
        piece
        for piece in added
        if _VERDICT_KEY.fullmatch(str((*piece.path, piece.key)[0])) and len(piece.path) < 2
        if piece.text != "null"
    ]
    failed = any(each.stands_out or is_failure(each.text) for each in verdicts)
    if is_short:
        del pieces[start:]
        unasked = [each for each in added if (each.key, each.text) not in arguments]
        return fields_text(unasked or added), failed
    lines = "\n".join([each.text for each in added if each.form == "line"]) if failed else ""
    told = [
        abridge(fields_text(verdicts), signs.SHORT_RESULT_CHARS),
        *_abridged([error_report_in(lines)]),
    ]
    return " … ".join([*filter(None, told), ""]).strip(), failed


def _add_output(
    pieces: Pieces, text: str, arguments: Arguments, is_command: bool
) -> tuple[str, bool]:
    """Add the pieces of a long text. Return the outcome of any, and whether it is a failure."""
    text = without_blobs(_LONG_QUERY.sub(r"\1…", text) if "?" in text else text)
    lines = lines_of(text := _SUCCESS.sub("", text, count=1))
    lines = [line for line in lines if not TAG.fullmatch(line)] if "<" in text else lines
    as_code = is_code(lines)
    if not lines or len(text) <= signs.SHORT_RESULT_CHARS:
        failed = not as_code and is_failure(text)
        if failed or (len(lines) <= _SHORT_RESULT_LINES and not (as_code and lines[1:])):
            whole = " ⏎ ".join(map(str.strip, lines)) or ("" if is_command else text.strip())
            return _without_echo(whole, arguments), failed
    as_code = as_code or bool(LINE_NUMBER.match(lines[len(lines) // 2]))
    pieces.add_lines(lines, as_code)
    opening = "" if LINE_NUMBER.match(lines[0]) else _without_echo(lines[0], arguments)
    report = closing = ""
    if as_code:
        opening = next((each for each in sentences(opening) if each.endswith(".")), "")
    else:
        report, closing = error_report_in("\n".join(lines)), lines[-1] if is_command else ""
    failed = is_failure(opening) or bool(report)
    if failed and not report:  # a refusal gives its reason next
        return abridge(" ⏎ ".join(lines[:20]), signs.SHORT_RESULT_CHARS), True
    told = _abridged([opening, report, closing])
    return " … ".join(told if closing else [*told, ""]).strip(), failed


def _abridged(lines: list[str]) -> list[str]:
    return [abridge(line.strip(), _OUTCOME_LINE_CHARS) for line in dict.fromkeys(lines) if line]


def _without_echo(text: str, arguments: Arguments) -> str:
    """Turn `Wrote /a/long/path.` into `Wrote ….`, since the call names the path."""
    for _, value in arguments:
        before, echo, after = text.partition(" " + value)
        if echo and len(value) >= _LEAST_ECHO_CHARS and after[:1] in " .,:":
            text = f"{before} …{after}"
    return text


def _add_attachments(pieces: Pieces, entry: Entry) -> None:
    for part in entry.message.parts:
        if isinstance(part, Attachment):
            label = part.label  # a signed URL is mostly its query
            label = label.partition("?")[0] if len(label) > _ARGUMENT_CHARS else label
            pieces.add("attachment", f"[{abridge(label, PIECE_CHARS)}]", stands_out=True)


def _text_of(entry: Entry) -> str:
    """Its text, without the marks that stand for a blank or an erased message."""
    is_blank = entry.source is not None and "placeholder" in entry.changes
    return "" if is_blank or entry.erased else entry.message.text


def _embedded_text(entry: Entry) -> str:
    parts = (part for part in entry.message.parts if isinstance(part, Opaque))
    return "\n".join(filter(None, map(readable_text, parts)))


def _day_of(entry: Entry) -> str:
    return day_of((entry.source or entry).created_at)
