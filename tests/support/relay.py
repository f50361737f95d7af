"""A loopback relay to PostgreSQL that delays, counts and holds up what passes."""

import asyncio
import contextlib
import re

_SYNC = b"S\0\0\0\4"  # the message after which a client waits for its answers


def _in_transaction(data, was_in_one):
    """Whether the session is in a transaction once the server has read this."""
    words = re.findall(rb"BEGIN|COMMIT\0|ROLLBACK\0", data)
    return words[-1] == b"BEGIN" if words else was_in_one


def _commit_in(data, in_transaction):
    """Where a COMMIT is, or the end of a lone statement, which commits by itself. Otherwise -1."""
    is_lone = not in_transaction and b"BEGIN" not in data and data.startswith(b"B") and data.endswith(_SYNC)
    return len(data) - len(_SYNC) if is_lone else data.find(b"COMMIT\0")


def _only_prepares(data):
    """Whether it prepares a statement, which a connection does once."""
    return data.startswith(b"P") and data[1 + int.from_bytes(data[1:5]) :] == _SYNC


class Relay:
    def __init__(self, port, delay, watches):
        self.writers_round_trips = 0
        self.sent_by_writers = b""
        self.holds_commits = False  # to the server, the client has then frozen just before the message that commits
        self.holding, self.resumed = asyncio.Event(), asyncio.Event()
        self._port, self._delay, self._watches = port, delay, watches
        self._ends = []

    async def connect(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._ends += [to_client, to_server]
        pumps = self._pump(from_client, to_server, self._watches), self._pump(from_server, to_client, False)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(*pumps, return_exceptions=True)

    async def _pump(self, source, sink, watches):
        loop, on_its_way = asyncio.get_running_loop(), asyncio.Queue()

        async def deliver():
            is_writer = in_transaction = False
            while (item := await on_its_way.get())[1]:
                due, data = item
                await asyncio.sleep(due - loop.time())
                if is_writer := is_writer or (watches and b"mendflow writer" in data):
                    self.writers_round_trips += 0 if _only_prepares(data) else data.count(_SYNC)
                    self.sent_by_writers = self.sent_by_writers[-(2**16) :] + data
                    if self.holds_commits and (at := _commit_in(data, in_transaction)) >= 0:
                        sink.write(data[:at])
                        data = data[at:]
                        self.holding.set()
                        await self.resumed.wait()
                    in_transaction = _in_transaction(data, in_transaction)
                sink.write(data)
            sink.close()

        delivering = asyncio.create_task(deliver())
        try:
            while data := await source.read(2**20):
                on_its_way.put_nowait((loop.time() + self._delay, data))
        finally:
            on_its_way.put_nowait((0, b""))
            await delivering


@contextlib.asynccontextmanager
async def relayed(url, delay=0, *, watches=True):
    """Gives a relay whose `url` leads to that database. It adds `delay` seconds in each direction."""
    port = url.rpartition(":")[2].partition("/")[0]
    relay = Relay(int(port), delay, watches)
    async with await asyncio.start_server(relay.connect, "127.0.0.1", 0) as server:
        relay.url = url.replace(f":{port}/", f":{server.sockets[0].getsockname()[1]}/")
        try:
            yield relay
        finally:
            relay.resumed.set()
            for end in relay._ends:
                end.close()
