"""Lengths, angles, areas and volumes."""

from latent_jax.text.synthetic.problem import Dice, Problem

UNITS = ("metres", "feet", "inches", "centimetres", "yards")


def rectangle(dice: Dice) -> Problem:
    shape = dice.pick("garden", "poster", "floor", "banner", "courtyard")
    unit = dice.choice(UNITS)
    width, length = sorted(dice.sample(range(3, 40), 2))
    half = width + length
    question = (
        f"A rectangular {shape} has a perimeter of {2 * half} {unit} and a width of {width} "
        f"{unit}. {dice.ask(f'its area in square {unit}')}"
    )
    steps = [
        "The perimeter of a rectangle is twice the sum of its length and width.",
        f"{dice.pick('Half of it', 'That sum')} is {2 * half} / 2 = {half}.",
        f"{dice.so()} the length is {half} - {width} = {length} {unit}.",
        f"Area is length times width: {length} * {width} = {length * width}.",
    ]
    return Problem(question, steps, length * width)


def right_triangle(dice: Dice) -> Problem:
    sides = dice.choice([(3, 4, 5), (5, 12, 13), (8, 15, 17), (7, 24, 25), (20, 21, 29)])
    scale = dice.randint(1, 6)
    unit = dice.choice(UNITS)
    a, b, c = (scale * side for side in sides)
    question = dice.pick(
        f"A right triangle has legs of {a} and {b} {unit}. {dice.ask('its hypotenuse')}",
        f"A rectangle measures {a} by {b} {unit}. {dice.ask('the length of its diagonal')}",
        f"A robot rolls {a} {unit} north and {b} {unit} east. {dice.ask('its distance from home')}",
    )
    steps = [
        "The two given lengths meet at a right angle, so the one we want is a hypotenuse.",
        f"By the Pythagorean theorem, its square is ${a}^2 + {b}^2 = {c * c}$.",
        dice.pick("A length is positive, so take the positive root.", "Now take the square root."),
        f"We get $\\sqrt{{{c * c}}} = {c}$ {unit}.",
    ]
    return Problem(question, steps, c)


def triangle_angles(dice: Dice) -> Problem:
    a, b, c = dice.letters("ABC", "PQR", "XYZ", "DEF")
    small = dice.randint(12, 34)
    times = dice.randint(2, 4)
    rest = small * (times + 1)
    question = (
        f"In triangle ${a}{b}{c}$, angle ${a}$ {dice.pick('measures', 'is')} {180 - rest} degrees, "
        f"and angle ${b}$ is {times} times angle ${c}$. {dice.ask(f'angle ${b}$ in degrees')}"
    )
    steps = [
        f"The angles of a triangle {dice.pick('add up', 'sum')} to $180^\\circ$.",
        f"The other two share $180 - {180 - rest} = {rest}$ degrees.",
        f"If $\\angle {c} = x$, then $x + {times}x = {rest}$, and $x = {small}$.",
        f"{dice.so()} $\\angle {b}$ is ${times} \\cdot {small} = {times * small}$ degrees.",
    ]
    return Problem(question, steps, times * small)


def cylinder(dice: Dice) -> Problem:
    thing = dice.pick("tank", "jar", "pillar", "drum", "silo")
    unit = dice.choice(UNITS)
    radius = dice.randint(2, 12)
    height = dice.randint(3, 20)
    question = (
        f"A cylindrical {thing} has a diameter of {2 * radius} {unit} and a height of {height} "
        f"{unit}. Its volume is $k\\pi$ cubic {unit}. {dice.ask('$k$')}"
    )
    steps = [
        f"The radius is half the diameter, or {2 * radius} / 2 = {radius}.",
        f"The base is a circle with area $\\pi r^2 = {radius**2}\\pi$.",
        dice.pick("Volume is base area times height.", "A cylinder has volume $V = \\pi r^2 h$."),
        f"{dice.so()} $k = {radius**2} \\times {height} = {radius**2 * height}$.",
    ]
    return Problem(question, steps, radius**2 * height)


def line(dice: Dice) -> Problem:
    slope = dice.randint(2, 7)
    intercept = dice.randint(-9, 12)
    p, q = sorted(dice.sample(range(5, 15), 2))
    u = slope * p + intercept
    v = slope * q + intercept
    question = (
        f"A {dice.pick('line', 'straight line')} {dice.pick('passes through', 'joins')} the points "
        f"$({p}, {u})$ and $({q}, {v})$. {dice.ask('its $y$-intercept')}"
    )
    steps = [
        f"The slope is rise over run: $\\frac{{{v} - {u}}}{{{q} - {p}}} = {slope}$.",
        f"{dice.so()} the line has the equation $y = {slope}x + b$ for some constant $b$.",
        f"The first point lies on it, which gives $b = {u} - {slope} \\cdot {p} = {intercept}$.",
    ]
    return Problem(question, steps, intercept)


KINDS = (rectangle, right_triangle, triangle_angles, cylinder, line)
