"""Getting a job to its worker. Tune keeps every config for good, so a config holds only a job's id."""

import io
import pickle
from typing import Any

import ray
from ray import cloudpickle

from cate_sweep.data.corpus import Corpus


class JobSender:
    """Puts jobs into the mailbox. Each corpus goes into Ray's object store once, however many jobs read it."""

    def __init__(self, mailbox: Any) -> None:
        self.mailbox = mailbox
        self._corpora: dict[Corpus, ray.ObjectRef] = {}

    def send(self, job_id: str, job: object) -> None:
        """Leaves a job for the worker that will call `receive` with this id."""
        shared: dict[str, ray.ObjectRef] = {}

        class Pickler(cloudpickle.Pickler):
            def persistent_id(_, value: object) -> str | None:
                if not isinstance(value, Corpus):
                    return None
                if value not in self._corpora:
                    self._corpora[value] = ray.put(value)
                shared[name := self._corpora[value].hex()] = self._corpora[value]
                return name

        Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(job)
        ray.get(self.mailbox.put.remote(job_id, (ray.put(file.getvalue()), shared)))


def receive(mailbox: Any, job_id: str) -> Any:
    """Takes a job out of the mailbox, on a worker."""
    job, shared = ray.get(mailbox.take.remote(job_id))
    corpora = dict(zip(shared, ray.get(list(shared.values())), strict=True))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Corpus:
            return corpora[name]

    return Unpickler(io.BytesIO(ray.get(job))).load()
