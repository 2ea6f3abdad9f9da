import pytest

from cards.kit.plain_text import plain_text


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("# Title\nSome **bold** and `a*b`.", "Title\n\nSome bold and a*b."),
        ("2 * 3, snake_case and List<int>", "2 * 3, snake_case and List<int>"),
        ("**注意：**不要发布", "注意：不要发布"),
        ("3. one\n4. two\n   - inner", "3. one\n4. two\n   • inner"),
        ("- [x] done\n- [ ] open", "☑ done\n☐ open"),
        ("```py\nif a:\n    b(**c)\n```", "if a:\n    b(**c)"),
        ("> quoted\n> words", "│ quoted\n│ words"),
        ("[docs](https://a.example) <https://b.example>", "docs (https://a.example) https://b.example"),
        (
            "| Case | Risk |\n|---|---|\n| Empty | High |\n| Full | |",
            "• Case: Empty | Risk: High\n• Case: Full",
        ),
        ("~~Friday~~ Monday", "~~Friday~~ Monday"),
        ("[only]: https://a.example", "[only]: https://a.example"),
    ],
)
def test_markdown_reads_well_unrendered(markdown, expected):
    assert plain_text(markdown) == expected
