from datetime import UTC, datetime
from itertools import islice

import pytest
from definition.support import failure, only_error, render, workflow

from mendflow.engine.scheduling import slots

MOMENT = "2027-01-02T15:04:05.060+01:00"


@pytest.mark.parametrize(
    ("given", "moment"),
    [
        (1798898645, "2027-01-02T14:04:05Z"),
        ("1798898645", "2027-01-02T14:04:05Z"),
        (" 1798898645.000200 ", "2027-01-02T14:04:05.000200Z"),
        (1798898645060, "2027-01-02T14:04:05.060Z"),
        ("1798898645060", "2027-01-02T14:04:05.060Z"),
        ("1801010211230", "2027-01-27T00:36:51.230Z"),  # to Python's own reader, 12:30 on 2 January 1801
        (-1000000000000, "1938-04-24T22:13:20Z"),
        (253402300799, "9999-12-31T23:59:59Z"),
        ("20270102", "2027-01-02T00:00:00Z"),
    ],
)
def test_ten_digits_are_seconds_and_thirteen_are_milliseconds(given, moment):
    assert render("{{ at | parse_date }}", at=given) == moment


@pytest.mark.parametrize("digits", ["20270102112", "202701021504", "999999999"])
def test_other_rows_of_digits_are_refused(digits):
    assert "neither the 10 digits" in failure(render, "{{ at | parse_date }}", at=digits).message


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("YYYY-MM-DD", "2027-01-02"),
        ("yyyy-MM-dd'T'HH:mm:ss", "2027-01-02T15:04:05"),
        ("YYYY-MM-DDTHH:mm:ss.SSSZ", MOMENT),
        ("dddd, D MMMM YY [at] h:mm A", "Saturday, 2 January 27 at 3:04 PM"),
        ("YYYYMMDDHHmm", "202701021504"),
        ("%d.%m.%Y, 100%%L", "02.01.2027, 100%L"),
    ],
)
def test_a_format_is_written_with_letters_or_with_percent_signs(format, text):
    assert render("{{ at | format_date(format) }}", at=MOMENT, format=format) == text
    assert render("{{ text | parse_date(format) | format_date(format) }}", text=text, format=format) == text


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("format_date('YYYY-mm-dd')", "mixes up"),
        ("format_date('HH:MM')", "mixes up"),
        ("format_date('Do MMMM')", "`o` in `Do MMMM` is no field"),
        ("format_date('iso')", "is no field"),
        ("parse_date('%d%d')", "has a field twice"),
    ],
)
def test_a_format_that_would_give_nonsense_is_refused(source, reason):
    assert reason in failure(render, "{{ at | " + source + " }}", at=MOMENT).message


def test_a_mail_date_in_an_unknown_zone_is_not_taken_for_utc():
    assert render("{{ at | in_timezone('UTC') }}", at="Mon, 04 Jan 2027 10:00:00 EST") == "2027-01-04T15:00:00Z"
    assert "CET" in failure(render, "{{ at | in_timezone('UTC') }}", at="Mon, 04 Jan 2027 10:00:00 CET").message


def scheduled(cron):
    return {"triggers": [{"schedule": {"cron": cron}}], "steps": [{"set": 1}]}


@pytest.mark.parametrize(
    ("cron", "times"),
    [
        ("0 9 * * MON-SUN", "Sat 02 09, Sun 03 09, Mon 04 09, Tue 05 09, Wed 06 09, Thu 07 09, Fri 08 09"),
        ("0 9 * * fri-mon", "Sat 02 09, Sun 03 09, Mon 04 09, Fri 08 09, Sat 09 09"),
        ("0 9 * * 7-1,WED", "Sun 03 09, Mon 04 09, Wed 06 09, Sun 10 09"),
        ("0 9 * * FRI-TUE/2", "Sun 03 09, Tue 05 09, Fri 08 09, Sun 10 09"),
        ("0 22-01 * * *", "Sat 02 01, Sat 02 22, Sat 02 23, Sun 03 00"),
        ("0 9 1 DEC-FEB ?", "Mon 01 09, Wed 01 09"),
        ("0 9 ? * 1", "Mon 04 09, Mon 11 09"),
        ("0 0 9 ? * MON#2", "Mon 11 09, Mon 08 09"),
        ("@midnight", "Sun 03 00, Mon 04 00"),
    ],
)
def test_cron_is_read_as_other_schedulers_read_it(cron, times):
    (trigger,) = workflow(scheduled(cron)).schedules
    coming = islice(slots.after(trigger, datetime(2027, 1, 2, tzinfo=UTC).timestamp()), times.count(",") + 1)
    assert ", ".join(f"{datetime.fromtimestamp(time, UTC):%a %d %H}" for time in coming) == times


@pytest.mark.parametrize(
    ("cron", "reason"),
    [("0 0 9 ? * 2-6", "Sunday to Quartz"), ("0 9 ? * MON *", "bad hour"), ("9" * 5000 + " * * * *", "over the limit")],
    ids=["quartz", "year", "long"],
)
def test_an_unclear_schedule_is_refused(cron, reason):
    assert reason in only_error(scheduled(cron)).message
