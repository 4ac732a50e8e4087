import torch

from ssed.models.single_pass import SinglePassNetwork


def test_one_valid_frame_gives_a_gradient_and_masked_classes_get_none():
    network = SinglePassNetwork(bands=16, class_count=2, width=0.25, depth=1, stationary=False)
    targets, mask = torch.zeros(2, 2, 64, 2, dtype=torch.bool)
    mask[0, 20, 1] = True
    loss, _ = network.build_loss(torch.ones(2))(network, torch.rand(2, 64, 16), targets, mask)
    loss.backward()
    assert network.segment_head.bias.grad[0] == 0 < network.segment_head.bias.grad[1]
