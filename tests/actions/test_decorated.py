import pytest

SHOP = """
import functools, sqlite3

def first(function):
    @functools.wraps(function)
    def wrapper(*arguments, dry_run: bool = False, **keywords):
        return "dry" if dry_run else function("db", *arguments, **keywords)
    return wrapper

def by_name(function):
    @functools.wraps(function)
    async def wrapper(**keywords):
        return await function(db="db", **keywords)
    return wrapper

def looks_up(function):
    @functools.wraps(function)
    def wrapper(id):
        return function(["db", id])
    return wrapper

@first
def save(db: sqlite3.Connection, count: int): return [db, count]

@by_name
async def later(count: int, db): return [db, count]

@looks_up
def order(order: list): return order

@by_name
@first
async def both(first, count: int, db): return [db, count]

@functools.cache
def cached(count: int): return count
"""


@pytest.fixture
def shop(project):
    project.write("shop.py", SHOP)
    return project


@pytest.mark.parametrize(
    ("action", "params", "output"),
    [
        ("shop:save", {"count": 2.0}, ["db", 2]),
        ("shop:save", {"count": 2, "dry_run": True}, "dry"),
        ("shop:later", {"count": 2}, ["db", 2]),
        ("shop:order", {"id": 2}, ["db", 2]),
        ("shop:both", {"count": 2, "dry_run": False}, ["db", 2]),
    ],
)
async def test_a_decorator_may_supply_or_add_a_parameter(shop, action, params, output):
    assert shop.actions.mistakes(shop.step(action, params)) == []
    assert repr(await shop.start(action, params)) == repr(output)
    assert params.keys() <= shop.actions.schema_of(action)["properties"].keys()


@pytest.mark.parametrize(
    ("action", "params", "mistake"),
    [
        ("shop:save", {"cuont": 2}, "'count'"),
        ("shop:order", {}, "needs the parameter 'id'"),
        ("shop:cached", {}, "needs"),
    ],
)
async def test_check_still_finds_what_is_surely_wrong(shop, action, params, mistake):
    assert mistake in shop.actions.mistakes(shop.step(action, params))[0]


@pytest.mark.parametrize("action", ["shop:save", "shop:later"])
@pytest.mark.parametrize("params", [{}, {"count": "2"}])
async def test_a_parameter_that_nobody_supplies_or_that_does_not_fit_is_a_data_error(shop, action, params):
    failure = await shop.failure(action, params)
    assert (failure.type, failure.retryable) == ("DataError", False) and "'count'" in failure.message
