"""Card JSON, briefly."""


def card(*elements, **config):
    return {"schema": "2.0", "config": {"update_multi": True} | config, "body": {"elements": list(elements)}}


def plain(content, **more):
    return {"tag": "plain_text", "content": content} | more


def markdown(content, **more):
    return {"tag": "markdown", "content": content} | more


def button(label="Go", **more):
    return {
        "tag": "button",
        "text": plain(label),
        "behaviors": [{"type": "callback", "value": {"n": 1}}],
    } | more


def form(*fields, **submit):
    send = button("Send", name="send", form_action_type="submit") | submit
    return {"tag": "form", "name": "form", "elements": [*fields, send]}


def panel(*elements):
    return {"tag": "collapsible_panel", "header": {"title": plain("More")}, "elements": list(elements)}


def options(*labels):
    return [{"text": plain(label), "value": label.lower()} for label in labels]
