"""Every size and time limit that is part of the protocol."""

KIB = 1024
MIB = 1024 * KIB
DAY = 24 * 60 * 60

MAX_MEMBERS = 256
MAX_CONTENT = 256 * KIB
MAX_METADATA = 4 * KIB
MAX_POST = 512 * KIB
MAX_FORM = 32 * KIB
MAX_FIELDS = 100
MAX_ANSWER = 32 * KIB
MAX_ALL_ANSWERS = MIB
MAX_DEPTH = 32
MAX_VALUE_DEPTH = 26  # of a form, an answer or data, which leaves room for what carries them
MAX_CHECKS = 100  # that a form's unions may put one value of an answer through
MAX_MESSAGE = 4 * MIB
MAX_PAGE = MIB
MAX_OUTBOX = 10_000
MAX_IDEMPOTENCY_KEY = 256
MAX_TAGS = 16  # of a directory entry
MAX_TAG = 32
MAX_QUERY = 256

MIN_DEADLINE = 1
MAX_DEADLINE = 30 * DAY


def describe_size(size: int) -> str:
    """A byte count as limits are stated: `256 KiB`, or `4,112 bytes` when it is not round."""
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size >= unit and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} bytes"
