"""A service that never does the same twice: new threads, children, spans and label values."""

import subprocess
import threading

from flask import Flask

import cutaway
from soak.application import answer_to

STEPS = 40


def answer(number: int) -> str:
    with cutaway.label(request=str(number)), cutaway.span("answer"):
        for _ in range(STEPS):
            with cutaway.span("step"):
                pass
        if number % 2:
            (helper := threading.Thread(target=answer_to, args=[number % 1000])).start()
            helper.join()
        if number % 100 == 0:
            subprocess.run(["true"], check=True)
        return answer_to(number % 1000)


application = Flask(__name__)
application.get("/<int:number>")(answer)
