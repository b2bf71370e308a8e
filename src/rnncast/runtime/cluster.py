"""The Ray executor. Only `parallel` imports this module, and only this module imports Ray."""

import logging
import socket
from collections.abc import Callable, Collection
from typing import Any

from rnncast.data.errors import InputError, require_extra
from rnncast.data.messages import Message, Option


def connect_to_cluster(address: str) -> int:
    """Connect to the Ray head node at `address` (HOST:PORT) and return the cluster's CPU count."""
    host, _, port = str(address).rpartition(":")
    # For an address such as "local", Ray would start a new cluster.
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            Option("cluster"), f" must be the HOST:PORT of a Ray head node, not {address!r}."
        )
    with require_extra("ray", Option("cluster")):
        import ray
        from ray._private import ray_constants
    if host in ("127.0.0.1", "localhost", "[::1]"):
        # Otherwise Ray substitutes an address that it finds via a socket to a public server.
        ray_constants.ENABLE_RAY_CLUSTER = False
    if not ray.is_initialized():
        try:
            # Fail fast: `ray.init` retries for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"Could not join a Ray cluster at {address}: {reason}") from None
    return max(int(ray.cluster_resources().get("CPU", 1)), 1)


def _call_function(function: Callable[[], Any]) -> Any:
    return function()


class ClusterExecutor:
    """Runs calls as one-CPU Ray tasks, which Ray retries if their worker or node dies."""

    def __init__(self) -> None:
        import ray

        self.ray = ray
        self.remote_function = ray.remote(_call_function)

    def submit(self, call: Callable[[], Any]) -> Any:
        return self.remote_function.remote(call)

    def wait_for_completed(self, futures: Collection[Any]) -> Collection[Any]:
        # A task that blocks here, on its main thread, releases its CPU to its subtasks.
        return self.ray.wait(list(futures))[0]

    def get_result(self, future: Any) -> Any:
        try:
            return self.ray.get(future)
        except self.ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self.ray.exceptions.RayError as error:
            raise ChildProcessError(
                Message(
                    f"the Ray cluster gave up on a task ({type(error).__name__}). Its workers may "
                    "be short of memory: lower ",
                    Option("jobs"),
                    ", and see Ray's logs on the nodes",
                )
            ) from error

    def cancel_pending(self, futures: Collection[Any]) -> None:
        for future in futures:
            self.ray.cancel(future)
