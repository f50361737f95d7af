import pytest

LONG = "1234567890.123456789012345678"
FILES = {
    "workflows/book.yaml": """
        triggers: [{webhook: {path: book, wait: true}}]
        steps: [{action: "books:enter", with: {amount: "{{ input.amount }}"}}]
        output: ["{{ enter }}", "{{ input.amount }}"]
    """,
    "books.py": "from decimal import Decimal\ndef enter(amount: Decimal): return amount",
}


@pytest.mark.parametrize("padding", [0, 2_000_000])
async def test_a_webhook_and_the_api_round_no_number(serve, padding):
    site = await serve(FILES)
    body = f'{{"amount": {LONG}, "padding": "{"x" * padding}"}}'.encode()
    answer = await site.post("/hooks/shop/book", data=body, headers={"content-type": "application/json"})
    assert answer.body.decode() == f'["{LONG}",{LONG}]'
    (listed,) = await site.client.runs()
    again = await site.client.run("book", (await site.client.show(listed.id)).input)
    assert list(map(str, again.output)) == [LONG, LONG]
