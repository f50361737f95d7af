"""A service that misbehaves, behind the real `http` action and on the virtual clock. It counts what lands.

`POST /keyed` honours idempotency keys: it answers 409 while the first request is at work, and then replays that
request's answer. `POST /plain` does the work as often as it is asked. `GET` finds an effect by its request's key.
"""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass

from mendflow.actions.failures import failed
from mendflow.actions.replies import Reply

URL = "http://service.invalid"
TIMEOUT, SLOW, AFTER = 0.5, 1.5, 2  # seconds: a slow request outlasts its attempt, and lands within `after`
_ROUNDING = 1e-5  # of the clock

# Whether the request is applied, the status (None: it hangs up), and how long that takes.
MOODS = {
    "well": (True, 200, 0),
    "unhurried": (True, 200, 0.2),
    "slow": (True, 200, SLOW),
    "applies, then 500": (True, 500, 0.1),
    "applies, then hangs up": (True, None, 0),
    "500": (False, 500, 0),
    "hangs up": (False, None, 0.1),
    "402": (False, 402, 0),
    "503": (False, 503, 0),
}


@dataclass
class Effect:
    id: int
    key: str
    path: str
    place: object  # which occurrence of its step it is, where a workflow has each only once
    lands_at: float
    is_undo: bool
    has_undo: bool
    undone: bool = False


class Service:
    def __init__(self, mood):
        self.mood = mood  # gives a key of MOODS, for a method and a step's path
        self.effects = []
        self.answers = {}  # by key: when the first request is done, its status, and its effect
        self.wrongs = []  # an exception would only fail the action
        self.seen = Counter()

    def find(self, key, now=float("inf")):
        """What the request with this key gave, or None if none has landed."""
        return next(({"id": each.id} for each in self.effects if each.key == key and each.lands_at <= now), None)

    def standing(self):
        """The effects of ordinary steps that were not undone."""
        return [each for each in self.effects if each.place and not each.is_undo and not each.undone]

    def mend(self):
        """From now on it behaves, and replays no failure."""
        self.mood = lambda *_: "well"
        self.answers = {key: (at, 200, effect) for key, (at, _, effect) in self.answers.items() if effect}

    async def send(self, context, method, url, headers, content):
        now = asyncio.get_running_loop().now()
        applies, status, takes = MOODS[mood := self.mood(method, context.path)]
        if method == "GET":
            found = self.find(url.rpartition("/")[2], now)
            self.seen["verify fails" if status != 200 else "verify: yes" if found else "verify: no"] += 1
            return await _answer(method, status, takes, found)
        key, is_keyed = headers["Idempotency-Key"], url.endswith("/keyed")
        if is_keyed and key in self.answers:
            done_at, status, effect = self.answers[key]
            self.seen["409" if now < done_at else "replay"] += 1
            return await _answer(method, 409 if now < done_at else status, 0, effect and {"id": effect.id})
        self.seen[mood] += 1
        effect = self._apply(key, context.path, json.loads(content), now, takes) if applies else None
        if is_keyed and (applies or status in (402, 500)):
            self.answers[key] = (now + takes, status or 200, effect)
        return await _answer(method, status, takes, effect and {"id": effect.id})

    def _apply(self, key, path, body, now, takes):
        place = (body["where"], path) if "where" in body else None
        is_undo = path.startswith("undo_")
        if self.find(key) or (not is_undo and any(each.place == place for each in self.standing())):
            self.wrongs.append(f"{path} landed twice")
        if is_undo:
            self._undo(path, body, now)
        self.effects.append(Effect(len(self.effects), key, path, place, now + takes, is_undo, "has_undo" in body))
        return self.effects[-1]

    def _undo(self, path, body, now):
        """An undo names its effect by the id in its output, or by its place."""
        place = (body.get("where"), path.removeprefix("undo_"))
        named = [each for each in self.effects if each.id == body.get("of") or each.place == place]
        if not named or named[-1].lands_at > now + _ROUNDING:
            self.wrongs.append(f"{path} undid what had not landed")
        elif named[-1].undone:
            self.wrongs.append(f"{path} landed twice")
        else:
            named[-1].undone = True


async def _answer(method, status, takes, body):
    await asyncio.sleep(takes)
    if status is None:
        raise failed("ConnectionError", "It hung up", retryable=True, outcome_unknown=True)
    content = json.dumps(body if status == 200 else None).encode()
    return Reply(f"{method} {URL}", status, "", {"content-type": "application/json"}, content)


def post(id, body, *, idempotent=False, **more):
    """A step with an effect at the service."""
    params = {"method": "POST", "url": f"{URL}/{'keyed' if idempotent else 'plain'}", "json": body}
    return {"id": id, "action": "http", "with": params, "idempotent": idempotent, "timeout": TIMEOUT} | more


def verify(id, after=AFTER):
    """The `verify` of that step."""
    look = {"id": f"look_{id}", "action": "http", "with": {"url": URL + "/{{ error.idempotency_key }}"}}
    steps = [look, {"id": f"found_{id}", "set": f"{{{{ look_{id} if look_{id}.body else none }}}}"}]
    return {"steps": steps, "after": after} if after else steps
