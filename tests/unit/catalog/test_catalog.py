"""The built-in pipelines, components and roles."""

from tests.support.cast import EXAMPLES
from towpath import catalog
from towpath.language.loading import load_pipeline


def test_every_component_has_an_example_or_a_built_in_that_uses_it():
    texts = [*catalog.pipelines().values(), *(file.read_bytes() for file in EXAMPLES.glob("*.yaml"))]
    assert {name for text in texts for name in load_pipeline("p", text).components} >= set(
        catalog.components()
    )
