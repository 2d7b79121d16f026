import threading

import pytest
import torch

from subgoal_sac.core.hardware import CPU, Hardware, at_once


@pytest.mark.parametrize(("cores", "each"), [(1, 1), (2, 1), (5, 2)])
def test_two_fits_share_the_threads_and_give_them_back(cores, each):
    def fit(name):
        return lambda: (name, torch.get_num_threads(), threading.get_ident())

    with Hardware(CPU, cores).all_cores():
        first, second = at_once(fit("plans"), fit("frames"), CPU)
        assert torch.get_num_threads() == cores
    assert (first[:2], second[:2]) == (("plans", each), ("frames", each))
    assert (first[2] != second[2]) == (cores > 1)
