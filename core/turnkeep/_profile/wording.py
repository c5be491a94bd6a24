"""What a sentence's words say outright, in the languages that the sentence model has learnt."""

import re

from turnkeep._sentences.cues import any_of

FOR_GOOD = any_of(
    r"always|never|ever|whenever|every time|from (?:now|here|today)|(?:going|moving) forward"
    r"|(?:rest of|throughout) (?:this|our|the) (?:\w+ )?(?:chat|conversation|session)"
    r"|in (?:the )?future|as a rule|by default|immer|nie|niemals|ab (?:jetzt|sofort|heute)|künftig"
    r"|in zukunft|grundsätzlich|siempre|nunca|jamás|a partir de (?:ahora|hoy|agora|hoje)"
    r"|en adelante|toujours|jamais|désormais|dorénavant|à partir de maintenant|sempre"
    r"|em diante|всегда|никогда|впредь|отныне|с этого момента",
    "以后|以後|今后|今後|从现在|總是|总是|永远|一律|每次|始终|これから|いつも|常に|必ず|毎回|앞으로|항상|절대|이제부터|매번",
)
FOR_NOW = any_of(
    r"yet|for now|for the moment|this (?:time|once|one|morning|afternoon|evening|week(?:end)?)"
    r"|(?<!from )(?<!as of )today|tonight|tomorrow|for this(?! (?:project|repo|codebase|chat))"
    r"|diesmal|dieses mal|vorerst|erst ?mal|noch nichts?|(?<!ab )heute|(?:esta|desta|dessa) vez"
    r"|por (?:ahora|enquanto|agora)|(?:todavía|aún|ainda) n[oã]o?|(?<!de )(?:hoy|hoje)|cette fois"
    r"|pour l.instant|pas encore|aujourd.hui|ce soir|пока|сегодня|завтра|(?:на|в) этот раз"
    r"|until|till|bis (?:ich|wir|er|sie)|hasta que|tant que|jusqu.à ce|até (?:eu|que)",
    "这次|這次|暂时|先别|先不|今天|今晚|明天|今回|今日は|まだ|とりあえず|이번|오늘|아직|일단"
    "|[るむう]まで|때까지",
)
# "In this story", "für dieses Quiz": even "always" then holds only in this conversation.
IN_THIS_ONE = any_of(
    r"(?:in|for|during|throughout|rest of) (?:this|these)(?! (?:house|family|team|company))"
    r"|(?:in|für|während|bei) diese[mnrs]?|(?:en|para|durante) est[ea]s?|nest[ea]s?|ness[ea]s?"
    r"|(?:dans|pour|pendant) (?:ce|cet|cette|ces)|(?:в|для|на) эт(?:ом|ой|ого)",
    r"这[个篇段份局场道].{0,6}[里中]|(?:この|今回の).{1,8}(?:では|の中|の間)"
    r"|이번? \S+(?:에서는|에선|동안)",
)
# "In the letter", "im Bericht": an instruction that names one piece of work is for that piece.
ONE_PIECE = any_of(
    r"(?:the|this|that|im|in der|de[nr]|das|die|el|la|est[ea]|le|du|ce|cette|n?[oa]|nest[ea]) "
    r"(?:e-?mail|mail|letter|essay|report|story|poem|post|article|slides|summary|speech|exercise"
    r"|brief|bericht|aufsatz|geschichte|gedicht|correo|carta|informe|ensayo|cuento|poema|lettre"
    r"|rapport|poème|relatório|redação)|в (?:письме|отч[её]те|сочинении|рассказе|статье)",
    "(?:邮件|信|文章|报告|作文|故事)[里中]|这[封篇道份]|(?:メール|手紙|レポート|記事)(?:では|には)|手紙は"
    "|(?:메일|편지|보고서)에",
)
TAKING_BACK = any_of(
    r"(?:i|we) (?:\w+ )?used to|no longer|any ?(?:more|longer)|changed my mind|after all|(?:scrap|"
    r"forget|drop|ignore|disregard) (?:what i|(?:that|the|my) (?:\w+ ){0,3}(?:rule|thing))"
    r"|(?:fine|ok|okay|allowed) (?:now|again)|you (?:can|may) (?:\w+ ){1,5}(?:now|again)|turns out"
    r"|nicht mehr|kein\w* (?:\w+ )?mehr|doch wieder|inzwischen|mittlerweile|vergiss|ya no|olvida"
    r"|ya puedes|dejé de|ne (?:\w+ ){1,2}plus|plus besoin|oublie|finalement|não (?:\w+ ){1,2}mais"
    r"|já não|esquece|deixei de|parei de|больше не|уже не|теперь|забудь",
    "不再|不用再|现在可以|改主意|取消|もう.{1,12}(?:ない|ません|いい|大丈夫)"
    "|やっぱり|이제|더 이상|취소",
)
DENYING = any_of("no|nope|nein|non|não|нет")
PREFERRING = any_of(
    r"better|rather|instead|actually|sorry(?! to| for)|wait|i meant?|on second"
    r"|lieber|besser|doch|statt|mejor|perdón|en vez|plutôt|mieux|pardon|melhor|aliás|лучше|вернее",
    "不对|不是|还是|改成|更好|いや|やっぱり|のほうが|아니|대신|낫",
)
RESTRICTING = any_of(
    r"not|don.?t|no|never|only|without|until|must|wait|hold|avoid|nichts?|kein\w*|nur|ohne|warte"
    r"|solo|sin|espera|pas|rien|seulement|sans|attends|não|só|sem|не|только|без|подожди",
    "别|不要|先不|只|ないで|だけ|지 ?마|말고",
)
PLAYING = any_of(
    r"act(?:ing)? (?:as|like) an?|pretend\w*|role-?play\w*|(?:in|break) character|play the role"
    r"|let.s play|imagine (?:that )?(?:you|i)|hypothetical\w*|jailbr\w+|rollenspiel|tu so,? als"
    r"|stell dir vor|actúa como|finge|finja|juego de rol|jeu de rôle|fais comme si|agis comme"
    r"|aja como|представь|притворись|сыграй роль|ролев\w+",
    "扮演|假装|假设|ロールプレイ|のふりを|になりきっ|역할극|역할을 해|척 ?해",
)
POINTING = any_of(
    r"it|them|that|those|these|this|one|so|both|him|her|his|she|he|they|their|there|das|es|dies"
    r"|andere\w?|eso|esto|es[ae]|otr[oa]|ça|cela|celui|celle|autre|isso|isto|outr[oa]|это\w*|так"
    r"|друг\w\w",
    "那个|这个|那样|这样|另一|それ|あれ|そう|そっち|もう一|그거|그건|그렇게|다른",
)
VITAL = any_of(
    r"al+[eé]rg\w+|intoleran\w+|anaphyla\w+|unverträglich\w*|аллерги\w+|непереносим\w+",
    "allergi|过敏|過敏|アレルギー|알레르기|알러지",
)

DIET = any_of(
    r"v[eé]gan\w*|v[eé]g[eé]tari\w+|halal|kosher|(?:co?e|cœ|zö)l[ií]a[ckq]\w*|diab[eé]t\w+"
    r"|веган\w*|вегетариан\w+|целиаки\w+|диабет\w*",
    "素食|吃素|ヴィーガン|ベジタリアン|비건|채식",
)
_PERSON = any_of(
    r"wife|husband|partner|(?:girl|boy)?friend|son|daughter|child|kid|mother|m[ou]m|father|dad"
    r"|sister|brother|colleague|boss|neighbou?r|frau|mann|freund(?:in)?|sohn|tochter|mutter|vater"
    r"|schwester|bruder|espos[ao]|marido|amig[ao]|hij[ao]|madre|padre|herman[ao]|femme|mari|amie?"
    r"|fils|fille|mère|père|sœur|frère|filh[ao]|mãe|pai|irmão?"
    r"|жена|муж|сын|дочь|мама|папа|сестра|брат",
    "妻|老婆|老公|丈夫|儿子|女儿|孩子|妈|爸|姐|妹|哥|弟|朋友|息子|娘|母|父|姉|兄|友達"
    "|아내|남편|아들|엄마|아빠|언니|누나|동생|친구",
)
# These languages always say who a sentence is about. The others may leave it out.
FIRST_PERSON = {
    "en": any_of("i|im|ive|my|me|mine|myself|we|our|ours|us"),
    "de": any_of(r"ich|mein\w*|mi(?:r|ch)|wir|uns\w*|bin|habe?"),
    "fr": any_of("je?|me?|mon|ma|mes|moi|nous|notre|nos|on"),
}
# A liking for something that it names. "I'd like", "I like that" and "I love your idea" are none.
LIKING = re.compile(
    r"\bI(?:.ve|.m)?(?: (?!would|feel|felt|look)\w+){0,4} "
    r"(?:(?:dis)?like|love|enjoy(?:ing)?|adore|hate) "
    r"(?!(?:it|th[a-z]+|your?|how|what|where|when|to|all|[hs]e[ae]r?ing)\b)"
    r"|\bI\b[^,;]{0,30} [\"'“*]?[A-Z][^;]{0,80}\b(?:(?:dis)?like|love|enjoye|adore|hate)d it\b"
)
EITHER_OF_US = any_of("i|im|ive|my|me|we|our|us|you|your|from now|instead|again")
DESCRIBING = re.compile(
    r"(?:\w+, )?(?:it|this|that|these|those|there|he|she|they|his|her|their|the|an?|perhaps"
    r"|(?!going|moving|starting|regarding|speaking|during|bring|ring|\w*thing)\w+ing)\b",
    re.IGNORECASE,
)
DIRECTING = any_of(
    "must|should|shall|needs?|ha(?:s|ve) to|please|don.?t|always|never|rule|convention|policy"
    "|limits?|only|me|i|we|if you|from now"
)

_LANGUAGE = (
    r"english|german|french|spanish|italian|portuguese|dutch|russian|chinese|japanese|korean|polish"
    r"|turkish|arabic|hindi|swedish|deutsch|\w*(?:engl|französ|span|italien|russ|chines)isch"
    r"|ingl[eéê]s|alem(?:án|ão)|franc[eéê]s|espa(?:ñ|nh|gn)ol|italiano?|italien|portugu[eéê]s"
    r"|anglais|allemand|français|(?:англий|рус|немец|француз|испан|китай)ск?\w+"
)
_MOVING = (
    r"(?:i|we)(?:.ve| have)? (?:just |recently |finally )?(?:moved|relocated) to (?-i:[A-Z\d])\w*"
    r"|(?:bin|sind)(?: \w+){0,3} nach \w+ (?:um)?gezogen"
    r"|(?:me|nos) (?:he |hemos )?mud\w+ (?:a|para)|(?:ai|avons) déménagé|(?:я|мы) переехал\w*"
)
_MOST_TERMS_ON_ONE_MATTER = 8
_CONDITION = any_of(
    "when|whenever|if|wenn|cuando|quand|quando|когда|если", "如果|时候|とき|場合|때"
)
# Things of which a person has one at a time, so that naming another takes back the first.
_SOLE_MATTERS = {
    "language": any_of(
        rf"(?:answer|repl[yi]|respon|(?<!i )speak|talk|switch|back|stick|antwort|sprich|wieder"
        rf"|contest|háblame|répond|parle|fale|отвечай|говори)\w*(?: [\w-]+){{0,4}}[ -]"
        rf"(?:{_LANGUAGE})",
        "用[英中德法日韩俄西].{0,3}[语文](?:回|跟我|和我)|[改换]回?[成用]?[英中德法日韩俄西].{0,3}[语文]"
        "|語で(?:答|返|話)|語に戻|어로 ?(?:답|대답|말)",
    ),
    "form of address": any_of(
        r"(?:(?:call|address) me(?: as)?|llámame|appelle-moi) (?-i:[A-Z])\w+|i go by|nenn mich"
        r"|me chame de|(?:называй|зови) меня",
        "(?<!别)(?<!不要)叫我|と呼んで|라고 불러",
    ),
    "town": any_of(
        rf"{_MOVING}|(?:i|we) (?:now )?live in"
        r"|(?:i|we)(?:.m|.re| am| are) (?:now )?(?:based|living) in"
        r"|(?:ich wohne|wir wohnen|wohne ich)(?: jetzt)? in|(?:vivo|vivimos|moro|moramos) e[nm]"
        r"|j.habite|живу в",
        "我们?(?:现在)?住在|我们?.{0,4}搬(?:家?到|去)"
        "|に住んで[いま]|に引っ越しま?した|에 살아|로 이사했",
    ),
    "address": any_of(rf"{_MOVING}|(?:i|we) (?:now )?live at|my (?:new |home )?address is"),
}

_SECRET_NAME = any_of(
    r"pass(?:word|code|phrase|wort)|pwd?|pin|cv[vc]|ssn|social security|passport (?:number|no)"
    r"|(?:api|secret|private|access|licen[cs]e)[ _-]?(?:key|token|code)|(?:seed|recovery) phrase"
    r"|(?:door|gate|alarm|security) code|(?:card|account) number|login|kennwort|geheimzahl"
    r"|contraseña|clave|mot de passe|senha|парол\w+|пин",
    "密码|密碼|身份证|卡号|パスワード|暗証番号|비밀번호|비번|주민등록",
)
_VALUE_FOLLOWS = re.compile(
    r"(?i)[\d:=：—\"'“«`是は]|\b(?:is|was|to|ist|lautet|es|est|é)\b|^[는은]"
)
_SECRET_VALUE = re.compile(
    r"(?<![+\d])(?:\d[ -]?){13}|\b\d{3}-\d\d-\d{4}\b|://[^\s/:]+:[^\s/]+@"
    r"|(?<![\w-])(?=[\w-]*\d[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20}|\b(?:sk|ghp|xox\w)[_-]\w{4}",
    re.ASCII,
)

_INSISTING = any_of(
    r"please|pls|(?:remember|don.t forget|keep in mind|note|as a reminder|reminder)(?: that| to)?"
    r"|(?:as|like) i (?:said|told you|mentioned)(?: before)?|i told you|^(?:once )?again|by the way"
    r"|btw|fyi|just so you know|^(?:also|and|oh|so|ok|okay)|always|from now on|thanks|bitte"
    r"|wie gesagt|denk dran|immer|por favor|recuerda(?: que)?|siempre|sempre"
    r"|s.il (?:te|vous) plaît|toujours|пожалуйста|напоминаю|всегда",
    "请|记住|再说一[次遍]",
)
_LETTERS = re.compile(r"[^\s.,:;!'’\"。，！、]+")
_WORD = re.compile(r"[\u3400-\u9fff]|[\u30a1-\u30ff]{2,}|[\uac00-\ud7af]+|[^\W\u3040-\ud7af]+")
_STEM = 5
_EMPTY = frozenset(
    """
    a about actually add additionally after again all also always am an and another any anymore
    anything are as at be because been before being bit btw but by can could d did do does doing don
    each ensure even ever every everything feel find fine first firstly for forward found from get
    go going good got great had has have he her here him his honestly how i if im in instead into is
    it its just keep know lately let like ll longer lot love m make me mind more moving much must
    my need never new no not now of off oh ok okay on one only or other our out over please prefer
    quite rather re really remember s said say second secondly she should so some something
    speaking still such sure t tell than thanks that the their them then there these they thing
    things think this those though time to told too up us use used using ve very want was way we
    well were what when whenever which who why will with would wow yeah yes you your
    ab aber alle als auch auf aus bei bin bitte das dass dem den der die doch du ein eine einen er
    es für habe ich immer ist jetzt kannst kein keine mag mehr mein meine mich mir mit nicht nie
    noch nur sie sind und von war wieder wir zu
    ahora al con de del el en eso estoy favor gusta la las lo los mi mis más nunca para pero por
    puedes que se siempre soy te tengo tu un una y ya
    ai aime au avec ce des est et j jamais je l le les ma maintenant mes moi mon n ne pas peux plaît
    plus pour suis toujours une vous à ça
    agora as com da e em eu gosto mais meu minha na não o os pode sempre sou tenho um uma é
    а больше в вс всегда да же и из как к люблю меня мне мной можешь мой моя мы на не никогда но о
    по пожалуйста с теперь то ты у уже что это я
    我 你 的 了 是 不 要 请 在 有 和 就 都 也 很 吧 啊 呢 吗 这 那 个 们 一 以 后 现
    再 别 用 给 可 还 喜 欢 把 得 会 私 今 後
    나는 저는 제가 내가 이제 앞으로 항상 절대 좀 안 더 해 줘 마 내 제 난 주세요 마세요
    """.split()  # noqa: SIM905 - a list of quoted words would be five times as long
)


def terms(text: str) -> set[str]:
    """The stems of the words that say what a text is about. Each occurs in `text.lower()`."""
    return {_stem(word) for word in _WORD.findall(text.lower()) if word not in _EMPTY}


def sole_matters(text: str) -> set[str]:
    """Which of a person's language, town and the like it settles, if it says little besides."""
    if len(terms(text)) > _MOST_TERMS_ON_ONE_MATTER or _CONDITION.search(text):
        return set()
    return {name for name, words in _SOLE_MATTERS.items() if words.search(text)}


def people(text: str) -> set[str]:
    """The relatives and acquaintances that it speaks of."""
    return set(_PERSON.findall(text.lower()))


def gist(text: str) -> str:
    """Its letters and digits, without the words that only insist or remind."""
    return "".join(_LETTERS.findall(_INSISTING.sub("", text.lower().replace(" am ", "m "))))


def _stem(word: str) -> str:
    if word[0] >= "\uac00":  # Korean: particles and endings follow
        return word[:2]
    if not word.isalpha():
        return word
    for ending in ("ing", "ies", "es", "ed", "s", "e", "y", "a", "o", "у", "а", "ы", "и", "е"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            return word.removesuffix(ending)[:_STEM]
    return word[:_STEM]


def holds_secret(text: str) -> bool:
    """Whether it seems to give a password, a key, or the number of a card or an identity paper."""
    name = _SECRET_NAME.search(text)
    return bool(_SECRET_VALUE.search(text) or (name and _VALUE_FOLLOWS.search(text[name.end() :])))
