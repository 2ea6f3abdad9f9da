"""Gives a running server the settings that setup has saved."""

from bot.cli.api import reload_server
from bot.setup.terminal import Terminal
from core.config.reload_report import reports_in_words
from core.errors import Refusal
from core.home import Home


def reload_running_server(home: Home, terminal: Terminal) -> bool:
    """Reloads this node, whose file it is, and says what changed. False if it takes a restart to apply it all."""
    try:
        (report,) = reload_server(home, this_node=True)
    except Refusal as refusal:  # It is still starting, or is of a release that cannot reload.
        terminal.say(refusal.phrase)
        return False
    if report.outcome == "refused":  # A restart would meet the same, and leave no server.
        raise terminal.refusal(reports_in_words([report]))
    if report.outcome != "unchanged" or report.needs_restart:
        terminal.say(reports_in_words([report]))
    return report.outcome != "pending" and not report.needs_restart
