"""What a run will ask, estimated before any span or rule exists."""

from latent_jax.oracle import tasks
from latent_jax.oracle.asking import estimate_tokens
from latent_jax.oracle.check import known_rules
from latent_jax.oracle.records import MATCH_SPANS
from latent_jax.oracle.tasks import Question

MATCHES_PER_FEATURE = 2
CONFIRMED_SHARE = 0.25


def forecast(features: int, span_tokens: int, rules: int) -> tuple[int, int]:
    """Requests and tokens to explain these features, check the judge and label these rules.

    Every feature is taken to pass, and a quarter of the rules to need confirming. Thinking and
    retries add to both numbers. Stored answers and repeated questions take away.
    """
    known = known_rules()
    spans = [["word"] * span_tokens] * MATCH_SPANS
    description = next(iter(known)).conclusion
    judged = rules + len(known) if rules else 0
    confirmed = round(CONFIRMED_SHARE * judged)
    matched = MATCHES_PER_FEATURE * features
    kinds = [
        (features, tasks.EXPLAIN, [tasks.explanation_prompt(spans)]),
        (features, tasks.VERIFY, [tasks.verification_prompt(description, spans)]),
        (matched, tasks.MATCH, [tasks.match_prompt(description, spans)]),
        (judged, tasks.JUDGE, [tasks.rule_prompt(rule) for rule in known]),
        (confirmed, tasks.CONFIRM, [tasks.confirmation_prompt(rule) for rule in known]),
    ]
    requests = 0
    tokens = 0
    for count, task, prompts in kinds:
        requests += count
        tokens += count * sum(estimate_tokens(Question(task, p)) for p in prompts) // len(prompts)
    return requests, tokens
