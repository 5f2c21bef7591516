"""Whether today's code still takes every use that the lines of a pinned surface allowed."""

import inspect

from tests.promises import surface

# The lines of `surface.txt` do not say what a command or a tool requires, so that is pinned here.
REQUIRED = {
    "moltzap move-router": {"file", "url"},
    "moltzap register": {"name", "--server"},
    "moltzap send": {"to", "text"},
    "moltzap ask": {"to", "question"},
    "moltzap answer": {"to"},
    "moltzap history": {"address"},
    "moltzap firewall check": {"file"},
    "moltzap firewall release": {"check_id"},
    "moltzap-sim run": {"file"},
    "moltzap-sim replay": {"file", "ledger"},
    "moltzap-sim show": {"ledger"},
    "send_message": {"to"},
    "acknowledge_delivery": {"deliveryToken"},
    "read_result": {"operationId"},
    "read_conversation": {"address"},
}


def breaks(lines):
    """Each line that no longer holds, with the reason."""
    public, commands, tools = (
        dict(surface.public()),
        dict(surface.commands()),
        surface.tool_schemas(),
    )
    found = []
    for line in lines:
        words = line.split()
        if words[0] == "tool":
            reason = tool_break(words[1], words[2:], tools.get(words[1]))
        elif words[0] in commands:
            length = max(n for n in range(1, len(words) + 1) if " ".join(words[:n]) in commands)
            name = " ".join(words[:length])
            reason = command_break(name, words[length:], commands[name])
        else:
            reason = _name_break(line, public)
        if reason:
            found.append(f"{line}: {reason}")
    return found


def _name_break(line, public):
    name, called, parameters = line.removesuffix(")").partition("(")
    owner, _, member = name.rpartition(".")
    if name in public:
        value, is_method = public[name], False
    elif inspect.isclass(public.get(owner)) and hasattr(public[owner], member):
        value = getattr(public[owner], member)
        is_method = inspect.isfunction(inspect.getattr_static(public[owner], member))
    else:
        return "it is gone"
    if not called:
        return "it now has to be called" if is_method else None
    if not callable(value):
        return "it can no longer be called"
    signature = inspect.signature(value)
    if is_method:
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    return signature_break(parameters, signature)


def signature_break(pinned, today):
    """Why a call that fitted the `pinned` parameters, such as `a, b=, *, c=`, might not fit now."""
    words = [word for word in pinned.split(", ") if word]
    by_position_only = "/" in words
    words = [word for word in words if word != "/"]
    named = [word.removesuffix("=") for word in words if word[0] != "*"]
    required = [word for word in words if word.isidentifier()]
    first_star = next((n for n, word in enumerate(words) if word[0] == "*"), len(words))
    positional, keywords = named[:first_star], named[first_star:]
    more = [word for word in words if word[0] == "*" and word[1:].isidentifier()]
    any_keyword = ["any_keyword"] if words and words[-1].startswith("**") else []

    # The shortest call, the longest by position and the longest by keyword. Each argument is its
    # own name, which shows where it lands.
    calls = [(positional + more, keywords + any_keyword)]
    if by_position_only:
        first = [name for name in positional if name in required]
        calls.append((first, [name for name in keywords if name in required]))
    else:
        calls.append(([], required))
        if not any_keyword:  # beside `**`, `surface.txt` has one that is by position only
            calls.append(([], named))
    for args, names in calls:
        try:
            bound = today.bind(*args, **{name: name for name in names}).arguments
        except TypeError as error:
            return str(error)
        for name in args:
            if bound.get(name) != name and not (name in more and (name,) in bound.values()):
                return f"{name} has lost its position"
    return None


def command_break(name, pinned, command):
    """Why a command line made of the `pinned` arguments and options might fail now."""
    today = [word for each in command.params for word in (*each.opts, *each.secondary_opts)]
    arguments = [word.removesuffix("!") for word in pinned if word[0] != "-"]
    if [word for word in today if word[0] != "-"][: len(arguments)] != arguments:
        return "it is gone, or its arguments have changed"
    return _words_break(
        name, pinned, today, [each.opts[0] for each in command.params if each.required]
    )


def tool_break(name, pinned, schema):
    """Why a call of an MCP tool with the `pinned` arguments might fail now."""
    if schema is None:
        return "it is gone"
    return _words_break(name, pinned, schema.get("properties", ()), schema.get("required", ()))


def _words_break(name, pinned, today, required):
    marked = {word.removesuffix("!") for word in pinned if word.endswith("!")}
    if gone := {word.removesuffix("!") for word in pinned} - set(today):
        return f"it has lost {', '.join(sorted(gone))}"
    if added := set(required) - marked - REQUIRED.get(name, set()):
        return f"it now requires {', '.join(sorted(added))}"
    return None
