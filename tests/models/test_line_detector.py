import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ssed.config import load_config
from ssed.models.build import build_network
from ssed.models.line_detector.losses import AnchorMatcher, compute_iop_plus, compute_iou, find_events
from ssed.models.line_detector.nms import RangeMaxTable, suppress_and_rasterize
from ssed.postprocessing.decoder import decode_events
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.scores import FrameGrid, Scores

FRAME_COUNT, MAX_LENGTH = 120, 40


def run_nms(cores, intervals, strengths):
    tables = (RangeMaxTable(torch.tensor([edges]), FRAME_COUNT, MAX_LENGTH) for edges in (cores, intervals))
    return suppress_and_rasterize(torch.tensor(strengths)[None, :, None], *tables)[0, :, 0].numpy()


def build_line_detector(backbone, **settings):
    settings |= {"NAME": "lines", "CLASSES": ["a", "b"], "WIDTH": 0.25, "PRETRAINED": False}
    torch.manual_seed(0)
    overrides = {"MODEL": settings, "MODEL.LINES.BACKBONE": backbone, "INPUT.TRANSFORM.BANDS.COUNT": 16}
    return build_network(load_config(None, overrides), pretrained=False)


@given(
    st.lists(st.tuples(st.integers(0, FRAME_COUNT - MAX_LENGTH), st.integers(1, MAX_LENGTH)), min_size=1, max_size=6)
)
def test_nms_agrees_with_greedy_nms(lines):
    edges, strengths = [[start, start + length] for start, length in lines], 1 - np.arange(len(lines)) / 10
    expected = np.zeros(FRAME_COUNT + 2)
    for (start, stop), strength in zip(edges, strengths, strict=True):
        if not expected[start + 1 : stop + 1].any():
            expected[start + 1 : stop + 1] = strength
    separated = expected[1:-1] * (expected[1:-1] >= np.maximum(expected[:-2], expected[2:]))
    np.testing.assert_array_equal(run_nms(edges, edges, strengths), separated)


def test_intervals_whose_ends_overlap_decode_as_separate_events():
    values = run_nms([[12, 18], [21, 28], [13, 19]], [[10, 20], [19, 30], [11, 21]], [0.875, 0.75, 0.625])
    scores = Scores(values[:, None], FrameGrid(100, 1, 1), 0, FRAME_COUNT / 100)
    assert [event[:4] for event in decode_events(scores, DecoderConfig.from_threshold(["a"], 0.1))] == [
        (0.1, 0.2, "a", 0.875),
        (0.21, 0.3, "a", 0.75),
    ]


def test_anchor_matching_by_iou_and_iop_plus():
    anchors, event = torch.tensor([[10.0, 20], [0, 90], [95, 105], [200, 210]]), torch.tensor([[0, 100]])
    assert compute_iou(anchors, event).tolist() == pytest.approx([0.1, 0.9, 5 / 105, 0])
    assert compute_iop_plus(anchors, event).tolist() == pytest.approx([1, 1, 5 / 15, 0])
    assert AnchorMatcher("iou", 0.5, 3).match_anchors(anchors, event).tolist() == [[False, True, False, False]]
    assert AnchorMatcher("iop+", 0.5, 3).match_anchors(anchors, event).tolist() == [[True, True, False, False]]
    assert AnchorMatcher("iou", 0.5, 3).match_anchors(anchors, torch.tensor([[204, 205]])).tolist() == [
        [False, False, False, True]
    ]


def test_events_are_the_runs_of_the_targets():
    targets = torch.zeros(2, 10, 3, dtype=torch.bool)
    targets[0, :2, 1] = targets[0, 3:5, 1] = targets[1, 7:, 2] = True
    assert [cropped.tolist() for cropped in find_events(targets)] == [[0, 0, 1], [1, 1, 2], [[0, 2], [3, 5], [7, 10]]]


def test_only_valid_hard_negatives_have_a_gradient():
    network, power = build_line_detector("small"), torch.rand(2, 256, 16)
    targets, mask = torch.zeros(2, 256, 2, dtype=torch.bool), torch.ones(2, 256, 2, dtype=torch.bool)
    targets[0, 100:112, 0], mask[1] = True, False
    loss, logits = network.build_loss(torch.ones(2))(network, power, targets, mask)
    (gradient,) = torch.autograd.grad(loss, logits)
    positives, hard_negatives = gradient < 0, gradient > 0
    assert hard_negatives.sum() == 3 * positives.sum() > 0 and not gradient[1].any()
    assert logits[hard_negatives].min() >= logits[0][gradient[0] == 0].max()


@pytest.mark.parametrize("backbone", ["small", "resnet18", "efficientnet-b0"])
@torch.no_grad()
def test_scores_do_not_depend_on_chunk_boundaries(backbone):
    network = build_line_detector(backbone, STEADY_SOUNDS=backbone == "resnet18")
    context, stride = network.context_frames, network.stride
    power = torch.rand(1, 2 * context + 6 * stride, 16) ** 4
    for _ in range(20):  # adapts the batch norm statistics, so that every layer affects the output
        network.predict_intervals(power[:, : 4 * stride])
    power[:, :stride] *= torch.rand(stride, 1) ** 8
    full, cropped = network.eval()(power), network(power[:, stride:-stride])
    assert full.unique().numel() > 10
    torch.testing.assert_close(
        cropped[:, context:-context], full[:, stride + context : -stride - context], rtol=0, atol=1e-5
    )
