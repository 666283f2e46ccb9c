"""What a run will ask, estimated before any span or rule exists."""

from latent_jax.oracle import tasks
from latent_jax.oracle.asking import estimate_tokens
from latent_jax.oracle.check import known_rules
from latent_jax.oracle.records import VERIFICATION_SPANS


def forecast(features: int, span_tokens: int, rules: int) -> tuple[int, int]:
    """Requests and tokens to explain these features, check the judge and label these rules.

    Thinking and retries add to both. Stored answers and repeated questions take away.
    """
    known = known_rules()
    spans = [["word"] * span_tokens] * VERIFICATION_SPANS
    description = next(iter(known)).conclusion
    a_feature = (
        tasks.Question(tasks.EXPLAIN, tasks.explanation_prompt(spans)),
        tasks.Question(tasks.VERIFY, tasks.verification_prompt(description, spans)),
    )
    check = sum(estimate_tokens(tasks.Question(tasks.JUDGE, tasks.rule_prompt(r))) for r in known)
    judged = rules + len(known) if rules else 0
    tokens = features * sum(map(estimate_tokens, a_feature)) + judged * check // len(known)
    return features * len(a_feature) + judged, tokens
