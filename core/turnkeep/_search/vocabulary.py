"""Word lists. Other languages do without: a word that a session uses often counts for little."""

_FUNCTION_WORDS = """
    a about after again all also am an and any anything are as at be because been before being both
    but by can could d did didn do does doing don for from had has have having he her here him his
    how i if in into is isn it its just ll m many me might more much my no not now of on or other
    our out re really s she should so some something such t than that the their them then there
    these they this those to too up us ve very was we were what when where which while who whom why
    will with would you your
    al como con cual cuando de del donde el ella en era es esta estas este la las lo los mi muy para
    pero por que se su te tu un una y yo
    au avec ca ce cette dans des du elle est et il j je l le les ma mes moi mon ne nous ou pas pour
    qu quel quelle qui suis sur une va vous
    auch auf das dem der dir ein eine einen fur geht habe ich ihnen ist mein meine meinen mir nicht
    sie sind und von wann wie wir wo zu
    che di e ho il mia mio non sono stai em eu foi meu minha nao o os qual tudo uma voce
    а в вы где да дела и как какой когда меня мне мой моя мы на не нет но о по с ты у что это я
    אני איפה את זה יש לי מה מי מתי של שלי أين في ما متى من هل است چه چیست در را کجاست که
"""
_SMALL_TALK = """
    ah alright awesome bye cheers cool goodbye great haha hello hey hi hmm lol nice oh ok okay
    perfect please sorry sounds sure thank thanks thx wow yeah yep yes
    adios bien buenas buenos genial gracias hola muchas perfecto si vale
    accord beaucoup bonjour bonsoir merci oui parfait revoir salut
    alles bitte dank danke hallo ja klar nein tschuss vielen
    bene ciao grazie bem obrigada obrigado ola bedankt dziekuje tesekkurler
    большое здравствуйте ладно отлично пожалуйста пока привет спасибо хорошо
    شكرا مرحبا धन्यवाद नमस्ते תודה שלום
"""
COMMON_WORDS = (_FUNCTION_WORDS + _SMALL_TALK).split()

# These can matter in a question, but a request that has nothing else is a greeting or a nod.
PLEASANTRIES = """
    afternoon agreed amazing appreciate care continue day evening everything exactly fine glad go
    good help helpful later lot love lovely makes morning new next night noted problem right see
    sense soon take talk things today understood way well wonderful
    dias noches tardes tal journee bonne nuit abend gut guten morgen tag buongiorno bom dia
    вечер день доброе добрый утро
""".split()  # noqa: SIM905

# Words that are about the asking, and not about its subject.
FRAMING = """
    ask chat conversation discuss earlier good idea know mention previous recommend remember remind
    suggest tell think wonder
"""

# How a request says that it is about the past.
LOOKING_BACK = r"""
    \b(?:remind|(?<!n['’]t\ )remember|recall|mentioned|previous(?:ly)?|last\ time
    | you\ (?:said|told|recommended|suggested) | I\ (?:said|told)
    | recuerdas|dijiste|rappelle|souviens|erinner\w+|ricordi|lembra|помнишь|напомни)\b
    | 记得 | 記得 | 之前 | 覚えて | 기억
"""

# How a request asks for something when it has no question mark.
ASKING = rf"""
    [?？؟¿] | ^(?:what|when|where|which|who|why|how|did|do|does|is|was|can|could)\b
    | \b(?:tell\ me|list|summari[sz]e|earlier)\b | {LOOKING_BACK}
    | [吗嗎哪谁誰] | 什[么麼] | 多少 | [かの]。?$ | ไหม | อะไร
"""

# How people take something back. One sign of a correction among several, and never the only one.
_REVISING = """
    actually, after all, cancel, cancelled, canceled, change of plan, change that, change of plans,
    changed, correction, disregard, forget, from now on, i meant, ignore, instead, make it,
    make that, mistake, moved, never mind, postponed, rather, rescheduled, scrap, scratch that,
    second thought, second thoughts, switch, take that back, typo, wrong,
    cambia, cambio de planes, cancela, en lugar, en realidad, en vez, mejor, olvida,
    a la place, annule, annulez, en fait, finalement, oublie, oubliez, plutôt,
    doch, geändert, lieber, statt, stattdessen, storniere, vergiss, verschoben,
    annulla, anzi, invece, em vez, esquece, na verdade,
    вместо, всё-таки, забудь, лучше, отмени, передумал, передумала,
    不要了, 不用了, 取消, 改到, 改为, 改成, 换成, 算了,
    やっぱり, やはり, キャンセル, 代わりに, 変更, 訂正,
    대신, 말고, 변경, 취소, ยกเลิก, เปลี่ยน, بدلا, ألغ, बजाय, रद्द, במקום,
    eigenlijk, in plaats, jednak, zamiast, aslında, yerine, sebenarnya, thay vì, замість
"""
REVISING = [phrase.strip() for phrase in _REVISING.split(",")]

# How they say that something lasting is no longer so.
_CHANGING = """
    any more, anymore, no longer, switched, ya no, nicht mehr,
    non più, non sono più, ho cambiato, ho smesso, trasferito, trasferita, trasferiti, traslocato,
    niet meer, niet langer, verhuisd, overgestapt, gestopt, voortaan, inte längre, flyttat,
    flyttade, flyttet, ikke længere, ikke lenger, muutin, muutimme, ei enää, költöztem, költöztünk,
    přestěhoval, přestěhovala, přestěhovali, už ne, mutat, nu mai, μετακόμισα, μετακομίσαμε,
    już nie, przeprowadziłem, przeprowadziłam, przeprowadziliśmy, zmieniłem, zmieniłam,
    artık, taşındım, taşındık, değiştirdim, bıraktım, tidak lagi, sudah tidak, pindah,
    không còn, đã chuyển, більше не, переїхав, переїхала, переїхали,
    لم أعد, انتقلت, انتقلنا, غيرت, دیگر, כבר לא, עברתי, עברנו, החלפתי, अब नहीं, छोड़, बदल, शिफ्ट,
    ย้าย, เลิก
"""
CHANGING = [phrase.strip() for phrase in _CHANGING.split(",")]

# Common words in scripts that are written without spaces.
COMMON_UNSPACED = """
    谢谢你 谢谢 謝謝 你好 您好 好的 再见 什么 什麼 怎么 多少 我们 我的 的 了 吗 嗎 呢 吧
    我 你 是 哪里 哪裡 哪儿 どこ いつ 私の は を の が
    ありがとうございます ありがとう こんにちは わかりました でしたか ですか ました です ます はい
    감사합니다 고마워요 안녕하세요 습니다 ขอบคุณ สวัสดี ครับ ค่ะ
""".split()  # noqa: SIM905

KOREAN_PARTICLES = """
    은 는 이 가 을 를 의 에 에서 에는 에게 도 만 로 으로 와 과 이랑 랑 까지 부터
""".split()  # noqa: SIM905

_IRREGULAR = """begin began begun, break broke broken, bring brought, build built, buy bought,
    child children, choose chose chosen, come came, drive drove driven, eat ate eaten, feel felt,
    find found, fly flew flown, get got, give gave given, go went gone goes going, keep kept,
    leave left, lose lost, make made, meet met, pay paid, run ran, say said, see saw seen,
    sell sold, send sent, spend spent, take took taken, teach taught, tell told, think thought,
    win won, write wrote written"""
BASE_FORMS = {form: forms.split()[0] for forms in _IRREGULAR.split(",") for form in forms.split()}
