"""Every config key. `default` is the classic recipe's value, and `trait_defaults` are the other models' recipes."""

from typing import Any

from ssed.config.keys import (
    AST,
    DEFAULT_MODEL,
    LINES,
    PRETRAINED,
    SINGLE_PASS,
    WINDOWED,
    Key,
    KeyFlag,
    Settings,
    get_model_traits,
)
from ssed.config.validators import (
    choice_validator,
    float_validator,
    int_validator,
    list_validator,
    mapping_validator,
    validate_bool,
    validate_text,
)

LENGTH_ALIAS = "INPUT.TRANSFORM.LENGTH"
CUSTOM_PREFIX = "CUSTOM."  # of the keys that plugins add to KEYS
LOCAL, RESUMABLE, KEEPS_RESULTS, RUNTIME, FIXED, INHERITED, OPTIMIZATION, SPLIT, DERIVED = KeyFlag
_T = "INPUT.TRANSFORM"
_EXECUTION = RESUMABLE | KEEPS_RESULTS | RUNTIME
_int, _float, _list, _choice = int_validator, float_validator, list_validator, choice_validator
_bool, _text, _fraction, _positive = validate_bool, validate_text, _float(0, 1), _float(above=True)


def _declare_augmentation(
    name: str, effect: str, probability: float | None = None, trait: str | None = None, **recipe: Any
) -> dict[str, Key]:
    """`recipe` has the single-pass models' defaults of ACTIVE and CHANCE."""
    meaning = "The fraction of clips that it changes." + ("" if probability else f" Unset: `{_T}.CHANCE`.")
    active, chance = ({SINGLE_PASS: recipe[leaf]} if leaf in recipe else {} for leaf in ("ACTIVE", "CHANCE"))
    return {
        f"{_T}.{name}.ACTIVE": Key(False, _bool, f"In training, {effect}.", trait, INHERITED, active),
        f"{_T}.{name}.CHANCE": Key(probability, _fraction, meaning, trait, INHERITED, chance),
    }


KEYS: dict[str, Key] = {
    "OUTPUT_DIR": Key("outputs", _text, "The run directory; `--out` sets it.", flags=LOCAL | RESUMABLE | KEEPS_RESULTS),
    "DATASET_DIR": Key(
        "datasets", _text, "The directory of data sets; `--data` sets it.", flags=LOCAL | RESUMABLE | KEEPS_RESULTS
    ),
    "SEED": Key(0, _int(0, 2**32 - 1), "Seeds the weights, the crops and the augmentation, but not the split."),
    "PLUGINS": Key(
        [],
        _list(_text),
        "Modules or `.py` files that training imports, to register models, augmentations and keys.",
        flags=LOCAL,
    ),
    "MODEL.NAME": Key(
        "efficientnet-b7",
        _text,
        "`single-pass`, `lines`, `ast-tiny`, `-small` or `-base`, `waveform`, `efficientnet-b0` to `-b8`, or timm's.",
        flags=FIXED,
    ),
    "MODEL.NETWORK": Key(
        None, _text, "A plugin's frame-level network, instead of the built-in one.", DEFAULT_MODEL, FIXED
    ),
    "MODEL.CLASSES": Key(
        None, _list(_text), "The classes to detect; `--classes` sets it. Unset: all in the labels.", flags=SPLIT
    ),
    "MODEL.NUM_CLASSES": Key(5, _int(), "Follows from the classes; if set, it is checked."),
    "MODEL.THRESHOLD": Key(
        0.25,
        _float(0, 1, below=True),
        "A window is positive if events cover more of it.",
        flags=INHERITED,
        trait_defaults={SINGLE_PASS: 0.5},
    ),
    "MODEL.PRETRAINED": Key(True, _bool, "Start from ImageNet weights, which are downloaded once.", PRETRAINED),
    "MODEL.INIT": Key(
        None, _text, "A detector, encoder or run directory to fine-tune; its model and classes are kept.", flags=LOCAL
    ),
    "MODEL.WIDTH": Key(1.0, _float(0.25, 8), "Multiplies the network's channels.", SINGLE_PASS, FIXED),
    "MODEL.DEPTH": Key(
        1,
        _int(1, 2),
        "Convolutions in each of the encoder's three stages.",
        SINGLE_PASS,
        FIXED,
        trait_defaults={LINES: 2},
    ),
    "MODEL.STEADY_SOUNDS": Key(
        False,
        _bool,
        "Some class is stationary, so the noise floor's level and shape are features.",
        SINGLE_PASS,
        FIXED | DERIVED,
    ),
    "MODEL.LINES.BACKBONE": Key(
        "small", _text, "`small`, `resnet18` to `resnet152`, or `efficientnet-b0` to `-b8`.", LINES, FIXED
    ),
    "MODEL.LINES.BIFPN": Key(1, _int(0, 12), "BiFPN layers, which fuse features across the time scales.", LINES, FIXED),
    "MODEL.LINES.RULE": Key("iou", _choice("iou", "iop+"), "How an anchor is matched with an event.", LINES, INHERITED),
    "MODEL.LINES.MATCH": Key(
        0.5, _float(0, 1, below=True), "An anchor is positive above this overlap.", LINES, INHERITED
    ),
    "MODEL.LINES.NEGATIVES": Key(3, _int(1, 1000), "Hard negatives per positive anchor.", LINES, INHERITED),
    "MODEL.LINES.CORE": Key(
        0.7, _float(0, 1, above=True), "NMS compares this central fraction of every interval.", LINES, INHERITED
    ),
    "MODEL.AST.PATCH": Key([16, 16], _list(_int(), 2), "The bands and frames of a patch.", AST, FIXED),
    "MODEL.AST.STRIDE": Key([10, 10], _list(_int(), 2), "The bands and frames from one patch to the next.", AST, FIXED),
    "MODEL.AST.LAYERS": Key(
        12, _int(1, 12), "Transformer layers; of pretrained weights, the first so many.", AST, FIXED
    ),
    "MODEL.AST.WEIGHTS": Key(
        None,
        _text,
        "An AST or ViT in the `transformers` format, by hub name or directory. Unset: ImageNet's.",
        AST,
        LOCAL,
    ),
    "MODEL.AST.MASKED": Key(
        0.75, _float(0, 1, above=True, below=True), "The fraction of patches that `ssed pretrain` masks.", AST
    ),
    "LABELS.COLUMN": Key(
        None, _text, "The column of a table that holds the class. Unset: detected by its name.", flags=SPLIT
    ),
    "LABELS.RENAME": Key(
        [], mapping_validator(_text), "`{old: new}`. Classes that get the same name are merged.", flags=SPLIT
    ),
    "LABELS.DEFAULT_CLASS": Key(None, _text, "The class of labels that have none.", flags=SPLIT),
    "LABELS.COVERAGE": Key(
        "check",
        _choice("check", "whole", "labelled"),
        "What is annotated in a recording without `BEGIN`/`END`: the `whole` of it, or the `labelled` range.",
        flags=SPLIT,
    ),
    "LABELS.UNLABELLED": Key(
        "skip",
        _choice("skip", "background"),
        "Whether recordings without labels are left out or hold no events.",
        flags=SPLIT,
    ),
    "LABELS.CLASS_DIRECTORIES": Key(
        False,
        _bool,
        "Confirm that subdirectories are classes, where they look like a survey or hold unread label files.",
        flags=RESUMABLE | KEEPS_RESULTS | SPLIT,
    ),
    "LABELS.TIMELINE": Key(
        "check",
        _choice("check", "playback", "real"),
        "Whether labels on time-expanded and triggered recordings are in `playback` or `real` time. "
        "`check` is playback, but stops if they look real.",
        flags=RESUMABLE | KEEPS_RESULTS | SPLIT,
    ),
    "LABELS.TIMEZONE": Key(None, _text, "The zone of clock times that state none.", flags=SPLIT),
    "LABELS.DEPLOYMENTS": Key(
        None, _text, "A table of every directory's site, position and UTC offset.", flags=LOCAL | KEEPS_RESULTS | SPLIT
    ),
    "LABELS.TRUST_DETECTIONS": Key(False, _bool, "Accept ssed's unedited output as labels.", flags=SPLIT),
    "LABELS.REVIEWS": Key(
        None, _text, "A file of reviews from `ssed serve`, to train on as well.", flags=LOCAL | SPLIT
    ),
    "INPUT.NAME": Key(
        None, _text, "The data set's directory under `DATASET_DIR`.", flags=LOCAL | RESUMABLE | KEEPS_RESULTS
    ),
    "INPUT.BACKGROUND": Key(
        [],
        _list(_text),
        "Directories of audio with none of the classes; `--background` sets it.",
        flags=LOCAL | RESUMABLE | KEEPS_RESULTS | SPLIT,
    ),
    "INPUT.VAL_FRACTION": Key(
        0.17, _float(0, 0.9), "The fraction split off for validation if the data has no `val`.", flags=SPLIT
    ),
    "INPUT.SPLIT_SEED": Key(0, _int(0, 2**32 - 1), "Seeds the split.", flags=SPLIT),
    "INPUT.FOLDS": Key(None, _int(2, 1000), "Cross-validate in so many folds. Unset: off.", flags=SPLIT),
    "INPUT.FOLD": Key(
        1, _int(1, 1000), "The fold that is held out of training and tuning, counted from 1.", flags=SPLIT
    ),
    "INPUT.GROUP_BY": Key(
        "recording",
        _choice("recording", "folder", "site", "day"),
        "The unit that is never divided between folds: a `recording`, `folder`, `site` or `day`.",
        flags=SPLIT,
    ),
    "INPUT.LABEL_FRACTION": Key(
        1.0, _float(0, 1, above=True), "The fraction of the annotated training audio to use.", flags=SPLIT
    ),
    "INPUT.SAMPLE_FREQ": Key(
        16000, _int(100, 10**6), "The rate, in Hz, that lengths in samples refer to.", flags=FIXED | DERIVED
    ),
    "INPUT.RECORD_LENGTH": Key(
        40960, _int(16), "Samples in a window, or in a single-pass training crop.", flags=FIXED | DERIVED
    ),
    "INPUT.IMAGE_SIZE": Key([224, 224], _list(_int(), 2), "If set, checked against the spectrogram.", WINDOWED),
    "INPUT.BALANCE": Key(
        0.0,
        _fraction,
        "The fraction of crops sampled with every class, or mix of labels, equally often.",
        flags=INHERITED,
        trait_defaults={SINGLE_PASS: 0.8},
    ),
    "INPUT.CLIPS.ACTIVE": Key(
        False,
        _bool,
        "Train on clips at fixed offsets and at the recordings' native rate, not on crops.",
        WINDOWED,
        FIXED,
    ),
    "INPUT.CLIPS.SECONDS": Key(
        None, _positive, "Unset: 10, or the longest recording if that is less.", WINDOWED, FIXED
    ),
    "INPUT.CLIPS.OVERLAP": Key(
        0.4, _float(0, 0.99), "The fraction of a clip that the next one repeats.", WINDOWED, INHERITED
    ),
    LENGTH_ALIAS: Key(40960, _int(16), "Another name for `INPUT.RECORD_LENGTH`.", flags=INHERITED),
    f"{_T}.CHANCE": Key(1.0, _fraction, "The probability of augmentations whose `CHANCE` is unset.", flags=INHERITED),
    f"{_T}.SAMPLE_COORDS.ACTIVE": Key(True, _bool, "Seconds become samples. Training needs it.", WINDOWED, INHERITED),
    f"{_T}.CROP.ACTIVE": Key(
        True, _bool, "Off: every window starts where its annotated interval does.", WINDOWED, INHERITED
    ),
    f"{_T}.CROP.TYPE": Key(
        "random", _choice("random", "center"), "The position of a window in an annotated interval.", WINDOWED, INHERITED
    ),
    f"{_T}.CROP.CHANCE": Key(
        None,
        _fraction,
        f"The fraction of random crops; the rest are centred. Unset: `{_T}.CHANCE`.",
        WINDOWED,
        INHERITED,
    ),
    f"{_T}.DIFFERENTIATE.ACTIVE": Key(False, _bool, "Use `x[n + STEP] - x[n]`, in inference too.", WINDOWED, FIXED),
    f"{_T}.DIFFERENTIATE.STEP": Key(1, _int(), "In samples.", WINDOWED, FIXED),
    **_declare_augmentation(
        "RAND_MIX", "add other clips of the batch, with their labels", None, SINGLE_PASS, ACTIVE=True, CHANCE=0.7
    ),
    f"{_T}.RAND_MIX.CLIPS": Key(
        1, _int(1, 8), "How many other clips may be added, each with that probability.", SINGLE_PASS, INHERITED
    ),
    f"{_T}.RAND_MIX.DECIBELS": Key(
        10.0, _float(0, 60), "How much louder or softer an added clip may be.", SINGLE_PASS, INHERITED
    ),
    f"{_T}.RAND_MIX.MATCH": Key(
        True,
        _bool,
        "First match the added clip's noise floor to this one's. That erases stationary sounds.",
        SINGLE_PASS,
        INHERITED,
    ),
    **_declare_augmentation("RAND_FLIP", "invert the polarity", 0.5, WINDOWED),
    **_declare_augmentation("RAND_GAUSS", "add Gaussian noise", trait=WINDOWED),
    f"{_T}.RAND_GAUSS.INTENSITY": Key(
        0.35, _float(), "The noise's deviation as a multiple of the clip's.", WINDOWED, INHERITED
    ),
    f"{_T}.RAND_GAUSS.RAND": Key(
        True, _bool, "Multiply the intensity by a uniform sample from 0 to 1.", WINDOWED, INHERITED
    ),
    **_declare_augmentation("RAND_AMP_ATT", "change the gain", 1.0),
    f"{_T}.RAND_AMP_ATT.FACTOR": Key(
        5.0, _positive, "The gain is log-uniform between `1 / FACTOR` and `FACTOR`.", flags=INHERITED
    ),
    **_declare_augmentation("RAND_CONTRAST", "compress as SoX's `contrast` does", 1.0, WINDOWED),
    f"{_T}.RAND_CONTRAST.ENHANCE": Key(25.0, _float(0, 100), "The maximum amount.", WINDOWED, INHERITED),
    f"{_T}.SPECTROGRAM.ACTIVE": Key(True, _bool, "Off for `MEL`, and for models of the waveform.", WINDOWED, FIXED),
    f"{_T}.SPECTROGRAM.RESOLUTION": Key([224, 450], _list(_int(2, 2**16), 2), "Frames and bins.", WINDOWED, FIXED),
    f"{_T}.SPECTROGRAM.FREQ_CROP": Key(
        [12, 224], _list(_int(0), 2), "The first bin kept, and how many.", WINDOWED, FIXED
    ),
    f"{_T}.SPECTROGRAM.CHANNELS": Key(
        ["normal", "mel", "log"],
        _list(_choice("normal", "mel", "log", "phase", "cepstral")),
        "The image's channels: any of `normal`, `mel`, `log`, `phase` and `cepstral`.",
        WINDOWED,
        FIXED,
    ),
    f"{_T}.MEL.ACTIVE": Key(False, _bool, "Mel bands in decibels, instead of `SPECTROGRAM`.", WINDOWED, FIXED),
    f"{_T}.MEL.BANDS": Key(128, _int(8, 1024), "They range from 0 Hz to half of the sample rate.", WINDOWED, FIXED),
    f"{_T}.MEL.WINDOW": Key(
        None, _int(4), "Samples in a frame. Unset: about 25 ms, and at least 2 a band.", WINDOWED, FIXED
    ),
    f"{_T}.MEL.HOP": Key(None, _int(), "Samples from one frame to the next. Unset: 0.4 frames.", WINDOWED, FIXED),
    f"{_T}.MEL.MEAN": Key(
        None, _float(-1000, 1000), "In decibels. Unset: that of the training audio.", WINDOWED, FIXED
    ),
    f"{_T}.MEL.DEVIATION": Key(None, _positive, "In decibels. Unset: that of the training audio.", WINDOWED, FIXED),
    **_declare_augmentation("RAND_WARP", "warp the image along time, as in SpecAugment", trait=WINDOWED),
    f"{_T}.RAND_WARP.SHARE": Key(
        0.05, _float(0, 0.25), "The maximum warp distance, as a fraction of the frames.", WINDOWED, INHERITED
    ),
    **_declare_augmentation("RAND_MASK", "mask some frames and some bands of the image", trait=WINDOWED),
    f"{_T}.RAND_MASK.TIME": Key(0.2, _fraction, "The maximum fraction of the frames.", WINDOWED, INHERITED),
    f"{_T}.RAND_MASK.FREQUENCY": Key(0.2, _fraction, "The maximum fraction of the bands.", WINDOWED, INHERITED),
    f"{_T}.RESIZE.ACTIVE": Key(
        False, _bool, "Train on small images first, and on full ones at the end.", WINDOWED, INHERITED
    ),
    f"{_T}.RESIZE.START": Key(0.5, _float(0.1, 1), "The scale of both axes in the first epoch.", WINDOWED, INHERITED),
    f"{_T}.BANDS.RANGE": Key(
        None, _list(_float(), 2), "The lowest and highest frequency, in Hz.", SINGLE_PASS, FIXED | DERIVED
    ),
    f"{_T}.BANDS.COUNT": Key(64, _int(16, 512), "Frequency bands; a multiple of 16.", SINGLE_PASS, FIXED),
    f"{_T}.BANDS.HOP": Key(
        None, _int(), "Samples from one frame, and one score, to the next.", SINGLE_PASS, FIXED | DERIVED
    ),
    f"{_T}.BANDS.WINDOW": Key(None, _int(4), "Samples in a frame.", SINGLE_PASS, FIXED | DERIVED),
    **_declare_augmentation("RAND_SHIFT", "move the spectrogram up or down", trait=SINGLE_PASS, ACTIVE=True),
    f"{_T}.RAND_SHIFT.BANDS": Key(1.5, _float(0, 64), "The maximum shift.", SINGLE_PASS, INHERITED),
    **_declare_augmentation(
        "RAND_LOW_PASS", "silence the upper bands, as a lower sample rate would", 0.1, SINGLE_PASS, ACTIVE=True
    ),
    f"{_T}.EXTRA": Key(
        [], _list(_text), "Augmentations that a plugin registered. They run last.", flags=LOCAL | INHERITED
    ),
    "DATA_LOADER.NUM_WORKERS": Key(
        8, _int(0), "The maximum number of processes that read crops that are not cached.", flags=_EXECUTION
    ),
    "DATA_LOADER.PIN_MEMORY": Key(True, _bool, "Pin batches in memory when training on CUDA.", flags=_EXECUTION),
    "TRAINER.DEVICE": Key(
        "auto",
        _choice("auto", "cuda", "mps", "cpu"),
        "`auto` takes the first that is present.",
        flags=RESUMABLE | KEEPS_RESULTS,
    ),
    "TRAINER.PRECISION": Key(
        "auto", _choice("auto", "mixed", "full"), "`auto` is mixed on GPUs and on processors with bfloat16."
    ),
    "TRAINER.EPOCHS": Key(25, _int(), "Epochs to train.", flags=OPTIMIZATION, trait_defaults={SINGLE_PASS: 10}),
    "TRAINER.STEPS_PER_EPOCH": Key(
        None,
        _int(),
        "Unset: a crop for every 5 s of annotated audio, or every clip once and at least 32 steps.",
        flags=DERIVED,
    ),
    "TRAINER.BATCH_SIZE": Key(32, _int(2, 2**16), "Crops in a step, over all processes.", flags=OPTIMIZATION | DERIVED),
    "TRAINER.OPTIMIZER": Key(
        "sgd",
        _choice("sgd", "adam", "adamw", "muon"),
        "`sgd`, `adam`, `adamw` or `muon`.",
        flags=OPTIMIZATION,
        trait_defaults={SINGLE_PASS: "muon"},
    ),
    "TRAINER.LR": Key(0.001, _positive, "The learning rate.", flags=OPTIMIZATION, trait_defaults={SINGLE_PASS: 0.004}),
    "TRAINER.MOMENTUM": Key(0.9, _float(0, 1, below=True), "The momentum, or Adam's first beta.", flags=OPTIMIZATION),
    "TRAINER.WEIGHT_DECAY": Key(
        0.0005, _float(), "The weight decay.", flags=OPTIMIZATION, trait_defaults={SINGLE_PASS: 0.3}
    ),
    "TRAINER.SCHEDULER": Key(
        "multistep",
        _choice("multistep", "linear"),
        "`multistep`, or `linear`, which warms up and then falls to zero at the last step.",
        flags=OPTIMIZATION,
        trait_defaults={SINGLE_PASS: "linear"},
    ),
    "TRAINER.LR_STEPS": Key([15, 20, 23], _list(_int()), "For `multistep`: epochs after which the rate falls."),
    "TRAINER.GAMMA": Key(0.1, _positive, "For `multistep`: the factor that it falls by.", flags=OPTIMIZATION),
    "TRAINER.EVAL_STEP": Key(1, _int(), "Validate every so many epochs, and after the last.", flags=OPTIMIZATION),
    "TRAINER.PATIENCE": Key(
        None, _int(), "Stop after so many validations without a better loss. Unset: never.", flags=OPTIMIZATION
    ),
    # The linear schedule reaches 0 only at the last step, and val_map is noisy on few events.
    "TRAINER.KEEP": Key(
        "val_loss",
        _choice("val_loss", "val_map", "last"),
        "The epoch that is kept: the best by `val_loss` or `val_map`, or the `last`.",
        flags=OPTIMIZATION,
        trait_defaults={SINGLE_PASS: "last"},
    ),
    "TRAINER.REFIT": Key(
        False, _bool, "After validation, train again with its audio included, and keep those weights.", flags=DERIVED
    ),
    "TRAINER.LOGGERS": Key(
        [], _list(_choice("tensorboard", "wandb")), "Loggers that get every epoch's metrics.", flags=_EXECUTION
    ),
    "TRAINER.ACTIVATION": Key(
        "sigmoid", _choice("sigmoid"), "Classes may overlap, so every class has a separate sigmoid."
    ),
    "TRAINER.CLASS_WEIGHTS": Key([], mapping_validator(_float()), "`{class: weight}` in the loss; others weigh 1."),
    "TEST.BATCH_SIZE": Key(32, _int(1, 2**16), "Crops in a validation step.", flags=RESUMABLE | KEEPS_RESULTS),
    "INFERENCE.HOPS_PER_WINDOW": Key(
        4, _int(1, 256), "Windows start every window / this.", WINDOWED, RESUMABLE | INHERITED
    ),
    "INFERENCE.SMOOTHING": Key(
        0, _int(0, 1000), "The radius of an additional moving mean, in frames.", flags=RESUMABLE | INHERITED
    ),
    "INFERENCE.DECODER": Key(
        "threshold",
        _choice("auto", "threshold", "hysteresis", "boxes"),
        "`threshold`, `hysteresis` or `boxes`; `auto` takes the best on validation.",
        flags=RESUMABLE | INHERITED,
        trait_defaults={SINGLE_PASS: "auto", LINES: "threshold"},
    ),
    "INFERENCE.THRESHOLD": Key(
        0.76,
        _float(0, 1, above=True),
        "`null` tunes one for each class on validation.",
        flags=RESUMABLE | INHERITED,
        trait_defaults={SINGLE_PASS: None},
    ),
    # The boundaries that the line detector predicts are too fine for int8.
    "INFERENCE.INT8": Key(
        True,
        _bool,
        "Use int8 on the CPU if it agrees with float.",
        flags=RESUMABLE | INHERITED,
        trait_defaults={LINES: False},
    ),
    "INFERENCE.OUTPUT_FORMAT": Key(
        "audacity",
        _choice("audacity", "raven", "csv"),
        "The default of `--format`: `audacity`, `raven` or `csv`.",
        flags=RESUMABLE | RUNTIME | INHERITED,
    ),
    "INFERENCE.OUTPUT_DIR": Key(
        "predictions/", _text, "The default of `infer --out`.", flags=RESUMABLE | RUNTIME | INHERITED
    ),
    "INFERENCE.BATCH_SIZE": Key(
        128, _int(1, 2**16), "Windows scored at once on a GPU.", WINDOWED, RESUMABLE | RUNTIME | INHERITED
    ),
    "INFERENCE.NUM_WORKERS": Key(
        None,
        _int(0),
        "The maximum number of threads that score at once. Unset: one for each core.",
        flags=_EXECUTION | INHERITED,
    ),
}


def has_flag(name: str, flags: KeyFlag) -> bool:
    """Whether the key has any of `flags`. A plugin's keys are always inherited, as it may not be imported yet."""
    declared_flags = KEYS[name].flags if name in KEYS else KeyFlag.NONE
    return bool(flags & (declared_flags | INHERITED if name.startswith(CUSTOM_PREFIX) else declared_flags))


def get_recipe(model_name: str) -> Settings:
    """Return the defaults in which the model differs from the classic recipe."""
    return {
        name: key.trait_defaults[trait]
        for trait in get_model_traits(model_name)
        for name, key in KEYS.items()
        if trait in key.trait_defaults
    }
