"""lark-oapi's builders, in a line each."""

import lark_oapi as lark
from lark_oapi.core.cache import LocalCache


def client_for(url, app_id, app_secret):
    # The SDK's own cache would offer one sandbox the token of the one before.
    builder = lark.Client.builder().cache(LocalCache())
    return builder.app_id(app_id).app_secret(app_secret).domain(url).build()


def build(model, **fields):
    builder = model.builder()
    for name, value in fields.items():
        getattr(builder, name)(value)
    return builder.build()


def call(method, package, name, body=None, **parameters):
    if body:
        parameters["request_body"] = build(getattr(package, f"{name}RequestBody"), **body)
    return method(build(getattr(package, f"{name}Request"), **parameters))
