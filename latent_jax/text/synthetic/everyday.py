"""Arithmetic word problems: money, motion, ratios, averages and work."""

from fractions import Fraction

from latent_jax.text.synthetic.problem import Dice, Problem


def shopping(dice: Dice) -> Problem:
    buyer = dice.pick("teacher", "caterer", "gardener", "student", "nurse", "coach", "painter")
    first, second = dice.sample(["notebooks", "candles", "melons", "brushes", "towels", "mugs"], 2)
    first_count = dice.randint(2, 12)
    first_price = dice.randint(2, 12)
    second_count = dice.randint(2, 12)
    second_price = dice.randint(2, 12)
    first_cost = first_count * first_price
    second_cost = second_count * second_price
    cost = first_cost + second_cost
    paid = 20 * (cost // 20 + dice.randint(1, 2))
    question = (
        f"A {buyer} {dice.pick('buys', 'orders', 'picks up')} {first_count} {first} "
        f"at ${first_price} each and {second_count} {second} at ${second_price} each, "
        f"and {dice.pick('pays with', 'hands over')} ${paid}. "
    ) + dice.pick("How much change is due?", "How many dollars come back?", dice.ask("the change"))
    steps = [
        f"The {first} cost {first_count} * {first_price} = {first_cost} dollars.",
        f"The {second} {dice.pick('cost', 'come to')} "
        f"{second_count} * {second_price} = {second_cost} dollars.",
        f"{dice.pick('In total', 'Altogether', 'In all')} the bill is "
        f"{first_cost} + {second_cost} = {cost}.",
        f"{dice.so()} the change is {paid} - {cost} = {paid - cost} dollars.",
    ]
    return Problem(question, steps, paid - cost)


def discount(dice: Dice) -> Problem:
    item = dice.pick("bicycle", "jacket", "desk", "tent", "camera", "guitar", "printer", "rug")
    price = 20 * dice.randint(3, 40)
    percent = 5 * dice.randint(1, 12)
    fee = dice.randint(3, 25)
    saving = price * percent // 100
    question = (
        f"A {item} {dice.pick('is listed at', 'usually costs', 'is priced at')} ${price}. "
        f"{dice.pick('A sale', 'A coupon', 'The shop')} takes {percent}% off, and "
        f"{dice.pick('delivery', 'shipping')} adds ${fee}. {dice.ask('the total cost')}"
    )
    steps = [
        dice.pick("Percent means out of a hundred.", "First find the size of the discount."),
        f"The saving is {price} * {percent} / 100 = {saving} dollars.",
        f"That leaves a price of {price} - {saving} = {price - saving}.",
        f"With the fee, the {item} costs {price - saving} + {fee} = {price - saving + fee}.",
    ]
    return Problem(question, steps, price - saving + fee)


def journey(dice: Dice) -> Problem:
    vehicle = dice.pick("train", "bus", "ferry", "truck", "van", "car")
    unit = dice.pick("miles", "kilometres")
    slow_hours = dice.randint(2, 6)
    fast_hours = dice.randint(2, 6)
    slow_speed = dice.randint(20, 45)
    fast_speed = dice.randint(46, 80)
    slow_part = slow_speed * slow_hours
    fast_part = fast_speed * fast_hours
    distance = slow_part + fast_part
    question = (
        f"A {vehicle} {dice.pick('travels', 'runs', 'moves')} for {slow_hours} hours at "
        f"{slow_speed} {unit} per hour, then for {fast_hours} hours at {fast_speed} "
        f"{unit} per hour. "
    ) + dice.pick(
        "How far does it go?", f"How many {unit} does it cover?", dice.ask("the distance")
    )
    steps = [
        dice.pick("Distance is speed times time.", "Multiply each speed by its time."),
        f"The first part is {slow_speed} * {slow_hours} = {slow_part} {unit}.",
        f"The {dice.pick('second', 'faster')} part is "
        f"{fast_speed} * {fast_hours} = {fast_part} {unit}.",
        f"{dice.so()} the {vehicle} covers {slow_part} + {fast_part} = {distance} {unit}.",
    ]
    return Problem(question, steps, distance)


def ratio(dice: Dice) -> Problem:
    place, whole, few, many = dice.choice(
        [
            ("An orchard", "trees", "pear trees", "apple trees"),
            ("A library", "books", "atlases", "novels"),
            ("A farm", "animals", "goats", "sheep"),
            ("A choir", "singers", "tenors", "sopranos"),
            ("A bakery", "loaves", "rye loaves", "white loaves"),
        ]
    )
    a, b = sorted(dice.sample(range(2, 10), 2))
    part = dice.randint(3, 30)
    total = (a + b) * part
    question = (
        f"{place} has {total} {whole}, {dice.pick('all of them', 'made up of')} {few} and {many}, "
        f"in the ratio {a}:{b}. How many more {many} than {few} are there?"
    )
    steps = [
        f"The ratio splits the {whole} into {a} + {b} = {a + b} equal "
        f"{dice.pick('parts', 'shares')}.",
        f"Each of them holds {total} / {a + b} = {part} {whole}.",
        f"There are {a} * {part} = {a * part} {few} and {b} * {part} = {b * part} {many}.",
        f"The difference is {b * part} - {a * part} = {(b - a) * part}.",
    ]
    return Problem(question, steps, (b - a) * part)


def average(dice: Dice) -> Problem:
    who, event = dice.choice([("team", "game"), ("pupil", "test"), ("player", "round")])
    mean = dice.randint(40, 80)
    a, b, c = (mean + dice.randint(-6, 6) for _ in range(3))
    word = dice.pick("mean", "average")
    last = 4 * mean - a - b - c
    question = (
        f"A {who} scores {a}, {b} and {c} points in three {event}s. What score in the "
        f"{dice.pick('fourth', 'next', 'last')} {event} brings the {word} to {mean}?"
    )
    steps = [
        f"The {word} is the sum divided by the number of scores.",
        f"Four {event}s must add up to 4 * {mean} = {4 * mean} points.",
        f"{dice.pick('So far', 'At present')} the sum is {a} + {b} + {c} = {a + b + c}.",
        f"{dice.so()} the {who} needs {4 * mean} - {a + b + c} = {last} more.",
    ]
    return Problem(question, steps, last)


def shared_work(dice: Dice) -> Problem:
    agent, job = dice.choice(
        [("pump", "fill a tank"), ("crew", "paint a bridge"), ("tractor", "plough a field")]
    )
    a, b = dice.sample(range(2, 20), 2)
    unit = dice.pick("hour", "day")
    rate = Fraction(1, a) + Fraction(1, b)
    question = (
        f"One {agent} can {job} in {a} {unit}s, {dice.pick('and', 'while')} another needs {b} "
        f"{unit}s. How {dice.pick('long', f'many {unit}s')} do they take together?"
    )
    steps = [
        f"In one {unit} the first {agent} does 1/{a} of the job, and the second does 1/{b}.",
        f"{dice.pick('Rates add', 'Add the fractions')}: 1/{a} + 1/{b} = {rate} of the job.",
        "The time is the reciprocal of the combined rate.",
        f"{dice.so()} they finish in {1 / rate} {unit}s.",
    ]
    return Problem(question, steps, 1 / rate)


KINDS = (shopping, discount, journey, ratio, average, shared_work)
