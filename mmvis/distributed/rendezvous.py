"""Lets the ranks of a launch find each other.

torchrun names a host and a port. Under other launchers rank 0 lets the system choose a free port,
so that two jobs on one node can never clash, and leaves the address in a folder that all can read.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

from mmvis.base.errors import MmvisError
from mmvis.base.files import write_bytes
from mmvis.distributed.ranks import LAUNCH_ID, Placement

log = logging.getLogger(__name__)

_TIMEOUT = timedelta(minutes=10)
_SILENT_SECONDS = 15


@contextmanager
def rendezvous(placement: Placement, folder: Path) -> Iterator[dist.Store | None]:
    """Yields the store to set up the process group with, or None if the environment names one."""
    notice = threading.Timer(_SILENT_SECONDS, _report_waiting, [placement])
    notice.start()
    try:
        with _store(placement, folder) as store:
            yield store
    finally:
        notice.cancel()
        notice.join()


def _report_waiting(placement: Placement) -> None:
    log.warning(
        "Rank %d is waiting for the rest of the %d ranks that its launcher (%s) tells of. If they "
        "do not all run this command, end it, and start it without the launcher's variables.",
        placement.rank,
        placement.size,
        placement.launcher,
    )


@contextmanager
def _store(placement: Placement, folder: Path) -> Iterator[dist.Store | None]:
    if {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys() and LAUNCH_ID not in os.environ:
        yield None
        return
    address_file = folder / f".address-{placement.launch_id}"
    if placement.rank:
        yield dist.TCPStore(*_await_address(address_file), placement.size, timeout=_TIMEOUT)
        return
    if placement.one_node:
        host = interface = "127.0.0.1"
    else:
        host, interface = os.environ.get("MASTER_ADDR", socket.gethostname()), ""
    server = socket.create_server((interface, 0))
    port = server.getsockname()[1]
    store = dist.TCPStore(
        host,
        port,
        placement.size,
        True,
        _TIMEOUT,
        wait_for_workers=False,
        master_listen_fd=server.detach(),
    )
    write_bytes(address_file, f"{host} {port}".encode())
    try:
        yield store
    finally:
        address_file.unlink(missing_ok=True)


def _await_address(address_file: Path) -> tuple[str, int]:
    """Waits for rank 0's address to answer. A killed launch may have left one that does not."""
    deadline = time.monotonic() + _TIMEOUT.total_seconds()
    while time.monotonic() < deadline:
        with suppress(OSError):
            # Listing the folder makes NFS forget that the file was absent.
            if address_file in address_file.parent.iterdir():
                host, port = address_file.read_text("utf-8").split()
                socket.create_connection((host, int(port)), timeout=5).close()
                return host, int(port)
        time.sleep(0.1)
    raise MmvisError(
        f"Rank 0 did not answer at the address in {address_file}. Use a folder that all nodes "
        "share, or export MASTER_ADDR and MASTER_PORT to all ranks."
    )
