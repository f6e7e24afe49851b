"""Getting a job to its worker. Tune keeps every config for good, so a config holds only a job's id."""

import io
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import cloudpickle

from cate_sweep.data.array_files import mapped_file
from cate_sweep.data.corpus import Corpus


class JobSender:
    """Puts jobs into the mailbox. Each corpus goes into Ray's object store once, however many jobs read it.

    Where the workers share this machine's files, samples that lie in the cache stay there, and the workers map them.
    """

    def __init__(self, mailbox: Any, shares_files: bool) -> None:
        self.mailbox, self._shares_files = mailbox, shares_files
        self._columns: dict[Corpus, ray.ObjectRef] = {}  # each corpus without its samples
        self._samples: dict[int, ray.ObjectRef] = {}  # by the array's id, since corpora can share one

    def send(self, job_id: str, job: object) -> None:
        """Leaves a job for the worker that will call `receive` with this id."""
        shared: dict[str, tuple] = {}

        class Pickler(cloudpickle.Pickler):
            """Replaces each corpus by its name in `shared`."""

            def persistent_id(_, value: object) -> str | None:
                if not isinstance(value, Corpus):
                    return None
                shared[name := str(id(value))] = self._share(value)
                return name

        Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(job)
        ray.get(self.mailbox.put.remote(job_id, (ray.put(file.getvalue()), shared)))

    def _share(self, corpus: Corpus) -> tuple:
        """Returns where a worker finds a corpus's columns, where it finds the samples, and their shape."""
        if corpus not in self._columns:
            self._columns[corpus] = ray.put(replace(corpus, x=np.empty((len(corpus.x), 0, 0), np.float32)))
        if self._shares_files and (path := mapped_file(corpus.x)):
            return self._columns[corpus], path, corpus.x.shape
        if id(corpus.x) not in self._samples:
            self._samples[id(corpus.x)] = ray.put(np.asarray(corpus.x))
        return self._columns[corpus], self._samples[id(corpus.x)], corpus.x.shape


def receive(mailbox: Any, job_id: str) -> Any:
    """Takes a job out of the mailbox, on a worker."""
    job, shared = ray.get(mailbox.take.remote(job_id))
    corpora = {}
    for name, (columns, samples, shape) in shared.items():
        x = np.memmap(samples, np.float32, "r", shape=shape) if isinstance(samples, Path) else ray.get(samples)
        corpora[name] = replace(ray.get(columns), x=x)

    class Unpickler(pickle.Unpickler):
        """Puts the corpora back."""

        def persistent_load(self, name: str) -> Corpus:
            return corpora[name]

    return Unpickler(io.BytesIO(ray.get(job))).load()
