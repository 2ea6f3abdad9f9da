"""The page that an authorisation link opens.

It is not part of the demo's page, whose secret must not travel in a link that the bot and its agents see.
The user code is too long to guess, and opens nothing else.
"""

from html import escape

from aiohttp import web

from sandbox.api.oauth import CONSENT_PAGE
from sandbox.authorisation import Authorisation
from sandbox.state.tenant import Tenant
from sandbox.state.tokens import DeviceRequest

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
WORDS = {
    "asks": ("{app} asks to act as you", "{app} 请求以你的身份操作"),
    "pretend": ("This is the sandbox. No real account is involved.", "这里是沙盒，不涉及任何真实账号。"),
    "who": ("Signed in as", "当前账号"),
    "approve": ("Authorise", "授权"),
    "deny": ("Refuse", "拒绝"),
    "approved": ("Authorised. You can close this page.", "已授权，可以关闭此页面。"),
    "denied": ("Refused. You can close this page.", "已拒绝，可以关闭此页面。"),
    "gone": ("This link is used or has expired. Ask for a new one.", "链接已使用或已过期，请重新发起授权。"),
}
STYLE = """
:root { color-scheme: light dark; font: 15px/1.6 system-ui, sans-serif }
main { max-width: 26rem; margin: 12vh auto; padding: 1rem 2rem; border: 1px solid #8884; border-radius: 12px }
h1 { font-size: 1.2rem }
li { font-family: monospace; overflow-wrap: anywhere }
small { color: GrayText }
button, select { font: inherit; padding: .3rem 1rem; border: 1px solid #8886; border-radius: 6px }
button[value=approve] { background: #1456f0; color: white }
"""


class ConsentPage:
    def __init__(self, tenant: Tenant, authorisation: Authorisation) -> None:
        self._tenant, self._authorisation = tenant, authorisation

    def mount(self, app: web.Application) -> None:
        app.add_routes([web.get(CONSENT_PAGE, self._serve), web.post(CONSENT_PAGE, self._serve)])

    async def _serve(self, http: web.Request) -> web.Response:
        chinese = http.headers.get("Accept-Language", "").lower().startswith("zh")
        words = {name: both[chinese] for name, both in WORDS.items()}
        form, code = await http.post(), http.query.get("user_code")
        begun = next((one for one in self._authorisation.pending if one.user_code == code), None)
        person = self._tenant.directory.find(str(form.get("person")))
        if begun is None:
            body = f"<h1>{words['gone']}</h1>"
        elif form.get("answer") == "approve" and person and not person.is_bot:
            self._authorisation.approve(begun.url, by=person)
            body = f"<h1>{words['approved']}</h1>"
        elif form.get("answer") == "deny":
            self._authorisation.deny(begun.url)
            body = f"<h1>{words['denied']}</h1>"
        else:
            body = self._question(begun, words)
        page = (
            f'<!doctype html><html lang="{"zh" if chinese else "en"}"><title>{words["approve"]}</title>'
            f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style>'
            f"<main>{body}<p><small>{words['pretend']}</small></p></main></html>"
        )
        return web.Response(
            text=page, content_type="text/html", status=200 if begun else 404, headers=HEADERS
        )

    def _question(self, begun: DeviceRequest, words: dict[str, str]) -> str:
        tenant = self._tenant
        scopes = "".join(f"<li>{escape(scope)}</li>" for scope in sorted(begun.scopes))
        people = sorted(tenant.private_chats, key=lambda person: person.open_id != tenant.owner_id)
        options = "".join(f'<option value="{one.open_id}">{escape(one.name)}</option>' for one in people)
        buttons = " ".join(
            f'<button name="answer" value="{answer}">{words[answer]}</button>'
            for answer in ("approve", "deny")
        )
        return (
            f"<h1>{words['asks'].format(app=escape(tenant.bot.name))}</h1><ul>{scopes}</ul>"
            f'<form method="post"><p><label>{words["who"]} <select name="person">{options}</select></label></p>'
            f"{buttons}</form>"
        )
