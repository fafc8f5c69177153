"""Brings tensors to the host without waiting for them."""

import torch
from torch import Tensor


class HostCopy:
    """Starts copying tensors to the host, as they are after the work queued so far."""

    def __init__(self, *tensors: Tensor) -> None:
        self.copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        self.arrived = None
        if tensors[0].is_cuda:
            self.arrived = torch.cuda.current_stream(tensors[0].get_device()).record_event()

    def wait(self) -> list[Tensor]:
        """Waits for the copies, and returns them."""
        if self.arrived:
            self.arrived.synchronize()
        return self.copies
