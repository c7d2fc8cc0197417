import time
from email.utils import formatdate

import pytest

from tests.support.github import GitHub
from towpath.activities.forge.github_api import Declined, GitHubApi
from towpath.contracts.errors import ForgeUnavailable


@pytest.fixture(scope="module")
def hub():
    with GitHub() as server:
        yield server


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (lambda: (403, {"message": "You have exceeded a secondary rate limit."}), 60),
        (lambda: (429, {}, {"retry-after": "7"}), 7),
        (lambda: (403, {}, {"retry-after": formatdate(time.time() + 90, usegmt=True)}), 90),
        (
            lambda: (
                403,
                {},
                {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 300)},
            ),
            300,
        ),
        (lambda: (503, {}), 0),
    ],
)
async def test_a_rate_limit_says_how_long_to_wait_even_where_a_403_is_expected(hub, reply, seconds):
    hub.answer_first = lambda *_: reply()
    with pytest.raises(ForgeUnavailable) as outage:
        await GitHubApi(hub.url, "acme/app", hub.token).request("POST", "issues/1/labels", expected=(403,))
    assert outage.value.seconds == pytest.approx(seconds, abs=5)


async def test_the_token_follows_no_redirect_to_another_server(hub):
    with GitHub() as other:
        hub.answer_first = lambda *_: (307, {}, {"location": f"{other.url}/repos/acme/app"})
        with pytest.raises(Declined, match="307"):
            await GitHubApi(hub.url, "acme/app", hub.token).get("")
        assert other.traffic == []


async def test_an_item_after_a_full_page_is_seen_although_that_page_has_not_changed(hub):
    hub.serve(None)
    api = GitHubApi(hub.url, "acme/app", hub.token)
    for count in (100, 101):
        while len(hub.notes.get("issues/1/comments", [])) < count:
            hub.comment(1, "ada", "Hello")
        assert len([one async for one in api.listed("issues/1/comments")]) == count
    assert [status for *_, status, _ in hub.traffic] == [200, 200, 304, 200]
