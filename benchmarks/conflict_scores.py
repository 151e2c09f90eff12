"""How often the warning that two facts may conflict is right, on questions that people wrote.

A set's facts are stored, and then a rewording of every second one, with another fact's answer.
Only a warning about such a pair counts as right, so a FAQ's own duplicates count as wrong.

    python benchmarks/conflict_scores.py covid banking77 clinc150
"""

import argparse
from random import Random

from gate_scores import PEOPLE, share

from disco_edit import Fact, Memory
from disco_edit.cli.console import print_table
from disco_edit.core.facts import normalised


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=PEOPLE)
    parser.add_argument("--memories", type=int, default=5, help="each holds other facts of the set")
    flags = parser.parse_args()

    rows = []
    for name in flags.sets:
        right, found = [], []
        for random in map(Random, range(flags.memories)):
            group, planted = PEOPLE[name](random), {}
            stored = {normalised(fact.prompt) for fact in group.facts}
            new = [one for one in group.questions if normalised(one.question) not in stored]
            for fact, other in zip(group.facts[::2], group.facts[1::2], strict=False):
                if asked := [one.question for one in new if fact.prompt in one.facts]:
                    planted[Fact(random.choice(asked), other.target)] = fact
            memory = Memory()
            warned = memory.conflicts_with_stored(memory.put_all([*group.facts, *planted]))
            right += [planted.get(newer) == older for older, newer in warned]
            found += [(older, newer) in warned for newer, older in planted.items()]
        rows.append([name, str(len(right)), share(right), str(len(found)), share(found)])
    print_table("Conflicts", ["", "warnings", "right", "planted", "found"], rows)


if __name__ == "__main__":
    main()
