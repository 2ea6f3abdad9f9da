"""Every reason that can be stored has its words in `handlers.admin.why.reasons`."""

import re

from handlers.admin.why import reasons
from storage.models import DeliveryState, TurnState
from storage.reasons import Reason, Release, Settlement


def test_every_decision_has_words():
    assert set(Reason) - reasons.DECISIONS.keys() == {Reason.MENTIONS_THE_BOT}


def test_every_settlement_has_words():
    assert set(Settlement) - reasons.SETTLEMENTS.keys() == {Settlement.TURN}  # A turn's own state says more.


def test_every_release_and_state_has_words():
    assert set(Release) == reasons.RELEASES.keys()
    assert set(TurnState) == reasons.TURNS.keys()
    # That one is told as it had ended.
    assert set(DeliveryState) - reasons.DELIVERIES.keys() == {DeliveryState.DISMISSED}


def test_both_languages_have_the_same_slots():
    tables = (reasons.DECISIONS, reasons.SETTLEMENTS, reasons.RELEASES, reasons.TURNS, reasons.DELIVERIES)
    for phrase in (phrase for table in tables for phrase in table.values()):
        assert set(re.findall(r"{\w+}", phrase.en)) == set(re.findall(r"{\w+}", phrase.zh)), phrase
    slots = {slot for phrase in reasons.DECISIONS.values() for slot in re.findall(r"{\w+}", phrase.en)}
    assert slots == {"{detail}"}
