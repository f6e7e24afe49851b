"""The private names of Ray that cate-sweep needs, because no public one does the same job.

Ray's version is pinned for their sake, and a test fails if one of them disappears. Ray is imported only inside the
functions, since it reads its settings from the environment when it is imported.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

_BEING_PLACED = "QUEUED", "SCHEDULING_STARTED"
_PLACEMENT_SECONDS = 2


@contextmanager
def loopback_only(process_group: int) -> Iterator[None]:
    """A Ray started in this block uses loopback alone, takes its token from the environment, and joins the group."""
    import ray

    replacements = {
        "ray_constants.ENABLE_RAY_CLUSTER": False,  # loopback, even if Ray was imported before the variable was set
        "node.Node.start_api_server": _do_nothing,  # it probes cloud metadata addresses
        "utils.get_dashboard_dependency_error": ImportError,  # no metrics servers, even with ray[default]
        "services.ConsolePopen": partial(ray._private.services.ConsolePopen, process_group=process_group),
        # One machine has no use for the autoscaler or the log forwarder, and each costs half a second to start.
        "node.Node.start_monitor": _do_nothing,
        "node.Node.start_log_monitor": _do_nothing,
    }
    tokens = ray._raylet.AuthenticationTokenLoader.instance()  # type: ignore[attr-defined]
    tokens.reset_cache()
    with ExitStack() as stack:
        stack.callback(tokens.reset_cache)
        for name, value in replacements.items():
            stack.enter_context(patch(f"ray._private.{name}", value))
        yield


def start_node(folder: str, head: str, **options: Any) -> None:
    """Starts a node on free ports, which joins the head at HOST:PORT. The options are those of `ray.init`.

    `ray start` would do this in another process, which `loopback_only` does not reach.
    """
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray._private.services import node_ip_address_from_perspective

    options = {name.removeprefix("_"): value for name, value in options.items()}
    ip = node_ip_address_from_perspective(head)
    parameters = RayParams(temp_dir=folder, node_ip_address=ip, gcs_address=head, **options)
    Node(parameters, shutdown_at_exit=False, spawn_reaper=False)


def address_of_local_cluster() -> str:
    """Returns the HOST:PORT that "auto" stands for. `ray.init("auto")` would try a dead address for minutes."""
    from ray._private.services import get_ray_address_from_environment

    return get_ray_address_from_environment("auto", None)


def is_head(node: dict[str, Any]) -> bool:
    """Returns whether an entry of `ray.nodes()` is the cluster's head."""
    from ray._common.constants import HEAD_NODE_RESOURCE_NAME

    return HEAD_NODE_RESOURCE_NAME in node["Resources"]


@contextmanager
def trials_on_idle_workers() -> Iterator[None]:
    """Lets Tune use the workers that Ray has started beforehand, by giving its actors no runtime environment.

    That environment only passes on some variables, which the workers of a private Ray inherit anyway.
    """
    module = "ray.tune.execution.class_cache"
    with patch(f"{module}.DEFAULT_ENV_VARS", {}), patch(f"{module}.ENV_VARS_TO_PROPAGATE", set()):
        yield


def actor_of(trial: Any) -> Any:
    """Returns the actor that runs a Tune trial, or None. Tune's own way to stop one waits for its next report."""
    return trial.temporary_state.ray_actor


@contextmanager
def placement_groups_removed_once_placed() -> Iterator[None]:
    """Works around a fault of Ray, which loses a CPU or GPU for good if its placement group is removed too early.

    Tune does that whenever a reused worker takes a trial for which it has just asked for a new one.
    """
    from ray.util import placement_group_table, remove_placement_group

    def remove(group: Any) -> None:
        deadline = time.monotonic() + _PLACEMENT_SECONDS
        while placement_group_table(group)["stats"]["scheduling_state"] in _BEING_PLACED:
            if time.monotonic() > deadline:
                break
            time.sleep(0.002)
        remove_placement_group(group)

    with (
        patch("ray.util.remove_placement_group", remove),
        patch("ray.air.execution.resources.placement_group.remove_placement_group", remove),
    ):
        yield


def _do_nothing(*arguments: object, **options: object) -> None:
    pass
