"""General signs of what a call is: an action, a plan, or something to follow.

They are common words and shapes, and never the names of one product's tools.
"""

import re
from collections.abc import Iterator
from typing import Any

from turnkeep._digest.notes import Kind

SHORT_RESULT_CHARS = 400
_RECORD_CHARS = 4000  # an API answers an action with the record that it made or changed

_WORD_IN_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_READING = re.compile(
    r"browse|calculate|cat|count|describe|diff|fetch|find|get|glob|grep|inspect|list|load|lookup"
    r"|ls|output|preview|query|read|retrieve|search|select|show|view|wait"
    r"|buscar|chercher|lesen|lire|listar|obtener|suchen|ver"
)
_CHANGING = re.compile(
    r"accept|add|alter|append|apply|approve|archive|assign|book|cancel|charge|checkout|chmod"
    r"|claim|close|commit|complete|copy|cp|create|decline|delete|deploy|disable|drop|edit|enable"
    r"|exchange|forward|grant|insert|install|invite|kill|mark|merge|mkdir|modify|move|mv|patch|pay"
    r"|post|publish|push|put|rebase|refund|reject|remove|rename|replace|reply|reschedule|reset"
    r"|restart|restore|return|revert|revoke|rm|save|scale|schedule|send|set|share|sign|start|stop"
    r"|submit|tee|touch|transfer|truncate|uninstall|update|upload|upsert|write"
)
_OPERATION_KEY = re.compile(r"action|command|method|op|operation", re.IGNORECASE)
_COMMAND_KEY = re.compile(r"cmd|code|commands?|script|sql|statement|query|", re.IGNORECASE)
_RUNNING = {"bash", "command", "exec", "execute", "run", "shell", "sql", "terminal"}
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_HEREDOC = re.compile(r"(<<.*)\n(?s:.*)")
_SEPARATOR = re.compile(r"&&|[;|\n]")
_CHANGE_OF_FOLDER = re.compile(r"^cd \S+ *(?:&&|;|\n)\s*")
_WRITES_A_FILE = re.compile(r"(?<![2&=-])> *(?!/dev/)[\w/.~$-]*[A-Za-z]|\b(?:sed|perl) -p?i")
_WORDS_OF_A_COMMAND = 3
_START_CHARS = 200
_COMMAND_CHARS = 4000
_MOST_PLAN_ITEMS = 200

_REPLACED_KEY = re.compile(r"old|before|original|^search$|^find$", re.IGNORECASE)
_PLAN_WORD = re.compile(r"(?<![a-z])(?:plan|to_?-?dos?|checklist|steps)(?![a-z])", re.IGNORECASE)
_CHECKBOX = re.compile(r"^ *(?:(?:[-*•]|\d+[.)]) +)?(?:\[[ xX~>-]\]|[☐☑✅]) .*", re.MULTILINE)
_LIST = re.compile(r"(?:^ *(?:[-*•]|\d+[.)]) .*\n{0,2}){3,}", re.MULTILINE)
_OPEN_STATE = re.compile(r"pending|in.?progress|not.?started|to.?do|doing", re.IGNORECASE)
_DONE = re.compile(r"\[(?:x|done|true|complete|completed)\]|[☑✅]", re.IGNORECASE)
_STATE_KEY = re.compile(r"status|state|done|completed?|checked", re.IGNORECASE)

_THINKING = {"think", "thinking", "reflect"}
_ASKING = {"ask", "clarification", "clarify", "elicit", "human"}
_RULES_NAME = re.compile(
    r"skill|(?<![a-z])rules|instructions|guideline|style.?guide|polic(?:y|ies)|playbook|runbook"
    r"|procedure|conventions|contributing|agents\.md",
    re.IGNORECASE,
)
_RULE = re.compile(
    r"\b(?:always|(?<!is )(?<!are )never|must|do not|don't|avoid|make sure|ensure"
    r"|immer|nie|niemals|muss|müssen|siempre|nunca|deben?|sempre|toujours|jamais|doit"
    r"|всегда|никогда|нельзя|долж\w+)\b|必须|不要|禁止|务必|必ず|ないこと|반드시",
    re.IGNORECASE,
)
_NOT_PROSE_FILE = re.compile(r"\.(?!md|txt|rst|doc|pdf|htm)[a-z]{1,4}$")
_LEAST_RULES = 3
_CHARS_PER_RULE = 250


def words_of(name: str) -> list[str]:
    """Return the words of a tool's name, whether it is `send_mail` or `sendMail`."""
    return [word.lower() for word in _WORD_IN_A_NAME.findall(name[:_COMMAND_CHARS])]


def command_in(name: str, arguments: dict[str, Any]) -> str:
    """Return the command line, script or query that a general tool was given to run, if any."""
    words = words_of(name)
    for key, value in arguments.items():
        is_run = key in ("command", "cmd", "sql") or not _RUNNING.isdisjoint(words)
        if is_run and _COMMAND_KEY.fullmatch(key) and isinstance(value, str):
            is_operation = value.isidentifier() and _RUNNING.isdisjoint(words)
            return "" if is_operation else _CHANGE_OF_FOLDER.sub("", value.strip())
    return ""


def start_of(command: str) -> str:
    """Return its first words, which two runs of one check have in common."""
    return " ".join(command[:_START_CHARS].split()[:_WORDS_OF_A_COMMAND])


def kind_of(name: str, arguments: dict[str, Any], target: str, result: str, failed: bool) -> Kind:
    """Tell what a call with no plan is.

    With no known verb, it is an action if its result is short or one record. To take a read for
    an action costs a line, but an agent does an action again that it can't see.
    """
    changes = _changes_something(name, arguments)
    if _asks_the_user(name, arguments):
        return "rules"
    if not changes and not failed and _holds_rules(name, target, result):
        return "rules"
    if changes is None:
        is_record = bool(arguments) and result.startswith("{")
        changes = len(result) <= (_RECORD_CHARS if is_record else SHORT_RESULT_CHARS)
    return "action" if changes else "read"


def _changes_something(name: str, arguments: dict[str, Any]) -> bool | None:
    """By the verb of its command, its operation or its name. None if it has no known verb."""
    if command := command_in(name, arguments):
        bare = _QUOTED.sub("", _HEREDOC.sub(r"\1", command[:_COMMAND_CHARS]))
        verbs = (_verb(start_of(part).lower().split()) for part in _SEPARATOR.split(bare))
        is_select = command[:6].lower() == "select"
        writes = bool(_WRITES_A_FILE.search(bare)) or ".write" in command
        return not is_select and (any(verbs) or writes)
    operations = [str(value) for key, value in arguments.items() if _OPERATION_KEY.fullmatch(key)]
    return _verb(words_of(" ".join([*operations, name])))


def _verb(words: list[str]) -> bool | None:
    """Whether the first known verb is one that changes something. None if there is none."""
    known = (word for word in words if _CHANGING.fullmatch(word) or _READING.fullmatch(word))
    return next((bool(_CHANGING.fullmatch(word)) for word in known), None)


def only_reads(name: str) -> bool:
    """Tell whether a tool's name has a verb that changes nothing."""
    return _verb(words_of(name)) is False


def is_thinking_aloud(name: str) -> bool:
    """Tell whether a tool only lets the agent think, so that its arguments are what it said."""
    words = words_of(name)
    return not _THINKING.isdisjoint(words) and _verb(words) is None


def is_replaced_text(key: str) -> bool:
    """Tell whether an argument of an edit holds the text that is no longer there."""
    return bool(_REPLACED_KEY.search(key))


def plan_in_call(name: str, arguments: dict[str, Any]) -> list[str]:
    """Return the items of the to-do list or checklist in a call's arguments, with their states."""
    if any(map(is_replaced_text, arguments)):
        return []  # an edit shows only a part of a list
    words = words_of(name)
    is_planner = bool(_PLAN_WORD.search(" ".join(words)))
    # A checklist in a mail or a ticket is somebody else's plan.
    may_be_own = is_planner or not _verb(words) or "write" in words
    for key, value in arguments.items():
        is_named = is_planner or (may_be_own and bool(_PLAN_WORD.search(key)))
        items: list[str] = []
        if isinstance(value, str) and may_be_own:
            items = _checklist_in(value) or (
                value.splitlines() if is_named and "\n" in value else []
            )
        elif isinstance(value, list):
            items = list(_plan_items(value))
            states = (item.partition("]")[0][1:] for item in items)
            if not (is_named or (items[1:] and any(map(_OPEN_STATE.fullmatch, states)))):
                continue
        if items := [item.strip() for item in items if item.strip()]:
            return items[:_MOST_PLAN_ITEMS]
    return []


def plan_in_reply(text: str) -> list[str]:
    """Return the items of a checklist, or of the last list that is introduced as a plan."""
    if checklist := _checklist_in(text):
        return checklist
    for found in reversed(list(_LIST.finditer(text))):
        if _PLAN_WORD.search(text[: found.start()].rstrip().rpartition("\n")[2]):
            return [line.strip() for line in found[0].splitlines() if line.strip()]
    return []


def _checklist_in(text: str) -> list[str]:
    has_boxes = "[ ]" in text or "[x]" in text or "☐" in text
    items = _CHECKBOX.findall(text) if has_boxes else []
    return items if len(items) > 1 else []


def _plan_items(items: list[Any]) -> Iterator[str]:
    for item in items:
        if isinstance(item, dict):
            state = next((key for key in item if _STATE_KEY.fullmatch(key)), None)
            texts = [each for key, each in item.items() if key != state and isinstance(each, str)]
            # What follows the item's own words is mostly a priority, or another wording.
            count = next((at + 1 for at, text in enumerate(texts) if " " in text), len(texts))
            value = item[state] if state else ""
            mark = value if isinstance(value, str) else "x" if value is True else " "
            yield (f"[{mark}] " if mark else "") + " ".join(texts[:count])
        elif isinstance(item, str):
            yield item


def is_done(item: str) -> bool:
    return bool(_DONE.search(item))


def _asks_the_user(name: str, arguments: dict[str, Any]) -> bool:
    words = words_of(name)
    if {"user", "customer"}.intersection(words) and "?" in str(arguments):
        return True
    return not _ASKING.isdisjoint(words) or any(key.startswith("question") for key in arguments)


def _holds_rules(name: str, target: str, text: str) -> bool:
    """Whether a read brought a skill or a file of rules, by its name or by its wording."""
    if _NOT_PROSE_FILE.search(target):
        return False
    if _RULES_NAME.search(f"{name} {target}"):
        return True
    sample = text[: 10 * _CHARS_PER_RULE].replace("\\n", " ")
    # A command prints a log, whatever its words. Its target is the only kind with a space.
    return " " not in target and len(_RULE.findall(sample)) >= max(
        _LEAST_RULES, len(sample) // _CHARS_PER_RULE
    )


def states_a_rule(text: str) -> bool:
    return bool(_RULE.search(text))
