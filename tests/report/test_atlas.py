"""The atlas in Chromium, which must be on PATH."""

import shutil

import pytest

from latent_jax import files, report
from latent_jax.pipeline.store.folder import RunFolder

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH"),
]
HOSTILE = "</script><script>document.title='run'</script><img src=x onerror=alert(1)><!-- =1+1 茶"


def test_search_links_and_hostile_text(audit, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    results = RunFolder(audit[0]).results()
    features = files.read_table(audit[0] / "features.parquet")
    rule = results.tables["judge"][0]
    (feature,) = (row for row in features if row["feature"] == rule["premises"][0])
    rule["rationale"] = feature["description"] = HOSTILE
    feature["spans"][0] = [HOSTILE, " NEEDLE", "<b>"]
    (tmp_path / "atlas.html").write_bytes(report.render_atlas(results, features))

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            offline=True
        )
        events = []
        for kind in ("pageerror", "dialog", "console", "request"):
            page.on(kind, lambda _, kind=kind: events.append(kind))
        page.goto((tmp_path / "atlas.html").as_uri())
        expect(page.locator("article")).to_have_count(30)
        page.get_by_text("Show more").click()
        expect(page.locator("article")).to_have_count(min(60, len(features)))

        page.get_by_label("Search").fill("needle")
        expect(page.get_by_role("status")).to_have_text(f"1 of {len(features)} features")
        expect(page.locator("h3")).to_contain_text(HOSTILE)
        expect(page.locator(".span").first).to_contain_text(HOSTILE)
        expect(page.locator("mark").first).to_have_text("<b>")
        expect(page.locator("meter")).to_have_count(4)
        expect(page.locator("table")).to_contain_text(f"{rule['label']} {HOSTILE}")

        page.get_by_role("link", name=f"#{rule['conclusion']}", exact=True).first.click()
        expect(page.locator("h3")).to_contain_text(f"#{rule['conclusion']} ")
        assert page.title().startswith("Features of") and not page.locator("img, b").count()
        assert events == ["request"]
