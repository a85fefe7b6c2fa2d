"""Records a running process with the agent inside it."""

from dataclasses import replace

from cutaway.model.living import status_of
from cutaway.recorder.attach import Attachment
from cutaway.recorder.descendants import family_of
from cutaway.recorder.injection.visits import Visits
from cutaway.recorder.outside import OutsideSampler
from cutaway.recorder.resident import ResidentWatch
from cutaway.recorder.settings import Settings


class Injection(Attachment):
    loads_agent = True

    def __init__(self, settings: Settings) -> None:
        # The agent learns of the end from the recorder, and must outlast --duration to finish.
        super().__init__(replace(settings, duration=None))

    def _begin(self, settings: Settings) -> None:
        assert settings.pid
        self._helpers.append(Visits(settings, self.spool, self.session.run.warnings))
        # In another PID namespace, the agent and the poller would give a thread different ids.
        is_in_our_namespace = len(status_of(settings.pid)["NSpid"].split()) == 1
        if settings.polls_threads or (settings.samples_waits and is_in_our_namespace):
            poller = OutsideSampler(settings, has_agent=True)
            poller.open_spool(self.spool.path, self.session.monotonic_start)
            poller.start(family_of(settings.pid))
            self._helpers.append(poller)
        if any(method.reads_resident_memory for method in settings.methods):
            self._helpers.append(ResidentWatch(settings.pid, self.spool))
