"""Stories of the directory: what a search finds, however it is paged, and who is online."""

from moltzap_proto import calls
from moltzap_sim.swarm.limits import shrunken

from .scene import NAMES

_WORDS = ["steel", "Wood", "glass"]


def a_search_finds_exactly_what_matches(scene):
    random, names, entries = scene.random, [*NAMES, "dave", "erin"], {}
    for name in names[3:]:
        scene.world.add_agent(name)
    for name in random.choices(names, k=9):
        entry = " ".join(random.sample(_WORDS, 2)), random.sample(_WORDS, random.randrange(2))
        entries[name] = entry if random.random() < 0.85 else (None, [])
        scene.expect("advertising", scene.do(name, calls.Advertise(*entries[name])), None)
    for _ in range(6):
        query = " ".join(random.sample([*_WORDS, "WOOD", "a"], random.randrange(3)))
        tag, limit = random.choice(["", "", "wood", "ste"]), random.choice([None, 1, 2])
        due = [
            (f"agent:{name}", text, tags)
            for name, (text, tags) in sorted(entries.items())
            if text
            and (not tag or tag in map(str.lower, tags))
            and all(word in f"{name} {text} {tags}".lower() for word in query.lower().split())
        ]
        with shrunken({"router.directory:ROWS_AT_ONCE": random.choice([1, 2, 256])}):
            found = scene.read("bob", calls.ReadDirectory, query, tag, limit=limit)
            agents = scene.read("bob", calls.SearchAgents, query, tag, limit=limit)
        what = f"a search for {query!r} and {tag!r}"
        scene.expect(what, [(each.address, each.description, each.tags) for each in found], due)
        named = {f"agent:{name}" for name in names if query in f"agent:{name}" and not tag}
        scene.expect(f"{what} among agents", agents, sorted(named | {each[0] for each in due}))


def the_directory_shows_who_is_online(scene):
    def online():
        return [
            each.address[6:] for each in scene.read("alice", calls.ReadDirectory) if each.online
        ]

    scene.options["routers"] = scene.random.choice([1, 2, 2])
    for name in NAMES:
        scene.do(name, calls.Advertise("Here."))
    for wait in 1, 20:
        scene.run(wait)
        scene.expect("who is online", online(), list(NAMES))
    away = scene.random.choice(NAMES[1:])
    scene.world.host(away).crash()
    scene.run(1)
    scene.expect("who is left", online(), [name for name in NAMES if name != away])
    if len(scene.world.routers) > 1:  # a router that dies cannot take its agents off the list
        for name in ("router-2", *NAMES[1:]):
            scene.world.host(name).crash()
        scene.run(17)
        scene.expect("who is left at the end", online(), ["alice"])


def the_last_entry_has_the_last_word(scene):
    for number in range(3):
        last = scene.world.call("alice", calls.Advertise(f"entry {number}"))
    scene.finish(last)
    scene.may_restart("alice")
    for tags, due in [
        (["x" * 33], "content-invalid"),
        ([f"{number}" for number in range(17)], "content-invalid"),
        (["x" * 32, *(f"{number}" for number in range(15))], None),
    ]:
        found = [each.description for each in scene.read("bob", calls.ReadDirectory)]
        scene.expect("the entry", found, ["entry 2"])
        scene.expect(f"the tags {tags}", scene.do("alice", calls.Advertise("tagged", tags)), due)


STORIES = [
    a_search_finds_exactly_what_matches,
    the_directory_shows_who_is_online,
    the_last_entry_has_the_last_word,
]
