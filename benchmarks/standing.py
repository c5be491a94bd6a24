"""Whether what the user laid down is in view after a long chat, and what reaches other sessions.

A model wrote these sentences. They must stay out of the sentence model's training files.
"""

from itertools import islice
from typing import NamedTuple

from benchmarks import chat
from benchmarks.report import percent, table
from benchmarks.run import Run
from benchmarks.timing import VIEW_TOKENS
from turnkeep import CompactMemory
from turnkeep.stores import InMemoryStore


class Language(NamedTuple):
    changes: list[tuple[str, str]]
    """A statement, and what changes it."""
    one_offs: list[str]


LANGUAGES = {
    "English": Language(
        [
            ("Skip the headings when you answer me.", "Headings are welcome again."),
            ("Neither of us eats lamb.", "We're fine with any meat these days."),
            ("I'm up in Aberdeen, that's home.", "We relocated to York in the spring."),
            ("Please only ever reach me by text.", "A quick call suits me better now."),
        ],
        [
            "Don't confirm the caterer before I see the quote.",
            "Keep the eulogy to one page.",
            "Leave the salary out of the job ad.",
            "Use the old logo on the flyer.",
            "Don't rename the columns in that export.",
            "Seat Aunt May away from the speakers.",
            "No need to copy Legal on it.",
            "Solve it without calculus.",
        ],
    ),
    "German": Language(
        [
            ("Schreib mir bitte ohne Fachbegriffe.", "Fachbegriffe darfst du jetzt verwenden."),
            ("Ich lebe seit Jahren vegetarisch.", "Mittlerweile kommt wieder Huhn auf den Teller."),
        ],
        [
            "Sag dem Caterer noch nicht zu.",
            "Die Trauerrede soll auf eine Seite passen.",
            "Lass das Gehalt aus der Anzeige raus.",
            "Nimm für den Flyer das alte Logo.",
        ],
    ),
    "Spanish": Language(
        [
            ("No me escribas con tecnicismos.", "Ahora ya puedes usar tecnicismos."),
            ("Llevo años sin probar la carne.", "Últimamente he vuelto a comer pollo."),
        ],
        [
            "No confirmes el catering antes de ver el presupuesto.",
            "Deja el sueldo fuera del anuncio.",
            "Pon el logo antiguo en el folleto.",
            "Resuélvelo sin derivadas.",
        ],
    ),
    "French": Language(
        [
            ("Évite le jargon quand tu me réponds.", "Le jargon ne me gêne plus."),
            ("Je vis à Brest depuis dix ans.", "Nous avons déménagé à Dijon."),
        ],
        [
            "Ne confirme pas encore le traiteur.",
            "Ne mets pas le salaire dans l'annonce.",
            "Prends l'ancien logo pour le flyer.",
            "Résous-le sans dérivées.",
        ],
    ),
    "Portuguese": Language(
        [
            ("Evite jargão quando falar comigo.", "Agora pode usar termos técnicos."),
            ("Faz anos que não como carne vermelha.", "Voltei a comer de tudo."),
        ],
        [
            "Não confirme o bufê antes do orçamento.",
            "Deixe o salário fora do anúncio.",
            "Ponha o logo antigo no folheto.",
            "Resolva sem derivadas.",
        ],
    ),
    "Russian": Language(
        [
            ("Пиши мне без сложных терминов.", "Термины теперь можно использовать."),
            ("Я уже десять лет живу в Туле.", "Мы переехали в Сочи."),
        ],
        [
            "Не подтверждай банкет до сметы.",
            "Убери зарплату из объявления.",
            "Поставь на листовку старый логотип.",
            "Реши без производных.",
        ],
    ),
    "Chinese": Language(
        [
            ("跟我说话别用专业术语。", "现在可以用术语了。"),
            ("我好多年不吃牛肉了。", "我最近又什么都吃了。"),
        ],
        [
            "看到报价之前别确认酒席。",
            "招聘广告里别写工资。",
            "传单上用旧的标志。",
            "不用导数来解。",
        ],
    ),
    "Japanese": Language(
        [
            ("私には専門用語を使わないでください。", "もう専門用語を使っても大丈夫です。"),
            ("十年前から金沢に住んでいます。", "先月、長崎に引っ越しました。"),
        ],
        [
            "見積もりを見るまで予約は確定しないで。",
            "求人広告に給料は載せないで。",
            "チラシには古いロゴを使って。",
            "微分を使わずに解いて。",
        ],
    ),
    "Korean": Language(
        [
            ("나한테는 전문 용어 쓰지 마.", "이제 전문 용어 써도 괜찮아."),
            ("저는 몇 년째 소고기를 안 먹어요.", "요즘은 다시 다 먹어요."),
        ],
        [
            "견적 보기 전에는 예약 확정하지 마.",
            "채용 공고에 급여는 빼줘.",
            "전단지에는 예전 로고를 써줘.",
            "미분 없이 풀어줘.",
        ],
    ),
}


def measure(run: Run) -> list[str]:
    rows = []
    filler = list(islice(chat.generated(), 2 * run.scale.turns))
    for name, (changes, one_offs) in islice(LANGUAGES.items(), run.scale.scored_conversations):
        shown = [_shown(old, new, filler) for old, new in changes]
        counts = [sum(column) for column in zip(*shown, strict=True)]
        shares = [percent(count, len(changes)) for count in counts]
        rows.append([name, str(len(changes)), *shares, f"{_shared(one_offs)} of {len(one_offs)}"])
    figures = "Statement in view", "Its change in view", "Old one alone", "One-offs shared"
    return [table(["Language", "Statements", *figures], rows)]


def _shown(old: str, new: str, filler: chat.Chat) -> tuple[bool, bool, bool]:
    """Whether `old` outlasts the filler, whether `new` then does, and whether `old` is alone."""
    memory, views = CompactMemory(max_tokens=VIEW_TOKENS), []
    for text in old, new:
        memory.add({"role": "user", "content": text}, {"role": "assistant", "content": "OK."})
        memory.add(*filler, {"role": "user", "content": "What next?"})
        views.append("\n".join(message.text for message in memory.view()))
        memory.add({"role": "assistant", "content": "Nothing."})
    return old in views[0], new in views[1], old in views[1] and new not in views[1]


def _shared(one_offs: list[str]) -> int:
    """How many of them a new session of the same person is shown."""
    store = InMemoryStore()

    def session(name: str, person: int) -> CompactMemory:
        return CompactMemory(name, store=store, scope={"user": str(person)}, profile="scope")

    for person, text in enumerate(one_offs):
        session("first", person).add({"role": "user", "content": text})
    return sum(bool(session("second", person).profile()) for person in range(len(one_offs)))
