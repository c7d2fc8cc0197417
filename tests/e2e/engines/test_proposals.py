import pytest

from towpath import InvalidInput, parse_proposals


def block(body, tag="launch"):
    return f"```{tag}\n{body}\n```\n"


async def test_a_proposal_starts_as_a_chain(world):
    edit = "version: 1\nid: e\nunverified: true\nsteps: [{id: e, kind: shell, command: 'touch {{ task }}'}]"
    world.commit({".towpath/pipelines/edit.yaml": edit})
    (proposal,) = parse_proposals(
        block('{"pipeline": "edit", "specs": ["#12", {"id": 3, "task": "y"}]}')
    ).proposals
    with pytest.raises(InvalidInput, match="no task for 12"):
        proposal.chain()
    state = await world.settled(await world.client.chains.start(proposal.chain({"12": "x"}), repo=world.repo))
    assert [(spec.id, spec.status) for spec in state.specs] == [("12", "succeeded"), ("3", "succeeded")]
