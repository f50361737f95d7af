"""A person who does ordinary things to a project in a seeded order, while ordinary mishaps happen."""

import asyncio
import contextlib
import itertools
from random import Random

from support.operating.folders import Folder, random_workflow
from support.operating.site import Process
from support.operating.slots import OwedSlots

from mendflow import Refused

_MOVES = 12
_LONGEST_COMMAND = 90
_LONGEST_RETRY = 330  # of a notification; the watchdog's patience is a little less


class Operator:
    def __init__(self, site, path, name, seed):
        self.site, self.random = site, Random(seed)
        self.diary = []  # what happened, for the report of a failure
        self.accepted, self.paused = [], set()
        self.slots = OwedSlots()
        self.servers = {}  # by folder
        self._numbers = itertools.count(1)
        events = self.random.choice([["GROUP_OPENED", "GROUP_RESOLVED"], ["JOB_FAILED"]])
        hook = {"url": "https://channel.test", "secret": "{{ secrets.TOKEN }}"}
        settings = {"name": name, "notifications": [{"events": events, "webhook": hook}]}
        workflows = {
            "child": {"steps": [{"sleep": "10s"}]},
            "order": random_workflow(self.random, scheduled=False),
            "sync": random_workflow(self.random, scheduled=True),
        }
        self.old, self.new, self.stale = (Folder(path / each, settings, workflows) for each in ("old", "new", "stale"))
        self.new.workflows["report"] = random_workflow(self.random, scheduled=True)
        self.stale.workflows["draft"] = random_workflow(self.random, scheduled=False)
        for folder in (self.old, self.new, self.stale):
            folder.save()

    async def work(self):
        """A day's moves, after which the outside is well again and a server runs. Mistakes in files stay."""
        await self._start(self.old)
        await self._set_secret()
        moves = [self.submit] * 3 + [self.edit, self.spoil, self.mend, self.rename, self.delete, self.rename_function]
        moves += [self.restart] * 2 + [self.roll, self.pause, self.use_checkout, self.handle_incident]
        moves += [self.rotate_secret, self.drop_connections, self.jump_clock, self.toggle_channel, self.toggle_service]
        for _ in range(_MOVES):
            with contextlib.suppress(Refused):
                await self.random.choice(moves)()
            await self._wait(self.random.choice([0, 2, 20, 70]))
        self.site.channel_answers, self.site.service_is_down = 200, False
        if not self.servers:
            await self._start(self._any_folder())
        for id in sorted(self.paused):
            if any(id in server.engine.core.catalog.project.workflows for server in self.servers.values()):
                await self._set_paused(id, False)
        self.ended_at = self.site.now()
        self._note("rest")
        for _ in range(2):
            await self._wait(_LONGEST_RETRY)
            await self._resend_lost_alerts()
        await self._wait(60)

    async def leave(self):
        for server in self.servers.values():
            await server.kill()

    # Moves

    async def submit(self):
        async with self._engine() as (process, engine):
            id = self._any_workflow(process.folder)
            self._note("submit", id, process.folder)
            for _ in range(self.random.randint(1, 3)):
                self.accepted.append((await process.do(engine.start(id))).id)

    async def edit(self):
        folder = self._any_folder()
        id = self.random.choice([self._any_workflow(folder), f"added{next(self._numbers)}"])
        if id != "child":
            triggers = folder.workflows.get(id, {}).get("triggers")
            scheduled = id not in folder.workflows or bool(triggers)
            edited = random_workflow(self.random, scheduled=scheduled)
            folder.workflows[id] = edited | ({"triggers": triggers} if triggers else {})
            await self._save(folder, "edit", id)

    async def spoil(self):
        folder = self._any_folder()
        name = folder.spoil(self.random)
        await self._save(folder, "spoil", name, folder.broken[name][:40])

    async def mend(self):
        folder = self._any_folder()
        folder.broken.clear()
        await self._save(folder, "mend")

    async def rename(self):
        folder = self._any_folder()
        id = self._any_workflow(folder)
        folder.workflows[renamed := f"{id}{next(self._numbers)}"] = folder.workflows.pop(id)
        await self._save(folder, "rename", id, renamed)

    async def delete(self):
        folder = self._any_folder()
        if len(folder.workflows) > 1:
            del folder.workflows[id := self._any_workflow(folder)]
            await self._save(folder, "delete", id)

    async def rename_function(self):
        folder = self._any_folder()
        folder.function = f"work{next(self._numbers)}"
        await self._save(folder, "rename the function")

    async def restart(self):
        folder = self._any_folder()
        if folder in self.servers:
            await self._end(folder)
            await self._wait(self.random.choice([0, 10, 400]))
        await self._start(folder)

    async def roll(self):
        """Starts the other release beside the one that runs, or ends one of the two."""
        folder = self.random.choice([self.old, self.new])
        await (self._end if folder in self.servers else self._start)(folder)

    async def pause(self):
        id = self._any_workflow(self._any_folder())
        await self._set_paused(id, id not in self.paused)
        await self.submit()

    async def use_checkout(self):
        id, command = self._any_workflow(self.stale), self.random.choice(["incidents", "start", "drain"])
        self._note("in the stale checkout", command, id)
        async with self._command() as (process, engine):
            if command == "start":
                self.accepted.append((await process.do(engine.start(id))).id)
            else:
                await process.do(getattr(engine, command)())

    async def handle_incident(self):
        async with self._engine() as (process, engine):
            if found := [each for each in await engine.incidents() if each.run or each.kind == "missed"]:
                incident = self.random.choice(found)
                self._note("redrive", incident.kind, incident.workflow, process.folder)
                self.accepted.append((await process.do(engine.redrive(incident.id, wait=False))).id)

    async def rotate_secret(self):
        self._note("rotate the secret")
        self.site.token = f"token-number-{next(self._numbers)}"
        await self._wait(self.random.choice([0, 30]))
        await self._set_secret()

    async def drop_connections(self):
        if self.servers:
            server, seconds = self.random.choice(list(self.servers.values())), self.random.choice([1, 2, 45])
            self._note("drop connections", server.folder, seconds)
            self.slots.interrupt()
            self.slots.see_outage(self.site.now(), seconds)
            await server.lose_connections(seconds)

    async def jump_clock(self):
        by, lasting = self.random.choice([(86_400, 5), (86_400, 60), (3600, 60), (-3600, 60), (600, None)])
        self._note("the clock jumps", by, lasting)
        self.slots.interrupt()
        self.site.wrong += by
        if lasting:
            await asyncio.sleep(lasting)
            self.site.wrong -= by
        await asyncio.sleep(45)  # until every process believes it

    async def toggle_channel(self):
        self.site.channel_answers = self.random.choice([404, 503]) if self.site.channel_answers == 200 else 200
        self._note("the channel answers", self.site.channel_answers)

    async def toggle_service(self):
        self.site.service_is_down = not self.site.service_is_down
        self._note("the service is down:", self.site.service_is_down)

    # Their parts

    def _note(self, *words):
        words = [word.path.name if isinstance(word, Folder) else str(word) for word in words]
        self.diary.append(f"{asyncio.get_running_loop().time():6.0f}s {' '.join(words)}")

    def _any_folder(self):
        return self.random.choice([self.old, self.new, *self.servers])

    def _any_workflow(self, folder):
        return self.random.choice(sorted(folder.workflows))

    async def _wait(self, seconds):
        await asyncio.sleep(seconds)
        if seconds >= 20:
            self.slots.see_served(self.servers.values(), self.site.now())

    async def _save(self, folder, *what):
        self._note(*what, "in", folder)
        folder.save()
        if server := self.servers.get(folder):
            await server.do(server.engine.reload())
            await self.slots.see_release(server)

    async def _start(self, folder):
        self._note("start", folder)
        await (server := Process(self.site, folder, serves=True)).start()
        self.servers[folder] = server
        await self.slots.see_release(server)

    async def _end(self, folder):
        how = self.random.choice(["stop", "kill"])
        self._note(how, folder)
        self.slots.interrupt()
        await getattr(self.servers.pop(folder), how)()

    @contextlib.asynccontextmanager
    async def _command(self):
        """One that takes too long is interrupted."""
        await (process := Process(self.site, self.stale, serves=False)).start()
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_COMMAND):
                    yield process, process.engine
        finally:
            await process.stop()

    def _engine(self):
        """A server's, or with none running, that of a command in the stale checkout."""
        if not self.servers:
            return self._command()
        server = self.random.choice(list(self.servers.values()))
        return contextlib.nullcontext((server, server.engine))

    async def _set_secret(self):
        async with self._engine() as (process, engine):
            await process.do(engine.operations.set_secret("TOKEN", self.site.token))

    async def _set_paused(self, id, paused):
        self._note("pause" if paused else "unpause", id)
        async with self._engine() as (process, engine):
            await process.do((engine.operations.pause if paused else engine.operations.unpause)(id))
        (self.paused.add if paused else self.paused.discard)(id)
        self.slots.see_pause(id, paused, self.site.now())

    async def _resend_lost_alerts(self):
        """Only if the channel has said that it missed some."""
        async with self._engine() as (process, engine):
            for incident in await engine.incidents():
                if "redrive this incident" in incident.error.message and self.site.has_told_of(incident.group):
                    self._note("resend lost alerts")
                    await process.do(engine.redrive(incident.id, wait=False))
