"""Number theory, counting and probability."""

import math
from fractions import Fraction

from latent_jax.text.synthetic.problem import Dice, Problem


def common_divisor(dice: Dice) -> Problem:
    factor = dice.randint(2, 15)
    small = dice.randint(4, 9)
    a = factor * (small * dice.randint(1, 4) + dice.randint(1, small - 1))
    b = factor * small
    question = dice.pick(
        dice.ask(f"the greatest common {dice.pick('divisor', 'factor')} of {a} and {b}"),
        f"Two {dice.pick('ribbons', 'ropes', 'planks')} of {a} and {b} inches are cut into equal "
        f"pieces with nothing left over. {dice.ask('the greatest possible length of a piece')}",
    )
    steps = ["The Euclidean algorithm finds the largest number that divides both."]
    while b:
        steps.append(f"Dividing by {b} leaves {a % b}, since {a} = {a // b} * {b} + {a % b}.")
        rest = a % b
        a = b
        b = rest
    steps.append(f"The last divisor used is {a}, and that is the greatest common divisor.")
    return Problem(question, steps, a)


def remainder(dice: Dice) -> Problem:
    m = dice.randint(5, 13)
    r = dice.randint(2, m - 1)
    s = dice.randint(2, m - 1)
    a = m * dice.randint(3, 40) + r
    b = m * dice.randint(3, 40) + s
    question = dice.pick(
        dice.ask(f"the remainder when ${a} \\times {b}$ is divided by {m}"),
        dice.ask(f"the product of {a} and {b} modulo {m}"),
    )
    steps = [
        dice.pick("Reduce each factor before multiplying.", "Only the factors' remainders matter."),
        f"We have ${a} \\equiv {r} \\pmod{{{m}}}$ and ${b} \\equiv {s} \\pmod{{{m}}}$.",
        f"The product is congruent to ${r} \\cdot {s} = {r * s}$.",
        f"On division by {m}, this leaves a remainder of {r * s % m}.",
    ]
    return Problem(question, steps, r * s % m)


def divisors(dice: Dice) -> Problem:
    p, q = sorted(dice.sample([2, 3, 5, 7, 11], 2))
    i = dice.randint(1, 5)
    j = dice.randint(1, 3)
    n = p**i * q**j
    word = dice.pick("divisors", "factors")
    question = dice.pick(
        f"How many positive {word} does {n} have?",
        dice.ask(f"the number of positive {word} of {n}"),
    )
    steps = [
        f"{dice.pick('The prime factorisation is', 'Split into primes:')} ${n} = {p}^{i} \\cdot "
        f"{q}^{j}$.",
        f"A divisor takes an exponent from 0 to {i} for {p}, and from 0 to {j} for {q}.",
        "These choices are independent, so we multiply the numbers of options.",
        f"{dice.so()} there are $({i} + 1) \\cdot ({j} + 1) = {(i + 1) * (j + 1)}$ {word}.",
    ]
    return Problem(question, steps, (i + 1) * (j + 1))


def committee(dice: Dice) -> Problem:
    n = dice.randint(6, 16)
    k = dice.randint(2, 4)
    things = dice.pick("volunteers", "toppings", "paintings", "songs", "stamps", "recipes")
    question = (
        f"There are {n} different {things}. In how many ways can {k} of them be "
        f"{dice.pick('chosen', 'selected', 'picked')}, if the order does not matter?"
    )
    product = " \\times ".join(str(n - i) for i in range(k))
    ordered = math.perm(n, k)
    orders = math.factorial(k)
    steps = [
        f"Choosing one at a time gives ${product} = {ordered}$ ordered lists.",
        f"Each group is counted ${k}! = {orders}$ times, once for each of its arrangements.",
        f"{dice.so()} $\\binom{{{n}}}{{{k}}} = {ordered} / {orders} = {ordered // orders}$.",
    ]
    return Problem(question, steps, ordered // orders)


def two_draws(dice: Dice) -> Problem:
    colour, other = dice.sample(["red", "blue", "green", "black", "white", "yellow"], 2)
    things = dice.pick("marbles", "socks", "beads", "cards")
    a = dice.randint(3, 9)
    b = dice.randint(2, 9)
    n = a + b
    chance = Fraction(a * (a - 1), n * (n - 1))
    question = (
        f"A {dice.pick('bag', 'box', 'drawer')} holds {a} {colour} and {b} {other} {things}. "
        "Two are drawn at random without replacement. "
    ) + dice.ask(f"the {dice.pick('probability', 'chance')} that both are {colour}")
    steps = [
        f"There are {a} + {b} = {n} {things}, so the first is {colour} with probability {a}/{n}.",
        f"After that, {a - 1} of the remaining {n - 1} are {colour}.",
        f"Both events must happen, so multiply: $\\frac{{{a}}}{{{n}}} \\cdot "
        f"\\frac{{{a - 1}}}{{{n - 1}}} = {chance}$.",
    ]
    return Problem(question, steps, chance)


def at_least_once(dice: Dice) -> Problem:
    thing, parts, verb = dice.choice([("die", "faces", "rolled"), ("wheel", "sectors", "spun")])
    sides = dice.choice([4, 6, 8, 10, 12])
    tries = dice.randint(2, 3)
    marked = dice.randint(2, sides - 1)
    colour = dice.pick("gold", "purple", "orange", "silver")
    miss = Fraction(sides - marked, sides)
    question = (
        f"A fair {thing} has {sides} {parts}, of which {marked} are {colour}. It is {verb} {tries} "
        f"times. {dice.ask(f'the probability of getting {colour} at least once')}"
    )
    steps = [
        dice.pick("It is easier to use the complement.", "Consider the opposite event first."),
        f"One try misses with probability {miss}.",
        f"The tries are independent, so all miss with probability ({miss})^{tries} = "
        f"{miss**tries}.",
        f"{dice.so()} the probability we want is 1 - {miss**tries} = {1 - miss**tries}.",
    ]
    return Problem(question, steps, 1 - miss**tries)


KINDS = (common_divisor, remainder, divisors, committee, two_draws, at_least_once)
