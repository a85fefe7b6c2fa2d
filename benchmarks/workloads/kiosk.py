"""A Flask service on gunicorn. The argument is the descriptor of a listening socket."""

import sys

from flask import Flask
from gunicorn.app.wsgiapp import run

ITEMS = [{"id": number, "name": f"item {number}"} for number in range(20)]


def small() -> list[dict[str, object]]:
    return ITEMS


application = Flask(__name__)
application.get("/small")(small)
sys.argv[1:] = [f"--bind=fd://{sys.argv[1]}", "--log-level=warning", "__main__:application"]
run()
