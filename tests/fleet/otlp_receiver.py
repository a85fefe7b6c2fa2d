"""A stand-in for an OTLP collector, and the rules that profiles.proto sets for a message."""

import gzip
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest,
)

PROTOBUF = {"Content-Type": "application/x-protobuf"}


class Sample(NamedTuple):
    resource: dict
    type: str
    stack: tuple
    """Function names, outermost first."""
    attributes: dict
    value: int


def plain(value):
    return getattr(value, value.WhichOneof("value"))


class Message:
    """Parsing it checks it."""

    def __init__(self, content):
        self.request = ExportProfilesServiceRequest.FromString(content)
        self.tables = self.request.dictionary
        self._used = {field.name: {0} for field in self.tables.DESCRIPTOR.fields}
        self.profiles, self.samples, self.resources = {}, [], []
        self.mappings, self.frame_types, self.inlined = {}, {}, set()
        ids = []
        for each in self.request.resource_profiles:
            resource = {pair.key: plain(pair.value) for pair in each.resource.attributes}
            assert len(resource) == len(each.resource.attributes)
            assert resource not in self.resources
            self.resources.append(resource)
            (scope,) = each.scope_profiles
            names = [self._read_profile(resource, profile) for profile in scope.profiles]
            assert len(set(names)) == len(names)
            ids += [profile.profile_id for profile in scope.profiles]
        assert len({each for each in ids if len(each) == 16 and any(each)}) == len(ids)
        self._check_tables()

    def totals(self, by=lambda sample: sample.type):
        totals = Counter()
        for sample in self.samples:
            totals[by(sample)] += sample.value
        return totals

    def text(self, index):
        return self._row("string_table", index)

    def _row(self, table, index):
        assert index >= 0
        self._used[table].add(index)
        return getattr(self.tables, table)[index]

    def _attributes(self, indexes):
        pairs = [self._row("attribute_table", index) for index in indexes]
        attributes = {self.text(pair.key_strindex): plain(pair.value) for pair in pairs}
        assert len(attributes) == len(pairs)
        assert "" not in attributes
        return attributes

    def _read_profile(self, resource, profile):
        name = self.text(profile.sample_type.type_strindex)
        assert name
        assert self.text(profile.sample_type.unit_strindex)
        for index in (profile.period_type.type_strindex, profile.period_type.unit_strindex):
            assert bool(self.text(index)) == (profile.period > 0)
        identities = {(s.stack_index, frozenset(s.attribute_indices)) for s in profile.samples}
        assert len(identities) == len(profile.samples) > 0
        self.profiles[name] = profile
        for sample in profile.samples:
            locations = self._row("stack_table", sample.stack_index).location_indices
            stack = [name for index in locations for name in self._functions_at(index)]
            attributes = self._attributes(sample.attribute_indices)
            (value,) = sample.values
            self.samples.append(Sample(resource, name, tuple(stack[::-1]), attributes, value))
        return name

    def _functions_at(self, index):
        location = self._row("location_table", index)
        if location.mapping_index:
            mapping = self._row("mapping_table", location.mapping_index)
            assert mapping.memory_start <= location.address < mapping.memory_limit
            file = self.text(mapping.filename_strindex)
            self.mappings[file] = self._attributes(mapping.attribute_indices)
        names = []
        for line in location.lines:
            function = self._row("function_table", line.function_index)
            assert min(line.line, function.start_line) >= 0
            self.text(function.filename_strindex)
            names.append(self.text(function.name_strindex))
        assert names
        assert all(names)
        frame_type = self._attributes(location.attribute_indices).get("profile.frame.type")
        self.frame_types |= dict.fromkeys(names, frame_type)
        if len(names) > 1:
            self.inlined.add(tuple(names))
        return names

    def _check_tables(self):
        for name, used in self._used.items():
            rows = getattr(self.tables, name)
            assert used == set(range(len(rows))), f"{name} has orphans"
            if name == "link_table":
                assert (rows[0].trace_id, rows[0].span_id) == (bytes(16), bytes(8))
                continue
            values = [row if name == "string_table" else row.SerializeToString() for row in rows]
            assert not values[0], f"{name} must start with its zero value"
            assert len(set(values)) == len(values), f"{name} has duplicates"


class Post(NamedTuple):
    path: str
    headers: dict
    content: bytes
    port: int
    """The sender's, which tells its connections apart."""
    arrived_at: float


def answer(status, content=b"", headers=PROTOBUF):
    def respond(handler):
        handler.send_response(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(content)

    return respond


def hang_up(handler):
    handler.close_connection = True


def keep_silent(handler):
    handler.server.is_closed.wait()


def trickle(handler):
    answer(200, headers={"Content-Length": 10**6, "Connection": "close"})(handler)
    while not handler.server.is_closed.wait(0.01):
        handler.wfile.write(b"\0")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            content = gzip.decompress(content)
        headers = {name.lower(): value for name, value in self.headers.items()}
        respond = self.server.answers.pop(0) if self.server.answers else self.server.then
        post = Post(self.path, headers, content, self.client_address[1], time.time())
        self.server.posts.append(post)
        respond(self)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """It gives `answers` in turn, and `then` ever after. Until `start`, it refuses connections."""

    def __init__(self, *answers, then=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.answers, self.then, self.posts = list(answers), then or answer(200), []
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.socket.getsockname()[1]}"
        self.is_closed = threading.Event()
        self._tls, self._thread = tls, threading.Thread(target=self.serve_forever, args=[0.01])

    def start(self):
        self.server_activate()
        if self._tls:
            self.socket = self._tls.wrap_socket(self.socket, server_side=True)
        self._thread.start()
        return self

    def handle_error(self, *_):
        """Senders hang up on it."""

    def server_close(self):
        self.is_closed.set()
        if self._thread.is_alive():
            self.shutdown()
            self._thread.join()
        super().server_close()
