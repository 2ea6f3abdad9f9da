from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, model_validator

from core.config.file import ConfigFile
from core.config.loader import default_language, load_settings, overriding_variables, settings_from
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home

SECRET = "Zx9TopSecretValue0123456789abcde"
PLAIN = f'# 飞书应用\napp_id = "cli_a1"\napp_secret = "{SECRET}"\n'


@pytest.fixture
def home():
    home = Home.from_environment()
    home.create()
    return home


def load(home, saved, **environment):
    home.config.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    return load_settings(home, environment)


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(PLAIN.encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(PLAIN.encode("utf-16"), id="UTF-16"),
        pytest.param(b"\xfe\xff" + PLAIN.encode("utf-16-be"), id="big-endian UTF-16"),
        pytest.param(PLAIN.encode("gbk"), id="GBK"),
        pytest.param(PLAIN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(PLAIN.replace("\n", "\r"), id="CR"),
        pytest.param(PLAIN.replace(SECRET, f" {SECRET}\u200b\u3000"), id="pasted spaces"),
        pytest.param(PLAIN.replace(SECRET, f"'{SECRET}'"), id="pasted quotes"),
        pytest.param(PLAIN.replace(SECRET, f"“{SECRET}”"), id="pasted curly quotes"),
        pytest.param(f"app_id = “cli_a1” # mine\napp_secret = ‘{SECRET}’", id="curly quotes"),
        pytest.param(f'app_id = "cli_a1”\napp_secret = ”{SECRET}"', id="one curly quote"),
        pytest.param(PLAIN.replace(" = ", "＝").replace("#", "＃"), id="full-width signs"),
        pytest.param(PLAIN.replace(" = ", "\u00a0=\u3000"), id="odd spaces"),
        pytest.param(PLAIN.replace("app_secret", "\ufeffapp_secret"), id="two files joined"),
        pytest.param(f"```toml\n{PLAIN}```\n", id="copied with its code fence"),
        pytest.param(PLAIN + 'owner_open_id = ""\ndomain = " "', id="blanks"),
    ],
)
def test_a_file_as_people_save_it(home, saved):
    settings = load(home, saved)
    assert settings.credentials() == ("cli_a1", SECRET)
    assert (settings.domain, settings.owner_open_id) == ("feishu", None)


@pytest.mark.parametrize(
    ("typed", "domain"),
    [
        ("https://open.feishu.cn/", "feishu"),
        ("open.larksuite.com", "lark"),
        ("https://open.feishu.cn/app/cli_a1/baseinfo", "feishu"),
        (" Lark ", "lark"),
        ("https://open.example.com/open-apis/", "https://open.example.com"),
    ],
)
def test_domains(home, typed, domain):
    assert load(home, f'domain = "{typed}"').domain == domain


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (f"app_secret = {SECRET}", "needs quotes"),
        (f"app_secret = 9{SECRET}", "needs quotes"),
        (f'app_secret = "{SECRET}', "quote, bracket or comma"),
        (f'app_secret = ""{SECRET}""', "quote, bracket or comma"),
        (f'app_secret = """{SECRET}', "quote, bracket or comma"),
        (f"app_secret: {SECRET}", 'key = "value"'),
        (f'export LARK_APP_SECRET="{SECRET}"', 'key = "value"'),
        (SECRET, 'key = "value"'),
        (f'{SECRET} = "x"', "this key is not a setting"),
        (f'app_secret = ["{SECRET}"]', "app_secret is not valid: it should be text in quotes"),
        ("app_secret =", "value is missing"),
        (f'app_id = "{SECRET}"', "already set"),
        (f'owner_open_id = "{SECRET}"', "owner_open_id is not valid"),
        (r'database_url = "sqlite:///C:\Users\mei\bot.db"', "backslash"),
        (r'database_url = "sqlite:///C:\temp\new.db"', "backslash"),
        ("allow_users = [“ou_a”，“ou_b”]", "straight quotes"),
        ('allow_users = ["ou_a"', "quote, bracket or comma"),
        ('allow_users = ["ou_a", "mei"]', "allow_users[1] is not valid"),
        ("[feishu", "table's name"),
        ("[feishu]", "feishu is not a setting"),
        (f'app_secrte = "{SECRET}"', "the nearest is app_secret"),
        (f'LARK_APP_SECRET = "{SECRET}"', "the nearest is app_secret"),
        ('time_zone = ""', "the nearest is timezone"),
        ('timezone = "Beijing"', "Asia/Shanghai"),
        ("port = 70000", "65535"),
    ],
)
@pytest.mark.parametrize("after", ["", '\nlang = "en"\n'], ids=["last line", "in the middle"])
def test_a_mistake_is_named_by_its_line_without_the_secret(home, line, advice, after):
    with pytest.raises(Refusal) as refusal:
        load(home, f'# port = 1\r\napp_id = "cli_a1"\r\n{line}{after}')
    assert str(refusal.value).startswith(f"{home.config}, line 3: ")
    assert advice in str(refusal.value)
    assert SECRET not in str(refusal.value)


def test_a_path_in_single_quotes_keeps_its_backslashes(home):
    settings = load(home, r"database_url = 'sqlite:///C:\temp\new.db'")
    assert settings.database_url.get_secret_value() == r"sqlite:///C:\temp\new.db"


def test_an_unknown_encoding_is_named_by_its_line(home):
    with pytest.raises(Refusal, match=r"line 2: .*save the file as UTF-8"):
        load(home, b'lang = "en"\n# caf\xe9 \xff\n')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("words", ["¥100 · 25°C", "→←↑↓ ★☆ ±×÷" * 9, "✅ ok", "好"])
def test_symbols_are_not_taken_for_another_encoding(home, words, encoding):
    saved = f'[group_watch]\ninstructions = "{words}"'.encode(encoding)
    assert load(home, saved).group_watch.instructions == words


def test_utf_16_without_its_mark_is_refused(home):
    with pytest.raises(Refusal, match=r"line 1: .*save the file as UTF-8"):
        load(home, 'lang = "en"'.encode("utf-16-le"))


def test_a_rare_character_does_not_spoil_the_chinese_code_page(home):
    words = "有问题请联系值班的王堃——不要猜"
    assert (
        load(home, f'[group_watch]\ninstructions = "{words}"'.encode("gbk")).group_watch.instructions == words
    )


@pytest.mark.parametrize(
    ("saved", "advice"),
    [
        pytest.param("#" * (2**20 + 1), "over 1 MB", id="too large"),
        pytest.param("holidays = " + "[" * 5000, "nested too deeply", id="too deep"),
        pytest.param(
            'default_expert = "ＣＯＤＥＲ"\n[experts.coder]\nruntime = "claude"', "is coder", id="capitals"
        ),
    ],
)
def test_a_refusal_names_the_fix(home, saved, advice):
    with pytest.raises(Refusal, match=advice):
        load(home, saved)


def test_the_name_that_notepad_gives_is_not_passed_over(home):
    home.config.with_suffix(".toml.txt").write_text(PLAIN, encoding="utf-8")
    with pytest.raises(Refusal, match=r"rename it to config\.toml"):
        load_settings(home, {})


def test_a_token_that_powershell_wrote_is_refused_by_name(home):
    (home.path / "token").write_text("my-token", encoding="utf-16")
    with pytest.raises(Refusal, match="token is not UTF-8"):
        home.operator_token()


def test_a_folder_in_place_of_the_file(home):
    home.config.mkdir()
    with pytest.raises(Refusal, match="Cannot read"):
        load_settings(home, {})


@given(
    st.lists(st.sampled_from([*"=＝\"'“”[]{},#\\\n\r \u3000.", '"""', "port", "app_id", "1"])).map("".join)
)
def test_any_text_is_read_or_refused_by_a_line(text):
    try:
        settings_from(Settings, ConfigFile.parse(Home.from_environment().config, text), {})
    except Refusal as refusal:
        assert "config.toml, line " in str(refusal)


def test_the_environment_wins_and_is_named_when_wrong(home):
    assert load(home, "port = 1", LARKWATCH_PORT="2", LARK_APP_ID=" ").port == 2
    with pytest.raises(Refusal, match=r"^LARKWATCH_PORT is not valid"):
        load(home, "port = 1", LARKWATCH_PORT="many")
    with pytest.raises(Refusal, match="the nearest is LARKWATCH_PORT"):
        load(home, "", LARKWATCH_PROT="2")


def test_only_a_variable_that_changes_a_value_overrides_it(home):
    file = ConfigFile.parse(home.config, PLAIN + 'domain = "feishu"\nport = "many"')
    environment = {
        "LARK_APP_ID": "cli_a1",
        "LARK_APP_SECRET": "another",
        "LARK_DOMAIN": "https://open.feishu.cn",
        "LARK_TIMEZONE": "UTC",
        "LARKWATCH_PORT": "1",
    }
    assert overriding_variables(file, environment) == ["LARK_APP_SECRET", "LARKWATCH_PORT"]


@pytest.mark.parametrize(
    ("environment", "domain", "language"),
    [
        ({"LANG": "zh_CN.UTF-8"}, "lark", "zh"),
        ({"LANG": "zh_CN.UTF-8", "LC_ALL": "de_DE"}, "feishu", "en"),
        ({"LANG": "C.UTF-8"}, "feishu", "zh"),
        ({}, "lark", "en"),
    ],
)
def test_language_follows_the_locale_and_then_the_brand(environment, domain, language):
    assert default_language(environment, domain) == language


class Hosted(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["model"]
    base_url: str
    model: str = ""
    prompt: str = ""


class Launched(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["acp"]
    command: list[str]
    env: dict[str, str] = {}


class WithTables(Settings):
    engines: dict[str, Annotated[Hosted | Launched, Field(discriminator="kind")]] = Field({})

    @model_validator(mode="after")
    def _not_reserved(self):
        if "watch" in self.engines:
            raise ValueError("watch is a reserved name")
        return self


TABLES = '''\
[engines.deep]
kind = "model"
base_url = "https://example.com"
prompt = """
command = “prose”，＝
"""

[engines."my agent"]
kind = "acp"
command = [
  "agent",
]
env = { MODE = "ask" }
'''


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("base_url", "baseurl", ", line 3: engines.deep.baseurl is not a setting: the nearest is base_url"),
        ("env =", "envs =", ", line 13: engines.my agent.envs is not a setting: the nearest is env"),
        ('base_url = "https://example.com"', "", ", line 1: engines.deep.base_url is missing"),
        ("prompt", "model = 4\nprompt", ", line 4: engines.deep.model is not valid"),
        ('"agent",', '"agent", 5', ", line 10: engines.my agent.command[1] is not valid"),
        ('"ask"', "true", ", line 13: engines.my agent.env.MODE is not valid"),
        (
            '"acp"',
            '"apc"',
            ", line 9: engines.my agent.kind is not valid: it should be one of 'model', 'acp'",
        ),
        ('kind = "acp"', "", ", line 8: engines.my agent.kind is missing"),
        ("env =", "port = 1\nenv =", ", line 13: engines.my agent.port is not a setting of this table: move"),
        ("[engines.deep]", "[engine.deep]", ", line 1: engine is not a setting: the nearest is engines"),
        ("[engines.deep]", "[engines]", ", line 2: engines.kind is not valid: it should be a table"),
        ('"my agent"', "deep", ", line 8: this is already set"),
        ("deep]", "watch]", ": the file is not valid: watch is a reserved name"),
    ],
)
def test_a_mistake_in_a_nested_table(home, right, wrong, message):
    with pytest.raises(Refusal) as refusal:
        settings_from(WithTables, ConfigFile.parse(home.config, TABLES.replace(right, wrong)), {})
    assert str(refusal.value).startswith(f"{home.config}{message}")


def test_mending_one_line_leaves_prose_alone(home):
    file = ConfigFile.parse(home.config, "app_id ＝ “cli_a1”\n" + TABLES)
    settings = settings_from(WithTables, file, {})
    assert (settings.app_id, settings.engines["deep"].prompt) == ("cli_a1", "command = “prose”，＝\n")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[experts.coder]\nruntime = "claude"\nworkspce = "~"', "line 4: .* the nearest is workspace"),
        ('[experts.coder]\nruntime = "cluade"', "line 2: experts.coder .* the nearest is claude"),
        ('[runtimes.mine]\nkind = "acp"', "line 2: runtimes.mine .* needs a command"),
        ('default_expert = "wacth"', "line 2: default_expert .* watch"),
    ],
)
def test_a_mistake_in_experts_and_runtimes(home, table, message):
    with pytest.raises(Refusal, match=message):
        load(home, f"port = 1\n{table}")


@pytest.mark.parametrize(
    ("rest", "advice"),
    [
        (
            'allow_users = ["ou_lin"]\n[experts.a]\nruntime = "claude"',
            "line 2: allow_users lets other people",
        ),
        ('private_chats = "everyone"\n[experts.a]\nruntime = "claude"', "line 2: private_chats lets other"),
        ('[runtimes.b]\nkind = "watch"\n[experts.a]\nruntime = "b"', "line 5: experts.a.runtime must be"),
    ],
)
def test_a_conflict_between_settings_is_named_by_its_line(home, rest, advice):
    with pytest.raises(Refusal, match=advice):
        load(home, f"port = 1\n{rest}".encode())


@pytest.mark.parametrize("typed", ["15000", "15,000", "15 000", "１５，０００"])
def test_a_number_may_be_grouped_in_thousands(typed):
    assert Settings(monthly_budget=typed).monthly_budget == 15_000


@pytest.mark.parametrize("typed", ["1,5", "1 5", "1，50", "0,500", "1500,000", "10²"])
def test_no_other_separator_is_dropped_from_a_number(home, typed):
    with pytest.raises(Refusal, match=r"(?i)monthly_budget"):
        load(home, "", LARKWATCH_MONTHLY_BUDGET=typed)
