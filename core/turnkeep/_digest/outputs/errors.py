"""Tells a report of a failure from other output."""

import re
from itertools import islice
from typing import Any

SCANNED_CHARS = 500
_REPORT_CHARS = 30_000
_MOST_REPORTS = 10

_ERROR = re.compile(
    r"(?<![a-z/])(?:error|fail(?:s|ed|ure)?|fatal|panic(?:ked)?|critical|traceback|denied|refused"
    r"|timed out|not found|no such file|exception)\b(?![/(-])"
    r"|错误|失败|エラー|失敗|오류|ошибка|fehler|erreur"
)
_EXIT_CODE = r"(?i:\b(?:exit|return)[ _]?(?:code|status))\W{1,3}[1-9]"
_EXCEPTION = re.compile(rf"[a-z](?:Error|Exception)\b|^E  |{_EXIT_CODE}")
_COUNT_OF_NONE = re.compile(
    r"(?<![\w.:-])(?:0|no|without) (?:\w{1,12} )?(?:error|fail)\w*+(?![:=] ?[1-9])"
    r"|(?:error|fail|错误|失败|エラー|失敗|오류|fehler|erreur)\w{0,12}+[\"']? ?[:=：] ?"
    r"(?:0(?![\w.])|null|none|false|\[\]|\"\")"
)
# The form that tools give to a failure, as against a text that only speaks of errors.
_REPORT = re.compile(
    r"(?:[Ee]rror|Exception|[Ff]atal|[Ff]ehler|[Ee]rreur|[Оо]шибка|错误|エラー|오류) ?[:：\[]"
    r"|\b(?:ERROR|FAIL(?:ED)?|FATAL|Traceback|No such file|panicked|[1-9]\d* (?:failed|errors?))\b"
    rf"|^E  |{_EXIT_CODE}",
    re.MULTILINE,
)
_IN_A_REPORT = (
    *("error", "exception", "fatal", "fail", "traceback", "no such", "panicked", "exit", "return"),
    *("fehler", "erreur", "ошибка", "错误", "エラー", "오류"),
)
_REFUSAL = re.compile(
    r"\b(?:declined|rejected|blocked|forbidden|unauthori[sz]ed|not (?:allowed|approved|permitted)"
    r"|does(?:n't| not) (?:exist|want)|cannot|could not|unable|interrupted|invalid)\b|_error>",
    re.IGNORECASE,
)
_NOTHING = ("0", "0.0", "none", "null", "false", "no")


def mentions_error(text: str) -> bool:
    """A count of none, as in `0 failed` or `errors: none`, reports a success."""
    text = text[:SCANNED_CHARS]
    lowered = text.lower()
    if _ERROR.search(lowered) and _ERROR.search(_COUNT_OF_NONE.sub("", lowered)):
        return True
    return bool(_EXCEPTION.search(text))


def is_failure(outcome: str) -> bool:
    """Tell whether the words that say how a call went tell of an error or a refusal."""
    return mentions_error(outcome) or bool(_REFUSAL.search(outcome, 0, SCANNED_CHARS))


def error_report_in(text: str) -> str:
    """Return the first line that reports a failure with its reason, else any that reports one."""
    text = text[-_REPORT_CHARS:]
    found = islice(_REPORT.finditer(text), _MOST_REPORTS) if _may_report(text) else ()
    reports = [text[text.rfind("\n", 0, each.start()) + 1 :].partition("\n")[0] for each in found]
    return next((line for line in reports if ": " in line), reports[0] if reports else "")


def _may_report(text: str) -> bool:
    """Far quicker than the pattern, which most outputs then need not go through."""
    lowered = text.lower()
    return any(word in lowered for word in _IN_A_REPORT)


def is_error_field(key: str, value: Any) -> bool:
    if value is False and key.lower().startswith(("ok", "succe", "approved", "allowed")):
        return True
    if not value or str(value).lower() in _NOTHING:
        return False
    return mentions_error(f"{key} {value}")
