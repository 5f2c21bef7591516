"""Describes an agent's calls to a model, to a tool, or to anything else outside the run."""

from contextlib import suppress

import msgspec

from moltzap_proto import MoltZapError
from moltzap_proto.models.completions import read_completion

from ..ledger import events
from .wording import Note, Summary, value_text


def describe_call(event: events.ExternalCalled | events.ModelCalled | events.ToolCalled) -> Summary:
    match event:
        case events.ModelCalled():
            about = "about " if event.estimated else ""
            tokens = f"{event.prompt_tokens:,} tokens in and {event.completion_tokens:,} out"
            notes = [Note("it finished with", event.finish_reason)] if event.finish_reason else []
            return Summary("external", f"spends {about}{tokens} on", event.model, notes)
        case events.ToolCalled():
            result = Note("it fails" if event.failed else "it gives", event.result, event.failed)
            notes = [Note("with", _arguments(event.arguments)), result]
            return Summary("external", "uses the tool", event.name, notes)
    if event.outcome != "succeeded":
        ending = "it fails" if event.outcome == "failed" else "it is cancelled"
        return Summary("external", "calls", event.key, [Note(ending, event.error or "", bad=True)])
    if isinstance(event.result, dict) and "choices" in event.result:
        with suppress(MoltZapError):  # It only looks like a chat model's response.
            reply = read_completion(event.result)
            notes = [Note("it asks for the tool", call.name) for call in reply.tool_calls]
            return Summary("external", "hears from its model", reply.text, notes)
    return Summary("external", "calls", event.key, [Note("it gives", value_text(event.result))])


def _arguments(written: str) -> str:
    """A model does not always write valid JSON, and then a reader needs to see what it wrote."""
    try:
        return value_text(msgspec.json.decode(written), "; ")
    except (msgspec.DecodeError, ValueError, RecursionError):
        return written
