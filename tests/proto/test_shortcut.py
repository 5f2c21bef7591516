"""The short way past wsproto reads and writes exactly what wsproto does."""

from random import Random

import pytest
from wsproto.frame_protocol import FrameProtocol, Opcode, ParseFailed

from moltzap_proto.link.shortcut import FrameSorter, text_frame, with_mask

SIZES = [0, 1, 125, 126, 127, 65535, 65536]


def read(pieces, masked):
    """The whole messages and control frames, and then the error if there is one."""
    reader, found, message = FrameProtocol(not masked, []), [], ""
    try:
        for is_message, piece in pieces:
            if is_message:
                found.append(piece.decode())
                continue
            reader.receive_bytes(piece)
            for frame in reader.received_frames():
                if frame.opcode is not Opcode.TEXT:
                    found += [frame.opcode] * frame.message_finished
                elif frame.message_finished:
                    found.append(message + frame.payload)
                    message = ""
                else:
                    message += frame.payload
    except ParseFailed as error:
        found.append(error.code)
    return found


def some_frames(random, masked):
    writer, frames = FrameProtocol(False, []), []
    for _ in range(6):
        text = random.choice("xxxé") * random.choice(SIZES[:5] * 5 + SIZES)
        ping = random.random() < 0.2
        frame = bytearray(
            writer.ping(b".") if ping else writer.send_data(text, random.random() < 0.8)
        )
        if random.random() < 0.05:  # a length that is written the long way
            frame = bytearray(b"\x81\x7e\x00\x01x")
        if masked:
            frame = bytearray(with_mask(bytes(frame), random.randbytes(4)))
        if random.random() < 0.1:
            frame[random.randrange(min(len(frame), 8))] ^= 1 << random.randrange(8)
        frames.append(frame)
    return b"".join(frames)


@pytest.mark.parametrize("masked", [False, True])
def test_sorting_changes_nothing_that_is_read(masked):
    shortened = 0
    for seed in range(400):
        random, sorter = Random(seed), FrameSorter(masked=masked)
        # The filling completes any header that a flipped bit has made longer.
        data = some_frames(random, masked) + bytes(14)
        cuts = sorted(random.randrange(len(data)) for _ in range(random.choice([0, 3, 60])))
        chunks = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        pieces = [piece for chunk in chunks for piece in sorter.sort(chunk)]
        shortened += sum(is_message for is_message, _ in pieces)
        assert read(pieces, masked) == read([(False, chunk) for chunk in chunks], masked), seed
    assert shortened > 200


@pytest.mark.parametrize("size", SIZES)
def test_a_frame_is_written_as_wsproto_would(size):
    frame = text_frame(b"x" * size)
    assert frame == FrameProtocol(False, []).send_data("x" * size)
    assert read([(False, with_mask(frame, b"\0a\xffb"))], True) == ["x" * size]
    assert text_frame(b"x" * size, b"\0a\xffb") == with_mask(frame, b"\0a\xffb")
