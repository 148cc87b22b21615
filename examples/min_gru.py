"""statetrack train --plugin examples/min_gru.py --model_type min_gru --output_dir runs/min-gru

A mixer of your own: a GRU whose gate does not see the state. Run this file to check it.
"""

from torch import nn

import statetrack
from statetrack.modeling.kernels import diagonal_scan


@statetrack.register_mixer("min_gru", expand=2)
class MinGRU(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.backend = config.backend
        inner = config.expand * config.hidden_size
        self.in_proj = nn.Linear(config.hidden_size, 2 * inner)
        self.out_proj = nn.Linear(inner, config.hidden_size)

    def forward(self, x, state):
        gates, candidates = self.in_proj(x).chunk(2, dim=-1)
        gates = (gates.float() - 3).sigmoid()  # nearly shut at first, for a long memory
        (start,) = state or (None,)
        h = diagonal_scan(gates * candidates, decay=1 - gates, state=start, backend=self.backend)
        return self.out_proj(h.to(x.dtype)), (h[:, -1],)


if __name__ == "__main__":
    print("passed:", *statetrack.check_conformance("min_gru"))
