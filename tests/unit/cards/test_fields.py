import pytest
from pydantic import TypeAdapter, ValidationError

from cards.im_tools.form_fields import FormField, FormFields, InvalidAnswer, read_answers, without_secrets

ENVIRONMENTS = [{"label": "生产", "value": "prod"}, {"label": "测试", "value": "test"}]


def field(**given):
    return FormField.model_validate({"name": "环境 name", "label": "Label"} | given)


def test_null_means_absent():
    nulls = dict.fromkeys(["placeholder", "required", "hidden", "type", "options", "default"])
    assert field(**nulls) == field()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["a", "b"], [("a", "a"), ("b", "b")]),
        ([0, 2.5], [("0", 0), ("2.5", 2.5)]),
        ('["a", {"text": "B", "value": 2}]', [("a", "a"), ("B", 2)]),
        ([{"label": "A"}, {"value": "b", "label": None}], [("A", "A"), ("b", "b")]),
        ([{"text": {"tag": "plain_text", "content": "A"}, "value": "a"}], [("A", "a")]),
    ],
)
def test_options_in_every_shape(options, expected):
    select = field(options=options)
    assert (select.type, [(o.label, o.value) for o in select.options]) == ("select", expected)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"required": "true"}, {"required": True}),
        ({"name": 7}, {"name": "7"}),
        ({"type": "Password"}, {"type": "text", "hidden": True}),
        ({"type": "textarea", "options": []}, {"type": "multiline"}),
        ({"default": 8080}, {"default": "8080"}),
        ({"type": "number", "default": "0"}, {"default": 0}),
        ({"type": "checkbox", "default": "False"}, {"default": False}),
        ({"options": ENVIRONMENTS, "default": "生产"}, {"default": "prod"}),
        ({"type": "multi-select", "options": [1, 2], "default": '["2"]'}, {"default": [2]}),
        ({"type": "multi_select", "options": ENVIRONMENTS, "default": "test"}, {"default": ["test"]}),
        ({"type": "date", "default": "2027/3/9"}, {"default": "2027-03-09"}),
        ({"type": "time", "default": "9:00:00"}, {"default": "09:00"}),
        ({"type": "datetime", "default": "2027-03-09 9:00"}, {"default": "2027-03-09T09:00:00"}),
    ],
)
def test_what_models_really_send(given, expected):
    read = field(**given)
    assert read.model_dump(include=set(expected)) == expected
    assert FormField.model_validate_json(read.model_dump_json()) == read


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"type": "select", "default": "a"}, "'环境 name' needs options"),
        ({"type": "text", "options": ["a"]}, "must be select or multi_select"),
        ({"options": [1, "1"]}, "'1' is listed twice"),
        ({"options": [None]}, "an option is a non-empty string"),
        ({"options": ENVIRONMENTS, "default": "dev"}, r"'dev' is not among the options \('prod', 'test'\)"),
        ({"type": "date", "default": "2027-02-30"}, "not a date like 2027-01-15"),
        ({"type": "number", "default": "many"}, "not a number"),
        ({"type": "colour", "default": "red"}, "'text', 'multiline'"),
        ({"type": "date", "hidden": True}, "password input"),
        ({"hidden": True, "default": "s3cret"}, "cannot have a default"),
        ({"default": "x" * 1001}, "over the 1000 characters"),
        ({"label": " "}, "label"),
    ],
)
def test_a_bad_field_has_one_clear_error(given, error):
    with pytest.raises(ValidationError, match=error) as refused:
        field(**given)
    assert refused.value.error_count() == 1


def test_a_list_of_fields_may_be_json_text_and_needs_distinct_names():
    fields = TypeAdapter(FormFields)
    assert fields.validate_python('[{"name": "a", "label": "Label"}]') == [field(name="a")]
    with pytest.raises(ValidationError, match="two fields are named 'a'"):
        fields.validate_python([field(name="a"), field(name="a")])
    with pytest.raises(ValidationError, match="at least 1"):
        fields.validate_python("[]")


def test_the_schema_describes_every_argument_and_allows_bare_options():
    properties = FormField.model_json_schema()["properties"]
    assert all(schema["description"] for schema in properties.values())
    assert {"type": "string"} in properties["options"]["items"]["anyOf"]


@pytest.mark.parametrize(
    ("kind", "sent", "answer"),
    [
        ("text", " as typed ", " as typed "),
        ("number", "12", 12),
        ("number", " －１２．５ ", -12.5),
        ("number", "1,200", 1200),
        ("number", "0", 0),
        ("checkbox", True, True),
        ("checkbox", "true", True),
        ("checkbox", "false", False),
        ("select", "2", 2),
        ("multi_select", ["2", "a"], [2, "a"]),
        ("date", "2027-03-09 +0800", "2027-03-09"),
        ("time", "14:30 +0800", "14:30"),
        ("datetime", "2027-03-09 14:30 -0330", "2027-03-09T14:30:00-03:30"),
    ],
)
def test_answers_are_typed(kind, sent, answer):
    asked = field(type=kind, options=["a", 2] if "select" in kind else None)
    read = read_answers([asked], {"f0": sent})["环境 name"]
    assert (read, type(read)) == (answer, type(answer))


@pytest.mark.parametrize("sent", [{}, {"f0": None}, {"f0": ""}, {"f0": "　"}, {"f0": []}])
@pytest.mark.parametrize(
    ("kind", "blank"), [("text", None), ("number", None), ("checkbox", False), ("multi_select", [])]
)
def test_a_blank_is_fine_unless_required(sent, kind, blank):
    given = {"type": kind, "options": ["a"] if kind == "multi_select" else None}
    assert read_answers([field(**given)], sent) == {"环境 name": blank}
    with pytest.raises(InvalidAnswer, match="Label"):
        read_answers([field(**given, required=True)], sent)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        *[({"type": "number", "hidden": True}, text) for text in ("s3cret", "nan", "1e999", "1,5", "10²")],
        ({"options": ENVIRONMENTS}, "dev"),
        ({"type": "date"}, "2027-13-01 +0800"),
        ({"type": "datetime"}, "2027-03-09 14:30"),
    ],
)
def test_a_bad_answer_names_the_field_and_not_the_value(given, sent):
    with pytest.raises(InvalidAnswer) as refused:
        read_answers([field(**given)], {"f0": sent})
    for said in (refused.value.phrase.en, refused.value.phrase.zh, str(refused.value)):
        assert "Label" in said
        assert sent not in said
    assert refused.value.__suppress_context__


def test_secrets_are_masked_for_storage():
    fields = [field(name="user"), field(name="password", hidden=True), field(name="pin", hidden=True)]
    answers = read_answers(fields, {"f0": "mei", "f1": "s3cret"})
    assert answers["password"] == "s3cret"
    assert without_secrets(fields, answers) == {"user": "mei", "password": "••••••", "pin": None}
