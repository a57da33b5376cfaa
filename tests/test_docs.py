import re

import pytest

from crossnn.resources import ROOT
from device_tests import support_table
from tests.cli import reference_page


@pytest.mark.parametrize("generator", [support_table, reference_page], ids=lambda module: module.__name__)
def test_generated_pages_are_current(generator):
    assert generator.PAGE.read_text() == generator.page(), f"Run python -m {generator.__name__}"


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
