"""The two sources of a generator's decisions: Hypothesis, which can shrink, and a plain seed."""

import functools
import random

from hypothesis import strategies as st


@functools.cache
def _below(count):
    return st.sampled_from(range(count))


class Choices:
    """Hypothesis shrinks a failure toward first items and False, so those are the plain ones."""

    def __init__(self, draw):
        self.draw = draw

    def pick(self, items):
        return items[self.draw(_below(len(items)))]

    def chance(self, percent):
        return self.draw(_below(20)) >= 20 - percent // 5

    def repeat(self, action, least, most):
        """Call `action(choices)` some times, each of which the shrinker can leave out."""
        return self.draw(st.lists(_drawn(action), min_size=least, max_size=most))

    def part(self, action):
        """Call `action(choices)`, which the shrinker can replace by one of its own parts."""
        return self.draw(_drawn(action))


@st.composite
def _drawn(draw, action):
    return action(Choices(draw))


class SeededChoices:
    """The same decisions from a number, at a fraction of the cost, and with no shrinking."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, items):
        return self.random.choice(items)

    def chance(self, percent):
        return self.random.randrange(100) < percent

    def repeat(self, action, least, most):
        return [action(self) for _ in range(self.random.randint(least, most))]

    def part(self, action):
        return action(self)
