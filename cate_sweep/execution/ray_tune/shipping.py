"""Getting a job to its worker. Tune keeps every config for good, so a config holds only a job's number."""

import io
import pickle
from typing import Any

import ray
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cate_sweep.data.corpus import Corpus


@ray.remote(num_cpus=0)
class _Mailbox:
    def __init__(self) -> None:
        self._parcels: dict[str, Any] = {}

    def put(self, key: str, parcel: Any) -> None:
        self._parcels[key] = parcel

    def take(self, key: str) -> Any:
        return self._parcels.pop(key)


class Post:
    """The driver's end. Each corpus goes into the object store once, however many jobs read it."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self.mailbox = _Mailbox.options(scheduling_strategy=here).remote()  # type: ignore[attr-defined]
        self._corpora: dict[Corpus, ray.ObjectRef] = {}

    def send(self, key: str, job: object) -> None:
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
        ray.get(self.mailbox.put.remote(key, (ray.put(file.getvalue()), shared)))


def receive(mailbox: Any, key: str) -> Any:
    job, shared = ray.get(mailbox.take.remote(key))
    corpora = dict(zip(shared, ray.get(list(shared.values())), strict=True))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Corpus:
            return corpora[name]

    return Unpickler(io.BytesIO(ray.get(job))).load()
