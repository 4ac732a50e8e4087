import pytest
import torch
import transformers

from ssed.config import load_config
from ssed.errors import ConfigError, InputError
from ssed.models.backbones.ast_weights import AUDIOSET_DEVIATION
from ssed.models.build import build_network

SMALL = {
    "hidden_size": 192,
    "num_attention_heads": 3,
    "num_hidden_layers": 2,
    "intermediate_size": 768,
    "layer_norm_eps": 1e-6,
}


def build_backbone(frames, weights=None, name="ast-tiny", **ast):
    overrides = {
        "MODEL": {"NAME": name, "CLASSES": ["a", "b"], "PRETRAINED": bool(weights)},
        "MODEL.AST": {"LAYERS": 2, "WEIGHTS": weights and str(weights)} | ast,
        "INPUT.RECORD_LENGTH": 100 * frames,
        "INPUT.TRANSFORM": {"SPECTROGRAM.ACTIVE": False, "MEL": {"ACTIVE": True, "BANDS": 48, "HOP": 100}},
    }
    return build_network(load_config(None, overrides), pretrained=True).backbone.eval()


def save_randomized(model, directory):
    torch.manual_seed(0)
    for parameter in model.parameters():  # tokens, positions and biases start as zeros, which would hide a mistake
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(directory)
    return model.eval(), directory


@pytest.fixture(scope="module")
def audioset(tmp_path_factory):
    config = transformers.ASTConfig(**SMALL, num_mel_bins=48, max_length=70)
    return save_randomized(transformers.ASTForAudioClassification(config), tmp_path_factory.mktemp("audioset"))


@torch.no_grad()
def test_audioset_weights_match_the_transformers_output(audioset):
    (reference, directory), images = audioset, torch.randn(2, 1, 48, 70)
    network = build_backbone(70, directory)
    expected = reference.audio_spectrogram_transformer(AUDIOSET_DEVIATION * images[:, 0].mT).last_hidden_state
    torch.testing.assert_close(network.encode(network.patches(images)), expected, rtol=0, atol=1e-4)


@torch.no_grad()
def test_image_weights_treat_a_spectrogram_as_grayscale(tmp_path):
    reference, _ = save_randomized(
        transformers.ViTForImageClassification(transformers.ViTConfig(**SMALL, image_size=48)), tmp_path
    )
    network, images = build_backbone(48, tmp_path, STRIDE=[16, 16]), torch.randn(2, 1, 48, 48)
    network.tokens.data = network.tokens[:, :1]  # an image model has no second token
    expected = reference.vit(images.expand(-1, 3, -1, -1)).last_hidden_state
    torch.testing.assert_close(network.encode(network.patches(images)), expected, rtol=0, atol=1e-4)


@torch.no_grad()
def test_weights_are_fitted_to_frame_shaped_patches_and_other_lengths(audioset):
    square, tall = build_backbone(70, audioset[1]), build_backbone(33, audioset[1], PATCH=[48, 1], STRIDE=[48, 1])
    assert tall.positions.shape == (1, 192, 1, 33) and tall(torch.randn(2, 1, 48, 33)).shape == (2, 2)
    responses = torch.stack([network.patches(torch.ones(1, 1, 48, 33))[0, :, 0, 0] for network in (square, tall)])
    assert responses.corrcoef()[0, 1] > 0.9 and 0.8 < responses[0].std() / responses[1].std() < 1.25


@pytest.mark.parametrize(("name", "millions"), [("ast-tiny", 5), ("ast-small", 21), ("ast-base", 85)])
def test_the_sizes_are_the_published_ones(name, millions):
    with torch.device("meta"):
        network = build_backbone(100, name=name, LAYERS=12)
    assert sum(parameter.numel() for parameter in network.parameters()) // 10**6 == millions


def test_incompatible_weights_are_rejected(audioset, tmp_path):
    with pytest.raises(ConfigError, match="does not fit ast-small"):
        build_backbone(70, audioset[1], "ast-small")
    with pytest.raises(ConfigError, match="needs 3 layers"):
        build_backbone(70, audioset[1], LAYERS=3)
    with pytest.raises(InputError, match="is not an AST or ViT"):
        build_backbone(70, tmp_path)
    with pytest.raises(ConfigError, match="does not fit in 48 bands by 8 frames"):
        build_backbone(8)
