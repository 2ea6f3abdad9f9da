"""Links that open a place in the Feishu or Lark client."""

from urllib.parse import urlencode


def topic_link(domain: str, chat_id: str, thread_id: str) -> str:
    """Feishu's docs do not give this link. Programs that use it spell its parameters in two ways, so it has both."""
    host = "applink.larksuite.com" if domain == "lark" else "applink.feishu.cn"
    place = {
        "open_chat_id": chat_id,
        "open_thread_id": thread_id,
        "openchatid": chat_id,
        "openthreadid": thread_id,
    }
    return f"https://{host}/client/thread/open?{urlencode(place)}&thread_position=-1"
