"""Mending the schemas of MCP tools."""

from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from towpath.activities.connections.mcp_schemas import mended
from towpath.testing.protocol import check_schema

NAMES = st.sampled_from("abc")
PLAIN = st.builds(
    lambda names, required: {
        "properties": {name: {"type": "integer"} for name in names},
        "required": required,
    },
    st.lists(NAMES),
    st.lists(NAMES, unique=True, max_size=2),
)
SCHEMAS = st.recursive(
    PLAIN,
    lambda inner: st.builds(
        lambda own, key, parts: own | {key: parts},
        PLAIN,
        st.sampled_from(["anyOf", "oneOf", "allOf"]),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=5,
)


@given(SCHEMAS, st.dictionaries(NAMES, st.just(1)))
def test_a_mended_schema_is_accepted_and_allows_every_call_that_the_servers_does(schema, arguments):
    result = mended("t", schema)
    check_schema(result)
    assert Draft202012Validator(result).is_valid(arguments) or not Draft202012Validator(schema).is_valid(
        arguments
    )


def test_references_are_followed_even_in_a_loop():
    schema = {
        "$ref": "#/$defs/A",
        "$defs": {"A": {"anyOf": [{"$ref": "#/$defs/A"}], "properties": {"x": {}}}},
    }
    assert list(mended("t", schema)["properties"]) == ["x"]
