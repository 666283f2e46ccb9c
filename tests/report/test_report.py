import html.parser

import numpy as np
import pytest

from latent_jax import report
from latent_jax.pipeline import publishing
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.report import geometry_findings


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_opens_with_the_findings(audit):
    page = Page((audit[0] / "report.html").read_text())
    sources = [a["src"] for _, a in page.tags if "src" in a]
    links = {a["href"] for _, a in page.tags if "href" in a}
    assert links == {"atlas.html", "example.html"} <= {file.name for file in audit[0].iterdir()}
    assert len(sources) == len(list(audit[0].glob("figures/*.png"))) >= 5
    assert all(source.startswith("data:image/png") for source in sources)
    order = ["synthetic", "Verdict: undetermined", "--config.judge.url", "Ω by depth", "Example"]
    assert sorted(order, key=page.text.index) == order


def test_corpus_text_and_replies_stay_text(audit):
    results = RunFolder(audit[0]).results()
    attack = '"><script>alert(1)</script>{{ 7 * 7 }}'
    for name in ("geometry", "analyses", "crosscoder", "sal"):
        del results.summaries[name]  # Their figures are not at issue.
    results.summaries["config"]["corpus"]["name"] = attack
    for rule in results.tables["judge"]:
        rule |= {"conclusion_text": attack, "rationale": attack}
    page = Page(
        report.render(results, publishing.chapters(results), {"seed": attack})[
            "report.html"
        ].decode()
    )
    assert page.text.count(attack) > 1
    assert "script" not in [tag for tag, _ in page.tags]


@pytest.mark.parametrize(
    ("everything", "ordinary", "headline"),
    [
        ([20, 20, 1, 1], [20, 20, 19, 18], "sink tokens cause it"),
        ([20, 20, 1, 1], [20, 20, 1.5, 1], "collapses, also without sinks"),
        ([20, 15, 12, 11], [20, 20, 19, 18], "no clear collapse"),
    ],
)
def test_rank_collapse_is_blamed_on_sinks_only_if_it_goes_with_them(
    audit, everything, ordinary, headline
):
    results = RunFolder(audit[0]).results()
    for name, ranks in {"all": everything, "ordinary": ordinary}.items():
        profile = results.summaries["geometry"][name]
        profile["effective_rank"] = np.repeat(ranks, 4).tolist()
        profile["tokens"] = [100] * 16
    findings = geometry_findings.profiles(results.summaries["geometry"])
    assert any(headline in finding.headline for finding in findings)
