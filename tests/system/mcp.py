"""A bare client of cordon-mcp, which can also say what no SDK would."""

import contextlib
import itertools
import json
import select
import subprocess

from harness import PATIENCE


class Session:
    def __init__(self, *options, prefix=()):
        self.server = subprocess.Popen([*prefix, "cordon-mcp", *map(str, options)], stdin=subprocess.PIPE,
                                       stdout=subprocess.PIPE, bufsize=0)
        self.ids, self.unread, self.answers = itertools.count(1), b"", {}
        self.answer(self.ask("initialize", protocolVersion="2025-11-25", capabilities={},
                             clientInfo={"name": "tests", "version": "1"}))
        self.notify("notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.server.terminate()
        self.server.wait(PATIENCE)

    def send(self, data):
        with contextlib.closing(open(self.server.stdin.fileno(), "wb", closefd=False)) as stream:
            stream.write(data + b"\n")

    def notify(self, method, **params):
        self.send(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def ask(self, method, **params):
        number = next(self.ids)
        self.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode())
        return number

    def answer(self, number):
        while number not in self.answers:
            while b"\n" not in self.unread:
                assert select.select([self.server.stdout], [], [], PATIENCE)[0], "the server does not answer"
                more = self.server.stdout.read(1 << 20)
                assert more, "the server has exited"
                self.unread += more
            line, _, self.unread = self.unread.partition(b"\n")
            message = json.loads(line)
            self.answers[message["id"]] = message
        return self.answers.pop(number)

    def begin(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def end(self, number, fails=False):
        """The structured result, and all of the text under "text"."""
        result = self.answer(number)["result"]
        text = "\n".join(block["text"] for block in result["content"])
        assert result["isError"] == fails, text
        return {"text": text, **result.get("structuredContent", {})}

    def call(self, tool, /, **arguments):
        return self.end(self.begin(tool, **arguments))

    def fail(self, tool, /, **arguments):
        return self.end(self.begin(tool, **arguments), fails=True)

    def task_id(self):
        return self.call("status")["text"].partition("cordon task ")[2].partition(",")[0]
