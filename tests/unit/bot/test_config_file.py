"""Setup changes the lines that it must, and leaves the rest of config.toml as its owner wrote it."""

from pathlib import Path

import pytest

from bot.setup.config_file import with_values
from core.config.file import ConfigFile

REST = """
# 我的专家
[experts.helper]
lang   = 'its own'  # aligned
# host = "not this one"
"""


def edited(text, **values):
    return with_values(ConfigFile.parse(Path("config.toml"), text), values)


@pytest.mark.parametrize(
    ("before", "values", "after"),
    [
        pytest.param(
            "port  = 1  # mine\n", {"port": 2}, "port  = 2  # mine\n", id="a comment beside a value"
        ),
        pytest.param("# a\n# port = 1\n# b\n", {"port": 2}, "# a\nport = 2\n# b\n", id="set in a comment"),
        pytest.param(
            "# port = 0\nport = 1\n", {"port": 2}, "# port = 0\nport = 2\n", id="set and in a comment"
        ),
        pytest.param(
            "port = 1\n", {"host": "h", "lang": "en"}, 'lang = "en"\nhost = "h"\nport = 1\n', id="new"
        ),
        pytest.param('a = [\n  "x",\n]\nb = 1\n', {"a": None}, "# a = []\nb = 1\n", id="removed"),
        pytest.param("# port = 1\n", {"port": None}, "# port = 1\n", id="nothing to remove"),
        pytest.param(
            'a = """\n# port = 1\n"""\n',
            {"port": 2},
            'port = 2\na = """\n# port = 1\n"""\n',
            id="within a string",
        ),
    ],
)
def test_comments_and_layout_survive(before, values, after):
    assert edited(before + REST, **values).text == after + REST


@pytest.mark.parametrize("text", ["", "app_secret = 'old'", '# app_secret = ""'])
@pytest.mark.parametrize("secret", ['a"b\\', "it's", "密钥😀", "a\nb", "a\x7f\x1b"])
def test_any_text_is_read_back_as_it_was_given(text, secret):
    assert edited(text, app_secret=secret).values == {"app_secret": secret}
