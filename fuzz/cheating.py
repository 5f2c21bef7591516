"""Single dishonest posts, made when the reference model says so and not at random."""

from moltzap_sim import World
from moltzap_sim.dishonest import DishonestMember
from moltzap_sim.dishonest.member import Liar
from moltzap_sim.router_log import Entry


class Cheat(Liar):
    """Signs posts as the agent `name`, behind its endpoint's back."""

    def __init__(self, world: World, name: str) -> None:
        # This tells the invariants whom not to trust. It is over before it can play its trick.
        world.inject(DishonestMember(name, "garbage"))()
        super().__init__(world, name, "garbage", times=0)

    def answer_badly(self, request: Entry) -> None:
        self._append(self._answer(request, b'{"day":"never"}'))

    def close(self, request: Entry, body: bytes) -> None:
        """Close an all_gather, whoever has asked it."""
        assert request.key
        self._append(self._close(request, request.post.id, request.key, body))

    def ask(self, cue: Entry, **terms: object) -> None:
        """Ask in the conversation of `cue`, on terms that no endpoint need accept."""
        self._append(self._request(cue, **terms))
