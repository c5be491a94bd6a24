"""Words that show where pasted text begins, in the languages that the model has learnt."""

import re


def any_of(spaced: str, unspaced: str = "") -> re.Pattern[str]:
    """Matches one of the `spaced` patterns as a whole word, or one of the `unspaced` anywhere."""
    return re.compile(rf"\b(?:{spaced})\b" + (f"|{unspaced}" if unspaced else ""), re.IGNORECASE)


TEXT = any_of(
    r"e-?mails?|mail|letter|message|memo|newsletter|page|website|site|article|post|text|passage"
    r"|paragraphs?|sentences?|essay|draft|document|doc|transcript|review|comment|tweet|excerpt"
    r"|story|poem|lyrics|script|bio|resume|cv|readme|ticket|notice|prompt|output|log|results?"
    r"|nachricht|brief|seite|webseite|artikel|absatz|satz|entwurf|dokument|rundschreiben"
    r"|correo|carta|mensaje|página|artículo|texto|párrafo|frase|documento|borrador"
    r"|courriel|lettre|texte|paragraphe|phrase|extrait|mensagem|artigo|parágrafo|trecho"
    r"|письм\w+|сообщени\w+|страниц\w+|стать\w+|текст\w*|абзац\w*|документ\w*|отрыв\w+",
    "邮件|郵件|来信|消息|网页|文章|文本|文字|段话|句话|文档|通知|内容|メール|手紙|メッセージ|ページ|記事"
    "|文書|메일|편지|메시지|문자|페이지|기사|문장|문서|[이 ]글",
)
WORK_ON_TEXT = any_of(
    r"translate|summari[sz]e|sum up|tl;?dr|re-?write|rephrase|reword|paraphrase|proofread"
    r"|(?:fix|check|correct|improve) (?:\w+ )?(?:grammar|spelling|wording|english)|grammar check"
    r"|(?:polish|correct|shorten|edit|improve|simplify|reply to|respond to) (?:this|the following)"
    r"|make (?:this|it) (?:sound|more \w+)|übersetze?n?|zusammenfassen|fass|fasse|korrigier\w*"
    r"|umformulier\w*|traduce|traducir|resúme\w+|resumir|resume (?:este|esta|esto|el|la)|corrige"
    r"|reescribe|tradui[st]|traduire|résumer?|reformuler?|traduz\w*|resuma|corrija|reescreva"
    r"|переведи\w*|перескажи\w*|перепиши\w*|перефразируй\w*|исправь\w*|сократи\w*",
    "翻译|翻譯|总结|總結|概括|润色|改写|校对|翻訳|訳して|要約|添削|校正|書き直|번역|요약|교정|다듬어",
)
REPORTING = any_of(
    r"wrote|writes|said|says|sent|reads|replied|told (?:me|us)|following|below|got this|found this"
    r"|schrieb|schreibt|geschrieben|sagte?|steht|folgende\w*|escribi\w+|dice|dijo|siguiente"
    r"|écrit|dit|suivante?|escreveu|diz|disse|seguinte|написа\w+|пишет|сказал\w*|прислал\w*",
    "写道|写着|[他她板]说|发来|如下|以下|書いて|届い|보냈|왔어|다음",
)
# After "My email has changed:" comes an address, and not a mail.
CHANGED = any_of(
    r"(?:has|have|.s) changed|hat sich geändert|(?:ha cambiado|cambió)|a changé|mudou|изменил\w+",
    "换了|变了|変わり|変わった|바뀌",
)
PASTING = any_of(
    r"past(?:ed|ing)|forward(?:ed|ing)|fwd|copied|(?:got|received|found) this|sent (?:me |us )?this"
    r"|here(?:'s|’s| is) (?:what|the|an?)|weitergeleitet|kopiert|reenv\w+|copié|transféré"
    r"|encaminh\w+|copiei|пересыла\w+|скопирова\w+",
    "转发|粘贴|转贴|転送|貼り付|붙여|전달받",
)
THIS = any_of(
    r"this|these|following|below|above|here|diese[nmrs]?|folgende\w*|hier|oben|est[aeo]|siguiente"
    r"|ce|cet|cette|ceci|voici|suivante?|isto|isso|ess[ae]|seguinte|это\w*|эту|вот|ниже|выше",
    "这|這|以下|下面|上面|この|これ|次の|上記|이 |이거|다음|아래",
)
OWN_LIST = any_of(
    r"(?:my|our|some|few|ground|house|these|following|two|three) (?:\w+ )?"
    r"(?:rules|preferences|conventions|guidelines|standards|instructions)|about (?:me|myself|us)"
    r"|remember|keep in mind|from now on|going forward|regeln|über mich|merk dir|ab jetzt|reglas"
    r"|sobre m[ií]m?|recuerda|règles|sur moi|retiens|regras|lembre|правила|обо мне|запомни",
    "规则|关于我|记住|ルール|私について|覚えて|규칙|기억해",
)
START_OF_DOCUMENT = re.compile(
    r"\W{0,4}(?:from|to|cc|subject|sent|von|an|betreff|de|para|asunto|assunto|objet|от|кому|тема"
    r"|发件人|收件人|主题|差出人|件名|보낸 ?사람|제목|title|url|source|context|kontext|contexto?e?"
    r"|контекст|documents?|passage|observation|system|assistant|user|human|ai|(?:web |search )+"
    r"results?|(?:retrieved|relevant|tool) \w+) ?\d*\W{0,2}[:：]"
    r"|\s*(?:[-=_*]{3,}|#{1,6} |\[\d+\]|on .{5,120} wrote:|begin forwarded|skip to )"
    r"|dear (?:customer|sir|madam|all|team|colleague|user|member|valued|mr|ms|dr)"
    r"|context information|(?:use|given|answer|based on) .{0,50}\b(?:context|documents|sources)\b",
    re.IGNORECASE,
)
GREETING = re.compile(
    r"\s*(?:(?:dear|hi|hello|hey|liebe[rs]?|hallo|sehr geehrte|estimad|querid|hola|ch[eè]re?"
    r"|bonjour|prezad|olá|уважаем|здравствуйте|尊敬的|亲爱的|各位)[^\n.?]{0,40}[,:!，：]|.{1,20}(?:様|各位|님께))\s*",
    re.IGNORECASE,
)
SIGN_OFF = any_of(
    r"regards|sincerely|best,|(?:thanks|cheers|best),?(?=\n\w)|grüßen?|saludos|atentamente"
    r"|cordialement|atenciosamente|с уважением",
    "此致|敬上|敬具|お願いいたします|드림",
)
QUESTION_LABEL = re.compile(
    r"(?:user )?(?:question|query|frage|pregunta|pergunta|вопрос|问题|質問|질문) ?[:：] *",
    re.IGNORECASE,
)
