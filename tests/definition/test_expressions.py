import json

import pytest
from definition.support import failure, render
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mendflow.base.errors import Failed
from mendflow.base.values import decode, encode
from mendflow.definition.expressions.filters import FILTERS, TESTS

ORDER = {
    "id": 7,
    "zip": "007",
    "paid": True,
    "note": None,
    "items": [{"sku": "b", "n": 2, "tag": "x"}, {"sku": "A", "n": 1}],
    "by_code": {"200": "ok"},
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ order.id }}", 7),
        ("{{ order.zip }}", "007"),
        ("{{ order.id }} ", "7 "),
        ("{{ order.id }}{{ order.id }}", "77"),
        ("{{ order.paid }} {{ order.note }} {{ order.by_code }} {{ ['é'] }}", 'true null {"200": "ok"} ["é"]'),
        ("{{ order.items[-1].sku }}{{ order['items'].0.n }}{{ order.by_code[200] }}", "A2ok"),
        ({"a": ["{{ order.id }}", 1], "{{ order.id }}": None}, {"a": [7, 1], "{{ order.id }}": None}),
        ("{{@order.id}}", 7),
        ("${order.items[0].n}", 2),
        ("${HOME} ${order.id + 1} ${order:-x} {% raw %} {# c #} }}", None),
        ("{{ {'a': {'b': '}}'}} }}", {"a": {"b": "}}"}}),
        ("{{ '{{' }}", "{{"),
        ("a \n {{- order.id -}} \n b", "a7b"),
        ("{{ (1, null) }}", [1, None]),
        ("item{{ 's' if order.id < 2 }}{{ '!' ~ ('?' if false) }}", "item!"),
        ("{{ 'paid: ' ~ order.paid }}", "paid: true"),
        ("{{ order.a.b[3].c | default('none') }}", "none"),
        ("{{ order.note.x | default(1) }}", 1),
        ("{{ [order.note | default(1), order.note | default(1, true), [] | first | d(2)] }}", [None, 1, 2]),
        ("{{ [order.a.b is defined, order.a.b is undefined, order.note is defined] }}", [False, True, True]),
        ("{{ order.a is defined and order.a.b }}", False),
        ("{{ order.id | default(order.nope) }}", 7),
        ("{{ order.items | selectattr('tag', 'defined') | map(attribute='sku') }}", ["b"]),
        ("{{ order.items | rejectattr('n', 'in', [1, [2]]) | map(attribute='n') }}", [2]),
        ("{{ order.items | map(attribute='tag', default='-') | join }}", "x-"),
        ("{{ order.items | groupby('n') | map(attribute='grouper') }}", [1, 2]),
        ("{{ order.by_code | items | from_items | combine({'a': 1}) | keys }}", ["200", "a"]),
        ("{{ [[1, [2]], 3] | flatten | zip('abc') | batch(2) | last }}", [[3, "c"]]),
        ("{{ [2.675 | round(2), 2.5 | round, 1250 | round(-2), 1.2 | ceil] }}", [2.68, 3, 1300, 2]),
        ("{{ ['9007199254740993' | int, '1.9' | int, 'x' | int(0), 'No' | bool] }}", [9007199254740993, 1, 0, False]),
        ("{{ '%s: %05.1f' | format(true, 2) }}", "true: 002.0"),
        ("{{ 'a,b' | split(',') | tojson | b64encode | b64decode | fromjson }}", ["a", "b"]),
        ("{{ 'a/b c' | urlencode }} {{ {'q': ['é', true]} | urlencode }}", "a%2Fb%20c q=%C3%A9&q=true"),
        ("{{ 'abc' | hash('md5') }}", "900150983cd24fb0d6963f7d28e17f72"),
        ("{{ 'é-12 b-3' | regex_findall('(.)-([0-9]+)') }}", [["é", "12"], ["b", "3"]]),
        (r"{{ 'é12b3' | regex_replace('([0-9]+)', '<\\1>') }}", "é<12>b<3>"),
        (
            "{{ ['a1' | regex_search('[0-9]'), 'a' | regex_search('b'), 'a1b' | regex_split('1')] }}",
            ["1", None, ["a", "b"]],
        ),
        ("{{ (('a' * 5000) ~ '!') is matching('^(a+)+$') }}", False),
        ("{{ '2027-01-02T23:30:00Z' | format_date('%d.%m. %H:%M', 'Europe/Berlin') }}", "03.01. 00:30"),
        ("{{ '2027-01-02T00:00:00+01:00' | format_date('%s %%s') }}", "1798844400 %s"),
        ("{{ '02/01/2027' | parse_date('%d/%m/%Y', tz='Asia/Tokyo') }}", "2027-01-02T00:00:00+09:00"),
        ("{{ 'Sat, 02 Jan 2027 10:00:00 GMT' | timestamp | parse_date }}", "2027-01-02T10:00:00Z"),
        ("{{ '2027-01-31' | shift_date(months=1) | shift_date('-90m') }}", "2027-02-27T22:30:00Z"),
        ("{{ '2027-03-27T12:00' | shift_date(days=1, tz='Europe/Berlin') }}", "2027-03-28T12:00:00+02:00"),
        ("{{ '2027-03-27T12:00' | shift_date(hours=24, tz='Europe/Berlin') }}", "2027-03-28T13:00:00+02:00"),
        ("{{ '2027-03-28T02:30' | parse_date(tz='Europe/Berlin') }}", "2027-03-28T03:30:00+02:00"),
        ("{{ '2027-01-02T03:00:00.5Z' | in_timezone('America/New_York') }}", "2027-01-01T22:00:00.500-05:00"),
        ("{{ '2027-01-02T03:00Z' | start_of('week') }}", "2026-12-28T00:00:00Z"),
        ("{{ '2027-01-02' | seconds_since('2027-01-01') / ('1h' | duration) }}", 24),
    ],
)
def test_an_expression_gives_its_value(source, expected):
    assert render(source, order=ORDER) == (source if expected is None else expected)


@pytest.mark.parametrize(
    "expression",
    [
        "1 + 2 * 3 ** 2 // 4 % 3 - -1 / 8",
        "1 < 2 <= 2 != 3",
        "not 0 and ('' or [0])",
        "'b' in 'abc' and 3 not in [1] and 'id' in order",
        "order.zip[1:] ~ order.zip[::-1]",
        "order['items'] | sort(attribute='sku') | map(attribute='sku') | map('lower') | list",
        "order['items'] | sum(attribute='n', start=1)",
        "order['items'] | max(attribute='n')",
        "['b', 'A', 'a'] | unique | list",
        "range(1, 10, 2) | reject('divisibleby', 3) | select('>', 1) | batch(3, 0) | list",
        "'the quick brown fox' | title | truncate(12) | center(20) | replace(' ', '.', 2)",
        r"'a\n\nb' | indent(2)",
        "'<b>a &amp;  b</b>' | striptags",
        "dict(a=1) | length",
    ],
)
def test_jinja_would_give_the_same(expression):
    expected = ImmutableSandboxedEnvironment().compile_expression(expression)(order=ORDER)
    assert render(f"{{{{ {expression} }}}}", order=ORDER) == expected


def test_an_id_with_a_hyphen_can_be_read():
    names = {"send-mail": {"n": 2}, "a": 5, "b": 1}
    sources = ["{{ send-mail.n }}", "${send-mail.n}", "{{ send-mail.n * 2 ~ ' send-mail' }}", "{{ a-b }}"]
    assert render(sources, **names) == [2, 2, "4 send-mail", 4]


@pytest.mark.parametrize("name", ["items", "keys", "values", "get", "__class__", "__len__"])
@pytest.mark.parametrize("form", ["data.{}", "data['{}']", "data | attr('{}')", "[data] | map(attribute='{}') | first"])
def test_a_field_is_always_a_key(name, form):
    source = "{{ " + form.format(name) + " }}"
    assert render(source, data={name: 1}) == 1
    for data in ({}, [], "text"):
        assert failure(render, source, data=data).type == "ExpressionError"


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("order.itmes[0]", "`order` has no field `itmes`; did you mean `items`?"),
        ("order.itmes | length", "`order` has no field `itmes`; did you mean `items`?"),
        ("order.by_code.missing", "it has `200`"),
        ("order.note.text", "`order.note` is null"),
        ("order.items[5]", "its length is 2"),
        ("[order.nope]", "no field `nope`"),
        ("order.nope or 1", "no field `nope`"),
        ("order.items | map(attribute='tag')", "no field `tag`"),
        ("order.zip + 1", "text and a number; convert text"),
        ("order.zip > 1", "text cannot be compared with a number"),
        ("order.note | length", "`length`: it needs"),
        ("'abc' | int", "`abc` is not a number"),
        ("'nan' | float", "not a number"),
        ("1e308 * 10", "finite"),
        ("(-1) ** 0.5", "finite"),
        ("1 / 0", "zero"),
        ("'1/2/2027' | format_date", "parse_date"),
        ("'2027-01-02' | in_timezone('Europe/Berlim')", "Europe/Berlin"),
        ("'a' | regex_search('(?=a)')", "RE2"),
        ("secrets.TOKEN", "MENDFLOW_SECRET_TOKEN"),
    ],
)
def test_an_error_names_the_expression_and_the_cause(expression, words):
    error = failure(render, f"{{{{ {expression} }}}}", order=ORDER, secrets={})
    assert (error.type, error.retryable, error.from_code) == ("ExpressionError", False, True)
    assert expression in error.message
    assert words in error.message


@pytest.mark.parametrize("expression", ["secrets.PIN | upper | int", "{}[secrets.PIN | reverse]"])
def test_an_error_never_quotes_a_changed_secret(expression):
    message = failure(render, f"{{{{ {expression} }}}}", secrets={"PIN": "tacocat"}).message
    assert "tacocat" not in message.lower()


@pytest.mark.parametrize(
    "expression",
    [
        "'x' * 10**10",
        "[0] * 10**9",
        "[['x' * 1000] * 1000] * 1000",
        "9 ** (9 ** 9)",
        "range(10**12)",
        "'x' | center(10**10)",
        "'%9999999999d' | format(1)",
        "('x' * 10**5) | replace('x', 'y' * 10**5)",
        "range(10**4) | join('y' * 10**6)",
        "range(10**5) | map('center', 10**6)",
        "range(10**4) | map(attribute='a', default='y' * 10**6)",
        "[1] | batch(10**9, 0)",
        "('%41' * 10**7) | urldecode",
        "[" + "big, " * 500 + "]",
    ],
    ids=lambda expression: expression[:40],
)
def test_an_expression_past_its_budget_is_refused(expression):
    assert "budget" in failure(render, f"{{{{ {expression} }}}}", big=["x" * 1_000_000]).message


def test_a_large_output_is_read_in_place():
    class Unwalkable(list):
        def __iter__(self):
            raise AssertionError("it was copied")

    row = {"id": 4}
    rows = {"body": Unwalkable([row]), "n": 1}
    assert render("{{ rows.body[index] }}", rows=rows, index=0) is row
    assert render("{{ rows.body[index].id + rows.n + rows.body | length }}", rows=rows, index=0) == 6


def test_two_long_lists_can_be_compared():
    assert render("{{ a | reject('in', b) }}", a=list(range(50_000)), b=list(range(1, 50_000))) == [0]


scalars = (
    st.none()
    | st.booleans()
    | st.integers(-3, 70_000)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("a1%c(.\\ é", max_size=4)
    | st.sampled_from(["2027-01-02", "0001-01-01", "%Y%Y", "UTC", "day", "upper", "in", "1h", "(a)|b", "\\9", "%c"])
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("a1"), inner), max_leaves=4
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(values, values, values)
def test_any_data_gives_json_or_an_expression_error(a, b, c):
    uses = [f"| {name}" for name in FILTERS] + [f"is {name}" for name in TESTS if name.isidentifier()]
    expressions = [f"a {use}({arguments})" for use in uses for arguments in ("", "b", "b, c")]
    expressions += [f"a {symbol} b" for symbol in ("+", "-", "*", "/", "//", "%", "**", "~", "<", "in")]
    for expression in (*expressions, "a[b]", "a[b:c]", "-a", "{a: b}", "range(a, b, c) | length"):
        try:
            result = render(f"{{{{ {expression} }}}}", a=a, b=b, c=c)
        except Failed as error:
            assert error.failure.type == "ExpressionError"
        else:
            assert decode(encode(result)) == result, expression


@settings(derandomize=True, max_examples=50)
@given(values | st.sampled_from(["{{ 7 * 7 }}", "${data}"]))
def test_data_is_never_evaluated_or_converted(data):
    whole, text = render(["{{ data }}", " {{ data }}"], data=data)
    assert whole is data
    assert text[1:] == data if isinstance(data, str) else json.loads(text) == data
