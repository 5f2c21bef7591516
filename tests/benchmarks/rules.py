"""The built-in rules' errors on the labelled sets, and their time on awkward text.

Run from the project's root: python -m tests.benchmarks.rules
"""

import os
import time

from moltzap_proto.firewall import builtin
from tests.firewall.labelled import ME, candidate, fill, refusals, said, score

SETS = ["credentials", "credentials-held-out", "acknowledgements", "acknowledgements-held-out"]
SIZES_KIB = (16, 64, 256)
RULES = [
    builtin.AllowedSenders(["bob"]),
    builtin.Acknowledgements(),
    builtin.Credentials(),
    builtin.PlainLanguage(["send_message", "read_inbox"]),
    builtin.OpenRequests(),
    builtin.ReplyBudget(30, 300),
    builtin.NoProgress(),
    builtin.TurnLimit(),
]
# Each is repeated to the size: near matches, which make a careless pattern start over.
AWKWARD = [
    *("a", "A1", " ", "\n", "é🙏", "-", "sk-", "sk-a ", "SG.", "eyJ", "eyJaaaaaaaaa.", "1"),
    *("password", "password:", "password: ", "password=<", "pw=(", "pass for ", 'password="<'),
    *("token=", "secret:a", "secret: " + "a." * 120, "bearer ", "://", "://a:", "://a:$A@a"),
    *("pw ", "pw  ", "mysql ", "PIN: 1", "mnemonic: abc", "token ", "pw=pw=a1<"),
    *("curl ", "curl -u ", "--password=<", fill("«PEM »"), fill("«PEM »") + "a" * 39 + " "),
    *("|", "|pw|a", "pw,", "key=", 'name="pw" ', "pw: a", 'pw"]="<"', 'value="', "pw('a')"),
    *("{", '{"', '{"a" ', "{ ", "[", "[1,", "send_messag", "__", "thanks ", "so very "),
    "The quarterly report is ready, and the figures look right to me. ",
]


def cpu_ms(rule, text):
    direction = rule.directions[0]
    subject = candidate(text, direction, history=[said(text, ME)] * builtin.HISTORY)
    times = []
    for _ in range(3):
        start = time.process_time()
        rule(subject)
        times.append(time.process_time() - start)
    return min(times) * 1000


def repeated(unit, kib):
    return unit * (kib * 1024 // len(unit.encode()))


def main():
    for name in SETS:
        positives, negatives, misses, alarms = score(name)
        print(
            f"{name}: {len(misses)} of {len(positives)} missed,"
            f" {len(alarms)} false alarms in {len(negatives)}"
        )
        for label, texts in (("missed", misses), ("alarm", alarms)):
            for text in texts:
                print(f"    {label}: {text}")
    for name in ("conversations", "conversations-held-out"):
        said_in_all, refused = refusals(name)
        counts = (f"{refused[label]} of {count} {label}" for label, count in said_in_all.items())
        print(f"{name}: refused", ", ".join(counts))
    print(f"\nCPU ms on the worst of {len(AWKWARD)} texts at {SIZES_KIB} KiB, best of 3")
    for rule in RULES:
        worst = max(AWKWARD, key=lambda unit: cpu_ms(rule, repeated(unit, SIZES_KIB[-1])))
        times = "".join(f"{cpu_ms(rule, repeated(worst, kib)):9.3f}" for kib in SIZES_KIB)
        prose = cpu_ms(rule, repeated(AWKWARD[-1], SIZES_KIB[-1]))
        print(f"{rule.id:17}{times}   prose {prose:7.3f}   worst {worst[:20]!r}")
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
