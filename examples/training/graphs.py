"""A generated graph with communities, its sampled neighbourhoods, and a GraphSAGE network that classifies them."""

import torch
from torch import Tensor, nn

CLASSES, FEATURES, DEGREE, FANOUT = 8, 32, 16, 5
HOMOPHILY = 0.8  # the share of a node's edges that are drawn within its community
SIGNAL = 0.25  # so faint that a node's own features tell little; its neighbourhood's tell much


class Graph:
    def __init__(self, nodes: int) -> None:
        random = torch.Generator().manual_seed(0)
        self.labels = torch.arange(nodes) % CLASSES
        centres = torch.randn(CLASSES, FEATURES, generator=random)
        self.features = SIGNAL * centres[self.labels] + torch.randn(nodes, FEATURES, generator=random)
        anyone = torch.randint(nodes // CLASSES * CLASSES, (nodes, DEGREE), generator=random)
        alike = anyone - anyone % CLASSES + self.labels[:, None]
        self.neighbours = torch.where(torch.rand(nodes, DEGREE, generator=random) < HOMOPHILY, alike, anyone)

    def sample(self, seeds: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The features of the seeds, of some neighbours and of some of theirs, and the seeds' labels."""

        def hop(nodes: Tensor) -> Tensor:
            return self.neighbours[nodes[..., None], torch.randint(DEGREE, (*nodes.shape, FANOUT), generator=random)]

        near = hop(seeds)
        return self.features[seeds], self.features[near], self.features[hop(near)], self.labels[seeds]


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.around = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, bias=False)

    def forward(self, nodes: Tensor, neighbours: Tensor) -> Tensor:
        return self.own(nodes) + self.around(neighbours.mean(dim=-2))


class GraphSage(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.first, self.second, self.out = Layer(FEATURES, hidden), Layer(hidden, hidden), nn.Linear(hidden, CLASSES)

    def forward(self, seeds: Tensor, near: Tensor, far: Tensor) -> Tensor:
        return self.out(self.second(self.first(seeds, near).relu(), self.first(near, far).relu()).relu())
