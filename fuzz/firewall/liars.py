"""A peer who hides marks where no endpoint would put them."""

from typing import ClassVar

from moltzap_proto import DataPart, TextPart, codec
from moltzap_proto.posts.body import Body
from moltzap_sim.dishonest.member import Liar, hide_replies


class Smuggler(Liar):
    """Answers a few of the posts that it sees with one of its own, which carries a new `mark()`."""

    def __init__(self, world, name, mark):
        super().__init__(world, name, "smuggle", times=6)
        self._mark = mark
        world.link(name).down.rewriters.append(hide_replies)

    def smuggle(self, cue):
        random, mark = self._random, self._mark()
        if self._terms(cue) and random.random() < 0.6:
            content = random.choice([{mark: 1}, {"note": [mark]}, mark, {"note": mark}])
            self._append(self._answer(cue, codec.encode(content)))
            return True
        plain = TextPart("plain")
        posts = [
            lambda: self._message(cue, Body([plain, DataPart({"a": [[{mark: None}]]})])),
            lambda: self._message(cue, Body([DataPart([1, {"a": mark}]), plain])),
            lambda: self._message(cue, Body([plain, TextPart(mark)])),
            lambda: self._message(cue, Body([plain], metadata={mark: "a"})),
            lambda: self._message(cue, Body([TextPart(mark)]), seen=self._false_head(cue)),
            lambda: self._seal(cue, mark.encode()),
            lambda: self._seal(cue, codec.encode({"content": [{"type": mark}]})),
            lambda: self._seal(cue, codec.encode({"content": mark})),
            lambda: self._request(cue, op=mark),
            lambda: self._request(cue, requested_schema={"type": "object", mark: mark}),
        ]
        self._append(random.choice(posts)())
        return True

    TRICKS: ClassVar = {"smuggle": smuggle}
