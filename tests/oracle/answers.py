"""Questions with planted answers, and a model that reads them."""

import collections
import json
import re

from latent_jax.oracle import Explanation, Judgement, RuleText
from latent_jax.soundness import LABELS
from tests.oracle.mock_server import completion


def rules(n):
    """Rules of one and two premises whose conclusion names their label, and their judgements."""
    made = [RuleText((f"p{i}", "q")[: 1 + i % 2], LABELS[i % 3]) for i in range(n)]
    return made, [Judgement(rule.conclusion, "Because.") for rule in made]


def spans(word, ending, of=30):
    """The first `ending` spans end in the word."""
    return [[f"n{i}", f" {word}" if i < ending else f" {word}{i}"] for i in range(of)]


RULES, EXPECTED = rules(9)
FEATURES = [spans("a", 40, 40), spans("b", 15), spans("c", 9), spans("d", 0), spans("e", 9, 9), []]
EXPLAINED = [
    Explanation("Exact pattern: 'a'", "yes"),
    Explanation("Exact pattern: 'b'", "maybe"),
    Explanation("Exact pattern: 'c'", "no"),
    *[Explanation("No pattern", "no")] * 3,
]


def honest(prompt):
    """The response of a model that counts last words, and takes a conclusion for its label."""
    if prompt.startswith("If "):
        return completion("Because.\nLabel: " + re.search(r'then "(\w+)"$', prompt)[1])
    if prompt.startswith("Given "):
        return verdict(prompt.endswith('Claim "strict"'))
    if prompt.startswith("Sought: "):
        return matches(prompt)
    lines = [json.loads(line.removeprefix("Feature: ")) for line in prompt.splitlines()]
    endings = [f"Exact pattern: '{line.rpartition(' ')[2]}'" for line in lines]
    if prompt.startswith("Feature: "):
        share = endings[1:].count(lines[0]) / len(endings[1:])
        return completion(f"Grade: {'yes' if share > 0.85 else 'maybe' if share > 0.4 else 'no'}")
    ((ending, count),) = collections.Counter(endings).most_common(1)
    return completion(f"Description: {ending if count > 1 else 'unclear'}")


def verdict(holds):
    return completion(f"Because.\nVerdict: {'holds' if holds else 'fails'}")


def as_rule(prompt):
    """The question that labelled the rule which `prompt` asks to confirm."""
    return prompt.replace("Given ", "If ", 1).replace("\nClaim ", "\nthen ", 1)


def matches(prompt):
    """Finds an exact pattern at the ends of spans. Any other description fits them all."""
    description, *texts = (json.loads(line.partition(" ")[2]) for line in prompt.splitlines())
    exact = re.match(r"Exact pattern: '(.*)'", description)
    ending = re.escape("".join(exact[1].split())) if exact else ""
    ending = re.sub("<(newline|space|tab)>", "", ending).replace("<number>", r"\d[\d.,]*")
    fits = [re.search(f"{ending}$", "".join(text.split()), re.IGNORECASE) for text in texts]
    numbers = ", ".join(str(number) for number, fit in enumerate(fits, 1) if fit)
    return completion(f"Numbers: {numbers or 'none'}")


def read_requests(files):
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def answer_line(request, reply=honest):
    """The line of a batch's output file for one of its requests."""
    status, body = reply(request["body"]["messages"][-1]["content"])
    response = {"status_code": status, "request_id": "req_1", "body": body}
    row = {"id": "batch_req_1", "custom_id": request["custom_id"], "response": response}
    return json.dumps(row | {"error": None}, ensure_ascii=False) + "\n"
