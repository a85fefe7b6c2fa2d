"""Answers about a running recording. Each reading of it is an edition.

A page stays with one edition until it asks for the next, so all that it shows is of one moment.
Its address names rows and functions by numbers, which hold only within that edition.
"""

import threading

from cutaway.following import Following
from cutaway.model.errors import CutawayError
from cutaway.web.answers import QUESTIONS, Answers
from cutaway.web.carrying import Carrier
from cutaway.web.payloads import Json
from cutaway.web.queries import Parameters

_MOST_EDITIONS = 3


class Editions:
    questions = (*QUESTIONS, "news", "carried")

    def __init__(self, following: Following) -> None:
        self._following, self._newest = following, 1
        self._kept = {"1": Answers(following.read())}
        """The one that was used last comes last."""
        self._carrier = Carrier(self._kept)
        self._answering, self._reading = threading.Lock(), threading.Lock()
        self._last: str | None = "1" if following.is_finished else None
        self._trouble = ""

    def answer(self, question: str, asked: Parameters) -> Json:
        if question == "news":
            return self._news()
        with self._answering:
            if question == "carried":
                old = {key: value for key, value in asked.items() if key != "to_edition"}
                return self._carrier.carried(old, asked["to_edition"])
            edition = asked.get("edition") or str(self._newest)
            answers = self._answers_of(edition)
            self._carrier.note_meanings(edition, asked)
            answer: Json = getattr(answers, question)(asked)
            if question == "about":
                answer |= {"edition": edition, "is_running": edition != self._last}
            return answer

    def _news(self) -> Json:
        """Nothing is read while no page asks, and other questions do not wait for a reading."""
        with self._reading:
            if not (self._last or self._following.seconds_until_due):
                try:
                    self._add(Answers(self._following.read()))
                except (CutawayError, OSError) as error:
                    self._trouble = str(error)
            if self._trouble:
                raise CutawayError(self._trouble)
            return {"edition": str(self._newest)}

    def _add(self, answers: Answers) -> None:
        with self._answering:
            self._newest, self._trouble = self._newest + 1, ""
            self._kept[str(self._newest)] = answers
            self._last = str(self._newest) if self._following.is_finished else None
            if len(self._kept) > _MOST_EDITIONS:
                del self._kept[next(iter(self._kept))]

    def _answers_of(self, edition: str) -> Answers:
        if edition not in self._kept:
            raise CutawayError("another page has moved on from this moment; press Resume")
        self._kept[edition] = self._kept.pop(edition)
        return self._kept[edition]
