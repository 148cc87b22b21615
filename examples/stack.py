"""statetrack train --plugin examples/stack.py --task stack

A task of your own: a stack machine that is asked for its top. Run this file to check it.
"""

import statetrack

DIGITS = "123"


@statetrack.register_task("stack", depth=4)
def stack(rng, length, spacing, depth):
    items = []
    for step in range(length + 1):
        if len(items) < 2 or (len(items) < depth and rng.random() < 0.5):
            items.append(rng.choice(DIGITS))
            yield f"push {items[-1]}\n"
        else:
            items.pop()
            yield "pop\n"
        if step == length or (spacing and step % spacing == 0):
            yield "top "
            yield statetrack.Answer(items[-1], choices=DIGITS)
            yield "\n"


if __name__ == "__main__":
    print("passed:", *statetrack.check_task("stack"))
