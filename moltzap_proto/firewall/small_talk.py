"""Words that carry no news: grammar, courtesies, and ways of saying "as agreed".

Finding a loop does not depend on these lists, because a word that has been used counts for nothing
in any language. They let it be found sooner: without them, each new way to say thanks would be
taken for news once.
"""

# A negation reaches across these to the word that it denies.
GRAMMAR = """
a about additional all already also am an and any anyone anything are as at be because been being
both but by can could d did do does each either else even ever every everybody everyone everything
for from further get got had has have he her here hers him his how i if in into is it its itself
just let lets ll m may me might mine more much my myself of on once one or other our ours quite re
really s shall she should so some something still such than that the their them then there these
they this those to too truly u unless us ve very was way we well were what whatever when whenever
where which while who why will with would you your yours yourself
"""

COURTESIES = """
absolutely accordingly ack acknowledge acknowledged afternoon again agree agreed ah ahead align
aligned alignment alright always amazing anytime appreciate appreciated appreciation assist
assistance awesome back best brilliant bye care certainly cheers clear collaboration completely
confirm confirmation confirmed confirming consistent cool copy correct course day dear definitely
delighted enjoy evening exactly excellent fantastic farewell feel fine forward friend fully glad
good goodbye gotcha grateful gratitude great greetings happy hear hello help helpful helping hey hi
hope indeed kind kindly kindness know letting likewise look looking looks lot lovely luck many
match matches mutual necessary needed nice night note noted now obliged oh ok okay out perfect
perfectly please pleased pleasure reach received regards remain remains required right roger said
same see set settled side sincerely soon sounds splendid stay super support sure take talk team
terrific thank thankful thanks thx time touch ty unchanged understood update warm warmly welcome
wish wishes wishing wonderful work working works
"""

# Talk about the conversation itself: that one is waiting, or that nothing has happened.
ABOUT_THE_TALK = """
acknowledgement acknowledgment action another await awaiting brief courtesy final finalized
informational keep meantime message messages pending posted replies reply response responses sides
standing status updates waiting yet conversation echoing end exchange outstanding recap thread
"""

# Patterns that show a clause to be a formality, whatever other words it has. There is no end to
# what one can give thanks for or wait for, but there are few ways to begin doing so.
FORMALITIES = (
    # It thanks, or answers thanks.
    r"thank(?:s| you)(?: \w+){0,3} for|(?<!d )appreciate|grateful|pleasure",
    r"glad (?:we|it|i could|to hear)|happy to (?:help|assist|hear)",
    r"gracias(?: \w+){0,2} por|placer|merci(?: \w+)? (?:pour|de)|plaisir|danke?(?: \w+)? für",
    r"obrigad[oa] p\w+|prazer|grazie(?: \w+)? per|piacere|спасибо(?: \w+)? за|рады?",
    # It wishes the other well.
    r"enjoy your|(?:good|of) luck|look(?:ing)? forward|have a (?:good|great|nice|lovely|wonderful)",
    r"que tengas?|disposición|bonne (?:journée|soirée)|freuen?|wünschen?|schönen|хорошего|желаю",
    # It waits, or promises to write again.
    r"(?:ll|will)(?: still| just)? (?:a?wait|watch for|stand by|hold off)|standing by",
    r"(?:ll|will) (?:be ready|be here when|be in touch|keep an eye|follow up|report back)",
    r"(?:ll|will) (?:confirm (?:once|when|back)|let you know|update you|reach out|get back to you)",
    r"keep \w+ posted|let (?:me|us) know (?:once|when)|not hesitate",
    r"if (?:you need|(?:anything|something) (?:else )?(?:changes|comes up))",
    # It says that there is nothing to say.
    r"acknowledge?ment|informational|no (?:new (?:\w+ )?(?:information|updates?|requests?))",
)
UNSPACED_FORMALITIES = """
感谢 感謝 谢谢你 谢谢您 謝謝你 謝謝您 祝 期待(?!的) 随时 隨時
ありがとう 楽しみ お待ちして
"""

# These words end a clause, as a comma does, since what follows them may be the point.
TURNING_WORDS = "but please although however pero mais aber mas ma но"

# Patterns that have the look of a denial or a request, and are none.
IDIOMS = (
    r"no(?= (?:\w+ ){0,4}(?:needed|necessary|required)\b)",
    r"no (?:need|(?:reply|response|action) (?:sent|taken)|changes?)",
    r"nothing (?:new|else|more|further|has changed|to add|to do)",
    r"feel free",
)

# These are grammar, except that "Where is it?" is another question than "When is it?".
QUESTION_WORDS = "how what when where which who why"

# With one of these, a message says that it repeats something.
AS_BEFORE = r"no (?:new|action|reply)\b|unchanged|reconfirm|remains?\b|already"

# Thanks, farewells and the commonest grammar of other languages that are written with spaces.
OTHER_LANGUAGES = """
abrazo acuerdo adiós agradezco al amable buen buena bueno con cuídate de del día el en entendido es
excelente genial gracias gusto hasta igualmente la las lo los luego mil muchas muchísimas mucho muy
nada nuevo para perfecto placer por pronto que saludos también te ti todo tu un una usted vale y
así claro confirmado confirmada entonces está estupendo exacto le me mi nos queda se su
accord à au aussi avec beaucoup bien bientôt bonne c ce compris des du encore entendu est et j je
journée l le les merci moi noté parfait plaisir pour prie remercie revoir rien toi tout très une
vous alors ça confirmé d donc également exactement excellente fait nous on que tu votre
alles auch bald bis bitte dank danke das dem den der die dir ebenfalls ebenso ein eine einen für
gern gerne geschehen gleichfalls gut ich ihnen ist klar nochmals perfekt prima schön schönen sehr
tag tschüss und verstanden vielen wiedersehen zu
als am auf bei bestätigt bleibt dann du es genau ihr ihre im mir mit noch sich sie um uns unser
unserer unsere von wir wunderbar
até bom combinado dia e é muito o obrigada obrigado ótimo perfeito prazer também tchau você
altrettanto anche arrivederci buona ciao di giornata grazie il mille perfetto piacere prego presto
благодарю большое в вам взаимно всего встречи до доброго за и на отлично пожалуйста понял понятно
принято свидания спасибо тебе тоже хорошо что я
вас всё вы договорились ещё замечательно мы по прекрасно раз так это
السلامة أيضا جزيلا شكرا عفوا لك مع
आपका आपको धन्यवाद बहुत भी शुक्रिया स्वागत है
감사합니다 감사해요 고마워요 고맙습니다 네 알겠습니다 저도 정말 좋습니다 천만에요
"""

# The same for languages that are written without spaces. These are found inside a run of letters.
UNSPACED = """
谢谢 謝謝 感谢 感謝 多谢 多謝 不客气 不客氣 不用谢 不用客气 别客气
没问题 沒問題 没关系 好的 收到 明白 知道了 再见 再見 再次 非常 十分
辛苦 太好了 愉快 顺利 期待 高兴 帮助 帮忙 配合 支持 随时 联系 确认
一切 一下 一起 一定 一天 祝 的 了 吧 啊 呢 吗 也 很 都 就 是 我
你 您 们 們 好 那 这
ありがとう ございます ございました どういたしまして こちらこそ よろしく
お願い いたします いたしました 承知 了解 かしこまりました わかりました
お疲れ様 失礼 どうも 本当に 改めて 引き続き 助かり 確認 楽しみ
とんでもない しました します でした です ました ます
ขอบคุณ ขอบใจ ยินดี ไม่เป็นไร เช่นกัน
รับทราบ อีกครั้ง แล้วพบกัน สวัสดี มาก
ครับ ค่ะ คะ นะ
"""

NEGATIONS = "no not never cannot nothing none nobody without nicht kein keine pas não non не нет"

# "No problem" and "don't hesitate" deny nothing.
POLITELY_DENIED = """
action bother hay hesitate mention need needed problem problema reply response trouble worries worry
за что
"""

# A change in one of these is a changed number, however often the word has been used before.
NUMBER_WORDS = """
zero two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty fifty
sixty seventy eighty ninety hundred thousand noon midnight tomorrow
"""
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
