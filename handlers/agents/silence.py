"""How an agent says that it has nothing to say."""

from sessions.hosted.live_turn import Summary
from storage.models import Turn, TurnState

SILENT = "[SILENT]"
SILENCE_HINT = f" If there is nothing to report, answer exactly {SILENT}."


def final_text(turn: Turn) -> str:
    """The last text of a turn's answer, so that "Let me look" before a tool call does not hide a `[SILENT]`."""
    return turn.answer[Summary.model_validate(turn.summary).last_words_at :]


def is_event_turn(turn: Turn) -> bool:
    """Whether a job or a hook started the turn. Nobody waits for it, so it gets no card while it runs."""
    return turn.trigger in ("job", "hook")


def is_silent_event_turn(turn: Turn) -> bool:
    if is_event_turn(turn) and turn.held_for:
        return True  # It was cancelled while an allowance held it, perhaps with hundreds of others.
    if not (is_event_turn(turn) and turn.state == TurnState.SUCCEEDED):
        return False
    has_no_words = final_text(turn).strip() == SILENT or not turn.answer.strip()
    return has_no_words and not Summary.model_validate(turn.summary).files
