"""Equations, functions and sequences."""

from latent_jax.text.synthetic.problem import Dice, Problem


def linear_equation(dice: Dice) -> Problem:
    x = dice.pick(*"xyntz")
    root = dice.randint(2, 20)
    c = dice.randint(2, 6)
    k = dice.randint(2, 7)
    b = dice.randint(1, 30)
    a = c + k
    e = k * root + b
    equation = f"${a}{x} + {b} = {c}{x} + {e}$"
    question = dice.pick(
        f"Solve {equation} for ${x}$.",
        f"If {equation}, what is the value of ${x}$?",
        f"Suppose that {equation}. {dice.ask(f'${x}$')}",
    )
    steps = [
        f"Subtract ${c}{x}$ from both sides to get ${k}{x} + {b} = {e}$.",
        f"{dice.pick('Subtracting', 'Taking away')} {b} leaves ${k}{x} = {e - b}$.",
        f"Divide both sides by {k}, which gives ${x} = {root}$.",
        f"{dice.pick('As a check', 'Indeed')}, ${a} \\cdot {root} + {b} = {a * root + b}$.",
    ]
    return Problem(question, steps, root)


def two_unknowns(dice: Dice) -> Problem:
    x, y = dice.letters("xy", "ab", "mn", "pq")
    v = dice.randint(2, 25)
    gap = dice.randint(1, 15)
    u = v + gap
    total = 2 * v + gap
    question = (
        f"{dice.pick('Two numbers', 'Two positive integers')} have a sum of {total} and a "
        f"difference of {gap}. {dice.ask('their product')}"
    )
    steps = [
        f"{dice.pick('Let the numbers be', 'Call the numbers')} ${x}$ and ${y}$.",
        f"Then ${x} + {y} = {total}$ and ${x} - {y} = {gap}$.",
        f"Adding the equations eliminates ${y}$: $2{x} = {2 * u}$, so ${x} = {u}$.",
        f"{dice.pick('Substituting back', 'From the first equation')}, "
        f"${y} = {total} - {u} = {v}$.",
        f"The product is ${u} \\times {v} = {u * v}$.",
    ]
    return Problem(question, steps, u * v)


def quadratic(dice: Dice) -> Problem:
    x = dice.pick(*"xytw")
    r, s = sorted(dice.sample(range(1, 16), 2))
    equation = f"${x}^2 - {r + s}{x} + {r * s} = 0$"
    question = dice.ask(f"the larger {dice.pick('root', 'solution')} of the equation {equation}")
    by_factors = [
        f"To factor the quadratic, look for two numbers with sum {r + s} and product {r * s}.",
        f"They are {r} and {s}, so $({x} - {r})({x} - {s}) = 0$.",
        "A product is zero only when one of its factors is zero.",
    ]
    by_formula = [
        f"The discriminant is ${r + s}^2 - 4 \\cdot {r * s} = {(s - r) ** 2}$.",
        "It is positive, so there are two real roots.",
        f"The quadratic formula gives ${x} = \\frac{{{r + s} \\pm {s - r}}}{{2}}$.",
    ]
    steps = [*dice.choice([by_factors, by_formula]), f"{dice.so()} ${x} = {r}$ or ${x} = {s}$."]
    return Problem(question, steps, s)


def composition(dice: Dice) -> Problem:
    f, g = dice.letters("fg", "gh", "pq")
    a = dice.randint(2, 9)
    b = dice.randint(1, 20)
    c = dice.randint(1, 9)
    x = dice.randint(2, 9)
    inner = x * x + c
    question = (
        f"{dice.pick('Let', 'Define', 'Consider the functions')} ${f}(x) = {a}x - {b}$ and "
        f"${g}(x) = x^2 + {c}$. {dice.ask(f'${f}({g}({x}))$')}"
    )
    steps = [
        dice.pick("Evaluate the inner function first.", "We work from the inside out."),
        f"We have ${g}({x}) = {x}^2 + {c} = {inner}$.",
        f"Now {dice.pick('substitute', 'plug')} this value into ${f}$.",
        f"{dice.so()} ${f}({inner}) = {a} \\cdot {inner} - {b} = {a * inner - b}$.",
    ]
    return Problem(question, steps, a * inner - b)


def arithmetic_series(dice: Dice) -> Problem:
    first = dice.randint(5, 30)
    step = dice.randint(2, 9)
    n = dice.randint(6, 25)
    last = first + (n - 1) * step
    total = n * (first + last) // 2
    question = dice.pick(
        f"An arithmetic sequence starts at {first} and has common difference {step}. "
        + dice.ask(f"the sum of its first {n} terms"),
        f"The front row of a {dice.pick('theatre', 'stadium', 'hall')} has {first} seats, and each "
        f"row has {step} more than the one before. How many seats are in the first {n} rows?",
    )
    steps = [
        f"The last term is ${first} + ({n} - 1) \\cdot {step} = {last}$.",
        "An arithmetic series equals its number of terms times the average of its two ends.",
        f"{dice.so()} the sum is $\\frac{{{n} \\cdot ({first} + {last})}}{{2}} = {total}$.",
    ]
    return Problem(question, steps, total)


def geometric_growth(dice: Dice) -> Problem:
    start = dice.randint(2, 40)
    factor = dice.randint(2, 4)
    n = dice.randint(3, 6)
    group, members = dice.choice([("culture", "cells"), ("pond", "lilies"), ("forum", "members")])
    period = dice.pick("hour", "day", "week", "month")
    question = (
        f"A {group} {dice.pick('starts', 'begins')} with {start} {members}, and their number is "
        f"multiplied by {factor} every {period}. How many are there after {n} {period}s?"
    )
    steps = [
        f"The counts form a geometric sequence with common ratio {factor}.",
        f"It begins {start}, {start * factor}, {start * factor**2}, and so on.",
        f"Repeated multiplication is a power, and ${factor}^{n} = {factor**n}$.",
        f"{dice.so()} there are ${start} \\times {factor**n} = {start * factor**n}$ {members}.",
    ]
    return Problem(question, steps, start * factor**n)


def tangent(dice: Dice) -> Problem:
    a = dice.randint(2, 6)
    b = dice.randint(2, 9)
    c = dice.randint(1, 20)
    x = dice.randint(2, 6)
    slope = 3 * a * x * x + b
    what = dice.pick(
        "the slope of the tangent to", "the gradient of the curve", "the derivative of"
    )
    question = dice.ask(f"{what} $y = {a}x^3 + {b}x + {c}$ at $x = {x}$")
    steps = [
        dice.pick("Differentiate term by term.", "The slope of a curve is its derivative."),
        "By the power rule, each exponent comes down as a factor, and the constant vanishes.",
        f"{dice.so()} $\\frac{{dy}}{{dx}} = {3 * a}x^2 + {b}$.",
        f"At the given point this is ${3 * a} \\cdot {x}^2 + {b} = {slope}$.",
    ]
    return Problem(question, steps, slope)


KINDS = (
    linear_equation,
    two_unknowns,
    quadratic,
    composition,
    arithmetic_series,
    geometric_growth,
    tangent,
)
