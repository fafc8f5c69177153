"""Solves one-to-one assignment on the device, so that training need not wait for the host."""

import numpy as np
import torch
from torch import Tensor

from mmvis.base.assignment import best_pairs
from mmvis.ops.launch import launch


def assign(costs: Tensor, turns: Tensor, turn_count: int) -> Tensor:
    """Assigns a column to each row, in turns. Each turn takes the cheapest columns still free.

    Args:
        costs: [N, rows, columns], with at most 1024 columns.
        turns: [N, rows], each row's turn from 0, or -1 for a row that is to get none.

    Returns:
        [N, rows], with -1 for those rows, and for the last rows if the columns run out.
    """
    costs = costs.float().nan_to_num(0, 0, 0).contiguous()  # A step with these is skipped anyway.
    chosen = torch.full(turns.shape, -1, device=costs.device)
    if costs.is_cuda:
        problem = (costs, turns.long().contiguous(), chosen, *costs.shape[1:], turn_count)
        launch("assign", "assign", costs.device, (len(costs), 1), *problem)
        return chosen
    for table, its_turns, columns in zip(costs.numpy(), turns.numpy(), chosen.numpy(), strict=True):
        for turn in range(turn_count):
            free = np.setdiff1d(np.arange(table.shape[1]), columns)
            rows = np.flatnonzero(its_turns == turn)[: len(free)]
            columns[rows] = free[best_pairs(-table[np.ix_(rows, free)])[1]]
    return chosen
