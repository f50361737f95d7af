import pytest
from definition.support import check


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("auth: {hmac: {secret: A}}", "needs exactly one of `style`"),
        ("auth: {hmac: {style: slack, header: X-A, secret: A}}", "needs exactly one of `style`"),
        ("auth: {hmac: {style: slack, hash: sha1, secret: A}}", "`hash` goes with `header`"),
        ("auth: {hmac: {header: 'X A', secret: A}}", "a header's name"),
        ("auth: {hmac: {header: X-A, hash: md4, secret: A}}", "cannot be `md4`"),
        ("auth: {token: {secret: A}}", "needs `header`"),
        ("methods: [TRACE]", "cannot be `TRACE`"),
        ("methods: []", "empty list"),
    ],
)
def test_a_mistake_in_a_webhook_is_named(options, why):
    (error,) = check(f"triggers: [{{webhook: {{path: a, {options}}}}}]\nsteps: [set: 1]").errors
    assert why in error.message
