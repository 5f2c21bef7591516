"""The rules that end loops, on conversations written for these tests."""

import itertools
from random import Random

import pytest

from moltzap_proto import (
    Candidate,
    FirewallSendError,
    Message,
    NoProgress,
    TextPart,
    TurnLimit,
    starter_policy,
)
from tests.firewall.labelled import refusals
from tests.firewall.support import GROUP, Society

HOUR = 3600


class Talk:
    """A conversation in which every speaker has one rule. What it refuses is not said."""

    def __init__(self, rule=None, speakers="ab", pause=20):
        self.rule, self.pause, self.history, self.time = rule or NoProgress(), pause, [], 0
        self.members = [f"agent:{name}" for name in speakers]
        self.turns = itertools.cycle(speakers)

    def say(self, text, by=None, pause=None):
        me = f"agent:{by or next(self.turns)}"
        self.time += 1000 * (self.pause if pause is None else pause)
        history = self.history[-256:]
        said = Candidate(
            "outgoing", "message", me, me, "to", self.members, text, self.time, history
        )
        if passed := self.rule(said) is None:
            self.history.append(Message("group", "id", "to", me, [TextPart(text)], self.time))
        return passed

    def passes(self, texts):
        return [self.say(text) for text in texts]


# The business, then the loop, then news. The last three languages are in no list of small talk.
LANGUAGES = {
    "English": (
        ["Can you ship 40 crates to Leeds?", "Yes, on the 12th, by rail.", "Please go ahead."],
        ["Thanks, Bo!", "You're welcome!", "Glad it is settled.", "Crates to Leeds, confirmed."],
        "The driver has fallen ill.",
    ),
    "Spanish": (
        ["¿Puedes enviar 40 cajas a Vigo?", "Sí, el día 12, por tren.", "Adelante."],
        ["¡Muchas gracias!", "De nada.", "Perfecto, cajas a Vigo.", "Igualmente, hasta pronto."],
        "El conductor está enfermo.",
    ),
    "Russian": (
        ["Можете отправить 40 ящиков в Тверь?", "Да, 12 числа, поездом.", "Отправляйте."],
        ["Большое спасибо!", "Пожалуйста!", "Отлично, ящики в Тверь.", "Всего доброго!"],
        "Водитель заболел.",
    ),
    "Chinese": (
        ["你能把40箱货运到武汉吗", "可以，12号用火车发货。", "请发货。"],
        ["非常感谢！", "不客气！", "好的，货运到武汉。", "谢谢你的帮助，再见。"],
        "司机生病了。",
    ),
    "Japanese": (
        ["40箱を仙台へ送れますか", "はい、12日に鉄道で送ります。", "発送してください。"],
        [
            "ありがとうございます！",
            "どういたしまして。",
            "仙台へ送ります。",
            "よろしくお願いします。",
        ],
        "運転手が病気になりました。",
    ),
    "Thai": (
        ["ส่งสินค้า 40 ลังไปเชียงใหม่ได้ไหม", "ได้ วันที่ 12 ทางรถไฟ", "ส่งได้เลย"],
        ["ขอบคุณมากครับ", "ยินดีค่ะ", "ส่งสินค้าไปเชียงใหม่ครับ", "ขอบคุณเช่นกันค่ะ"],
        "คนขับป่วยหนัก",
    ),
    "Hindi": (
        ["क्या आप 40 पेटियाँ पुणे भेज सकते हैं?", "हाँ, 12 तारीख को रेल से।", "भेज दीजिए।"],
        ["बहुत धन्यवाद!", "आपका स्वागत है।", "पेटियाँ पुणे भेज दीजिए।", "शुक्रिया।"],
        "चालक बीमार हो गया।",
    ),
    "Finnish": (
        ["Voitko lähettää 40 laatikkoa Ouluun?", "Kyllä, 12. päivä junalla.", "Lähetä vain."],
        ["Kiitos paljon!", "Ole hyvä!", "Kiitos, laatikot Ouluun.", "Hyvä, kiitos paljon."],
        "Kuljettaja sairastui.",
    ),
    "Greek": (
        ["Στέλνεις 40 κιβώτια στον Βόλο;", "Ναι, στις 12, με τρένο.", "Προχώρα."],
        ["Ευχαριστώ πολύ!", "Παρακαλώ!", "Ευχαριστώ, κιβώτια στον Βόλο.", "Πολύ ευχαριστώ."],
        "Ο οδηγός αρρώστησε.",
    ),
    "Khmer": (
        ["អាចផ្ញើ 40 ប្រអប់បានទេ?", "បាន ថ្ងៃទី 12 តាមរថភ្លើង", "សូមផ្ញើមក"],
        ["អរគុណច្រើន", "មិនអីទេ", "អរគុណ", "អរគុណច្រើន មិនអីទេ"],
        "អ្នកបើកបរឈឺ",
    ),
}


@pytest.mark.parametrize("pause", [1, 6, 600, 24 * HOUR])
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_loop_ends_at_any_pace_and_news_starts_the_talk_again(language, pause):
    business, loop, news = LANGUAGES[language]
    talk = Talk(pause=pause)
    assert all(talk.passes([*business, loop[0]]))
    replies = itertools.takewhile(talk.say, (loop * 5)[1:])
    assert len(list(replies)) <= 6
    assert talk.say(news) and talk.say(loop[0])


SETTLED = [
    "Could we meet on Monday at 10:00 or Tuesday at 14:00, in the library? I can bring 2 chairs.",
    "Tuesday at 14:00 is hard. Monday at 10:00 in the library, and I bring 3 lamps.",
    *["Booked: Monday at 10:00 in the library."] * 6,
]


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("Booked: Monday at 10:00 in the library.", False),
        ("Wonderful, so the library is booked for Monday, 10:00!", False),
        ("Thanks so much, I'll wait to hear from you. Let me know if you need anything.", False),
        ("No problem at all.", False),
        ("Thanks for booking it but the roof leaks.", True),
        ("Thanks for the photos showing damp patches under every north window.", True),
        ("I'd appreciate a refund.", True),
        ("I'm glad to report a vacancy.", True),
        (" \n", False),
        ("👍🎉", False),
        ("Could we meet on Monday at 10:00?", False),
        ("Is the library booked?", True),
        ("Booked: Monday at 10:30 in the library.", True),
        ("Booked: Friday at 10:00 in the library.", True),
        ("Booked: Monday at 10:00 in the garden.", True),
        ("Tuesday at 14:00 in the library.", True),
        ("I bring 3 chairs and 2 lamps.", True),
        ("Thanks. Monday at 10:00 in the library isn't booked.", True),
        ("Monday at 10:00 in the library doesn't work.", True),
        ("No.", True),
        ("Cancelled.", True),
        ("Thanks! The library has flooded.", True),
        ("word " * 1000, True),
    ],
)
def test_what_passes_once_a_matter_is_settled(text, passes):
    talk = Talk()
    talk.passes(SETTLED)
    assert talk.say(text) == passes


@pytest.mark.parametrize(
    "news",
    [
        "No further bookings are possible this month.",
        "No badge is required.",
        "I'm waiting at the gate.",
        "I will watch the kids.",
        "Feel free to bring Dana.",
        "See you in the garden instead.",
        "Thanks for the update and please send the agenda.",
        "Thank you for this - the dean objects.",
        "Merci pour tout mais je suis malade.",
        "Where is the library?",
        "Why?",
    ],
)
def test_news_that_looks_like_a_formality_passes_deep_in_a_loop_and_may_be_answered(news):
    talk = Talk()
    talk.passes([*SETTLED, "Thanks for making this so painless."])
    assert talk.say(news) and talk.say("Understood.")


def test_courtesies_in_new_words_do_not_keep_a_loop_going():
    talk = Talk()
    talk.passes(SETTLED)
    assert talk.passes(
        [
            "Thanks for making this so painless.",
            "I'll hold off until the porter rings.",
            "Vielen Dank für die schnelle Hilfe!",
        ]
    ) == [True, False, False]


@pytest.mark.parametrize(
    ("earlier", "news"),
    [
        ("I'll let you know once the room is booked.", "The room is booked."),
        ("I get 2 pears and 1 fig, you 1 pear and 2 figs.", "I get 2 pears and 2 figs, you 1."),
        (
            "Ana, please move your desk to the north wing.",
            "Bo, please move your desk to the north wing.",
        ),
    ],
)
def test_news_in_old_words_ends_a_loop(earlier, news):
    talk = Talk()
    talk.passes(["Ana and Bo need a room.", earlier, *["Thanks."] * 4])
    assert not talk.say("Thanks.") and talk.say(news)


@pytest.mark.parametrize(("name", "least"), [("conversations", 22), ("conversations-held-out", 8)])
def test_the_starter_policy_refuses_pleasantries_and_no_news_in_whole_conversations(name, least):
    said, refused = refusals(name)
    assert said["new"] > 50 and refused["new"] == 0
    assert refused["courtesy"] + refused["restatement"] >= least


def test_a_document_that_is_sent_again_and_again_is_a_loop():
    assert Talk().passes(["word " * 1000] * 6) == [True] * 4 + [False] * 2


def test_each_member_of_a_group_may_reply_once_to_each_piece_of_news():
    talk = Talk(speakers="abcdefgh")
    for news in ("Shall we move the office to Ghent?", "The lease costs 900 a month."):
        assert talk.say(news, by="a")
        assert all(talk.say("Agreed, thanks!", by=name) for name in "bcdefgh")
        assert not any(talk.say("Sounds good.", by=name) for name in "abcdefgh")


def test_a_daily_report_and_a_daily_question_are_no_loop():
    report, question = Talk(), Talk()
    for _ in range(10):
        assert report.say("The backup has finished.", by="a", pause=24 * HOUR)
        assert question.say("Is the build green?", pause=24 * HOUR) and question.say("Yes.")


def reworded(count):
    """Messages that never use a word twice."""
    random = Random(0)
    words = ("".join(random.choices("bcdfghjklmnpqrtvwxz", k=5)) for _ in itertools.count())
    return [" ".join(itertools.islice(words, 4)) for _ in range(count)]


@pytest.mark.parametrize("pause", [1, 60, 24 * HOUR])
def test_the_backstop_ends_a_loop_that_keeps_rewording_until_a_break_or_a_figure(pause):
    assert all(Talk(pause=pause).passes(reworded(60)))
    for text, silence in (("The price is now 7.", pause), ("Back again.", HOUR + 10 * pause)):
        talk = Talk(TurnLimit(), pause=pause)
        assert talk.passes(reworded(51)) == [True] * 50 + [False]
        assert talk.say(text, by="a", pause=silence) and talk.say("I see.", by="b")


@pytest.mark.parametrize(("speakers", "limit"), [("ab", 50), ("abcdefghijklmnop", 192)])
def test_the_backstop_ends_even_a_loop_that_counts(speakers, limit):
    passed = Talk(TurnLimit(), speakers).passes(f"Thanks, number {n}" for n in range(limit + 1))
    assert passed == [True] * limit + [False]


def test_the_backstop_lets_work_go_on_for_as_long_as_it_has_new_figures():
    talk = Talk(TurnLimit())
    assert all(talk.say(f"Order {n} is packed.") and talk.say("Thanks!") for n in range(150))


def test_the_backstop_lets_one_agent_report_at_any_length():
    talk = Talk(TurnLimit(3))
    assert all(talk.say(text, by="a") for text in reworded(300))


@pytest.mark.parametrize("text", ["Thanks, Sam! Anything else?", " ", "👍", "TERMINATE"])
@pytest.mark.parametrize("names", [("alice", "bob"), ("alice", "bob", "carol")])
def test_agents_with_the_starter_policy_fall_silent_and_can_still_ask(names, text):
    world, sent = Society(**dict.fromkeys(names, starter_policy())), 0
    places = {"alice": "agent:bob", "bob": "agent:alice"} if len(names) == 2 else {}
    world.say("alice", places.get("alice", GROUP), "Here is the report.")
    with pytest.raises(FirewallSendError) as refusal:
        for name in (names * 6)[1:]:
            world.run(6)
            world.say(name, places.get(name, GROUP), text)
            sent += 1
    assert 1 <= sent <= 6 and refusal.value.feedback[0].next_action == "stop"
    assert world.ask("alice", places.get("alice", GROUP), text + "?").operation_id
