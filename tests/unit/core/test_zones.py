import pytest

from core.errors import Refusal
from core.zones import parse_zone


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("Asia/Shanghai", "Asia/Shanghai"),
        (" asia/shanghai ", "Asia/Shanghai"),
        ("Ａｓｉａ／Ｔｏｋｙｏ", "Asia/Tokyo"),
        ("AMERICA/NEW YORK", "America/New_York"),
        ("america/argentina/buenos_aires", "America/Argentina/Buenos_Aires"),
        ("utc", "UTC"),
    ],
)
def test_iana_names_in_any_case(typed, key):
    assert parse_zone(typed).key == key


@pytest.mark.parametrize(
    ("typed", "suggestion"),
    [
        ("UTC+8", "Asia/Shanghai"),
        ("GMT +08:00", "Asia/Shanghai"),
        ("+0530", "Asia/Kolkata"),
        ("CST", "Asia/Shanghai or America/Chicago"),
        ("EST", "America/New_York"),
        ("Beijing", "Asia/Shanghai"),
        ("Asia/Beijing", "Asia/Shanghai"),
        ("China Standard Time", "Asia/Shanghai"),
        ("北京时间", "Asia/Shanghai"),
        ("Asia/Shangai", "Asia/Shanghai"),
        ("Eruope/Paris", "Europe/Paris"),
        ("new york", "America/New_York"),
    ],
)
def test_near_misses_get_a_suggestion(typed, suggestion):
    with pytest.raises(Refusal, match=f"did you mean {suggestion}\\?"):
        parse_zone(typed)


@pytest.mark.parametrize(
    "typed", ["", "Asia", "../zones", "UTC+13:45", "\0", pytest.param("q" * 9999, id="long")]
)
def test_nonsense_gets_an_example(typed):
    with pytest.raises(Refusal, match="like Asia/Shanghai") as refused:
        parse_zone(typed)
    assert len(str(refused.value)) < 200
