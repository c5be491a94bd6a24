"""A few things that were said long ago, and ways to ask about them."""

from tests.support.chat import assistant, small_talk, user
from tests.support.counting import Counting
from turnkeep import CompactMemory

OPENING = "[Quoted record of earlier passages"
LIMIT = 1200

SUBJECTS = ["bridges", "sourdough", "volcanoes", "chess", "lighthouses", "bees", "typefaces"]


def filler(turns, start=0):
    """Enough talk, with enough names and numbers in it, to crowd all else out of a digest."""
    for turn in range(start, start + turns):
        subject = SUBJECTS[turn % len(SUBJECTS)]
        yield user(f"Write chapter {turn} about {subject}, and file it under B{turn}-{turn * 7}.")
        yield assistant(f"Chapter {turn} about {subject} is written, and has {turn + 300} words.")


def after(*said, turns=50, session_id=None, **settings):
    """A memory in which `said` has long left the view."""
    memory = CompactMemory(session_id, **{"max_tokens": LIMIT, **settings})
    memory.add(*small_talk(3), *said, *filler(turns))
    return memory


def recalled(message):
    """The block of passages in a message, or nothing."""
    blocks = [part.text for part in message.parts if getattr(part, "text", "").startswith(OPENING)]
    return "".join(blocks)


def ask(memory, request):
    """Add a request, and return what came back with it."""
    memory.add(user(request))
    return recalled(memory.view()[-1])


def contents(store):
    return {key: list(store.read(key).records) for key in store.keys()}  # noqa: SIM118


def elsewhere(store):
    """The store as another process has it: with nothing cached, and counting what is read."""
    counting = Counting(store)
    if hasattr(store, "replace"):
        counting.replace = store.replace
    if hasattr(store, "recent"):
        counting.recent = store.recent
    return counting


LOCKER = (
    user("At the swimming pool I always take the locker beside the sauna."),
    assistant("That sounds handy."),
)
WHICH_LOCKER = "Which locker do I take at the pool?"
