"""A Flask application that keeps something of each request in three places."""

import json

import numpy
import pandas
from flask import Flask, request

from freed import freed_by

app = Flask(__name__)
_RESPONSES, _FEATURES, _REPORTS = {}, [], []


class Session:
    def __init__(self, number):
        self.headers = dict(request.headers)
        self.body = json.dumps([number] * 200)


@app.route("/order/<int:number>")
def order(number):
    _RESPONSES.update(((number, item), Session(item)) for item in range(500))
    features = numpy.ones(1 << 17)
    _FEATURES.extend([features[:4], features[4:8]])  # views, which keep the whole array
    _REPORTS.append(pandas.DataFrame({"item": range(10_000), "name": [f"{number}-{i}" for i in range(10_000)]}))
    return "ok"


@app.route("/drop/<name>")
def drop(name):
    return str(freed_by(globals()[name].clear))
