"""A backbone's graph is read as it is, and its frames are its embeddings of the right windows."""

import sys
from importlib.machinery import ModuleSpec

import numpy as np
import pytest

import fastasc
from fastasc import Backbone, InputError, extras
from fastasc.backend import select_backend
from fastasc.backend.values import Clips
from fastasc.benchmark import plain
from fastasc.frontend import encoder, extractor, source
from fastasc.frontend.blocks import Batch
from tests.backbones import RATE, WIDTH, WINDOW, embedding_of, onnx, write_backbone
from tests.sounds import tone, write

pytest.importorskip("onnxruntime")
CPU = select_backend("cpu", threads=2)
NOISE = np.random.default_rng(0).normal(0, 0.1, 9000).astype(np.float32)


def frames_of(backbone, samples, backend=CPU):
    return backend.to_host(backbone.frames(backend, Clips.single(samples), RATE).values)


def opened(tmp_path, *graph, **settings):
    path = write_backbone(tmp_path / "tiny.onnx", *graph)
    return Backbone.open(path, **{"sample_rate": RATE, "textures": False} | settings)


@pytest.mark.parametrize(
    ("waveform", "outputs", "settings"),
    [
        ("float[batch, 4000]", "float[batch, 12] embedding", {}),
        ("float[1, 4000]", "float[1, 12] scores, float[1, 12] embedding", {}),
        ("float[3, 4000]", "float[3, 40, 12] by_block", {}),
        ("double[batch, 1, 4000]", "float[batch, 12] scores", {"output": "by_block"}),
        ("float[batch, 4000, 1]", "float[batch, 12] embedding", {}),
        ("float[samples]", "float[1, blocks, 12] by_block", {"window": WINDOW}),
        ("float[batch, samples]", "float[batch, 12, blocks] by_value", {"window": WINDOW}),
    ],
)
def test_each_layout_gives_the_embeddings_of_its_windows(tmp_path, waveform, outputs, settings):
    backbone = opened(tmp_path, waveform, outputs, **settings)
    assert (backbone.window, backbone.hop_length, backbone.dims) == (WINDOW, WINDOW, WIDTH)
    expected = [embedding_of(NOISE[start : start + WINDOW]) for start in (0, 4000, 5000)]
    np.testing.assert_allclose(frames_of(backbone, NOISE), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("waveform", "outputs", "rate", "window", "pooled"),
    [
        ("float[samples]", {"output_0": "n, 521", "embeddings": "n, 1024"}, 16000, 64000, 1),
        ("float[1, 15600]", {"embedding": "1, 1024"}, 16000, 15600, 3),
        ("float[n, t]", {"clipwise_output": "n, 527", "embedding": "n, 2048"}, 32000, 128000, 1),
        ("float[n, 144000]", {"output": "n, 6522"}, 48000, 144000, 1),
        (
            "float[n, 160000]",
            {"spatial_embedding": "n, 1, 1, 1536", "label": "n, 14795", "embedding": "n, 1536"},
            *(32000, 160000, 1),
        ),
    ],
    ids=["YAMNet", "one window of YAMNet", "PANNs", "BirdNET", "Perch"],
)
def test_the_shapes_of_public_models(tmp_path, waveform, outputs, rate, window, pooled):
    """Each output here is the first samples of the window. The last one is the embedding."""
    widths = {name: int(shape.split()[-1]) for name, shape in outputs.items()}
    steps = (
        f"""{name}_end = Constant <value_ints = [{widths[name]}]> ()
        {name}_size = Constant <value_ints = [{shape.replace("n", "-1")}]> ()
        {name}_cut = Slice (audio, zero, {name}_end, last)
        {name} = Reshape ({name}_cut, {name}_size)"""
        for name, shape in outputs.items()
    )
    declared = ", ".join(f"float[{shape}] {name}" for name, shape in outputs.items())
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 17]>
        public ({waveform} audio) => ({declared}) <int64[1] zero = {{0}}, int64[1] last = {{-1}}>
        {{ {" ".join(steps)} }}"""
    )
    onnx.save(model, tmp_path / "b.onnx")
    backbone = Backbone.open(tmp_path / "b.onnx", sample_rate=rate)
    output, width = widths.popitem()
    assert (backbone.output, backbone.width) == (output, width)
    assert (backbone.window, backbone.hop_length, backbone.pooled) == (window, window, pooled)
    samples = np.resize(NOISE, window + 77)
    frames = backbone.frames(CPU, Clips.single(samples), rate).values
    np.testing.assert_array_equal(frames[:, :width], [samples[:width], samples[77:][:width]])


def test_batches_for_a_gpu_give_the_same_embeddings(tmp_path, monkeypatch):
    loaded = opened(tmp_path).encoder
    monkeypatch.setattr(encoder, "_GPU", "CPUExecutionProvider")
    monkeypatch.setattr(encoder, "_GPU_SAMPLES", 2 * WINDOW)
    windows = Clips.packed(NOISE, [4000, 1000, 4000])
    expected = [embedding_of(windows[index]) for index in range(3)]
    np.testing.assert_allclose(loaded.embed(windows, WINDOW, cpu_threads=0), expected, rtol=1e-5)


def test_a_row_is_the_mean_of_the_frames_around_it(tmp_path, backend):
    frames = np.arange(4, dtype=np.float32)[:, None].repeat(WIDTH, axis=1) * 3
    rows = opened(tmp_path, pooled=3).rows.of(backend, Batch.single(backend.concatenate([frames])))
    np.testing.assert_allclose(backend.to_host(rows.values)[:, 0], [1, 3, 6, 8], rtol=1e-6)


def test_windows_lie_around_their_hops_and_within_the_clip(tmp_path):
    expected = [
        embedding_of(NOISE[start : start + WINDOW]) for start in (0, 1000, 3000, 5000, 5000)
    ]
    np.testing.assert_allclose(frames_of(opened(tmp_path, hop_length=2000), NOISE), expected, 1e-5)


def test_a_short_clip_is_padded_and_a_silent_window_is_zeros(tmp_path):
    backbone = opened(tmp_path)
    np.testing.assert_allclose(frames_of(backbone, NOISE[:50]), [embedding_of(NOISE[:50])], 1e-5)
    dither = np.random.default_rng(0).triangular(-1, 0, 1, 8000).round() / 2**15
    frames = frames_of(backbone, np.concatenate([NOISE[:2000], dither + 0.01], dtype=np.float32))
    assert backbone.gate.is_sound(frames).tolist() == [True, False, False]


def test_textures_follow_the_embedding_on_each_backend(tmp_path, backend):
    backbone = opened(tmp_path, textures=True)
    frames = frames_of(backbone, NOISE, backend)
    mel = fastasc.logmel(
        NOISE[:WINDOW], RATE, n_fft=1024, win_length=640, hop_length=320, n_mels=60
    )
    np.testing.assert_allclose(frames[0, :WIDTH], embedding_of(NOISE[:WINDOW]), rtol=1e-5)
    np.testing.assert_allclose(frames[0, WIDTH:], plain.texture(mel, 0.15), atol=2e-3)


@pytest.mark.parametrize(("length", "hop"), [(90_000, 4000), (88_200, 2000), (61_234, 333)])
def test_a_file_in_pieces_gives_the_frames_of_the_whole(tmp_path, monkeypatch, length, hop):
    backbone = opened(tmp_path, textures=True, hop_length=hop)
    samples = np.random.default_rng(1).normal(0, 0.1, length).astype(np.float32)
    whole = backbone.frames(CPU, Clips.single(samples), 22050).values
    for module in (extractor, source):
        monkeypatch.setattr(module, "PIECE_VALUES", 1000)
    path = write(tmp_path / "long.wav", samples, 22050, subtype="FLOAT")
    (written,) = fastasc.features(path, tmp_path / "out", backbone=backbone, device="cpu")
    np.testing.assert_array_equal(np.load(written), whole)


def test_the_metadata_gives_the_rate_and_a_free_window_is_four_seconds(tmp_path):
    path = write_backbone(tmp_path / "b.onnx", "float[n, t]", metadata={"sample_rate": "8000"})
    backbone = Backbone.open(path)
    assert (backbone.sample_rate, backbone.window) == (8000, 32000)


@pytest.mark.parametrize("zero_point", ["", ", zero"])
def test_an_8_bit_graph_gives_its_true_sums_on_any_processor(tmp_path, zero_point):
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 17]>
        bytes (float[1, 256] audio) => (float[1, 16] embedding)
        <float step = {{0.00390625}}, uint8 origin = {{0}}, int8 zero = {{0}}, float big = {{4}}> {{
            small = QuantizeLinear (audio, step, origin)
            samples = DequantizeLinear (small, step, origin)
            floats = DequantizeLinear (weights, step{zero_point})
            sums = MatMul (samples, floats)
            rounded = QuantizeLinear (sums, big, origin)
            embedding = DequantizeLinear (rounded, big, origin)
        }}"""
    )
    weights = np.random.default_rng(0).integers(90, 128, (256, 16), np.int8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, tmp_path / "b.onnx")
    samples = np.linspace(0.8, 0.99, 256, dtype=np.float32)
    frames = frames_of(
        Backbone.open(tmp_path / "b.onnx", sample_rate=RATE, textures=False), samples
    )
    np.testing.assert_allclose(frames[0], samples @ weights / 256, atol=2.1)  # half a step


def test_weights_in_another_file_are_part_of_the_hash(tmp_path):
    external = {"save_as_external_data": True, "location": "weights"}
    paths = [write_backbone(tmp_path / f"{n}/b.onnx", scale=n, **external) for n in (1, 2)]
    assert paths[0].read_bytes() == paths[1].read_bytes()
    first, second = (Backbone.open(path, sample_rate=RATE, textures=False) for path in paths)
    assert first.sha256 != second.sha256
    np.testing.assert_allclose(frames_of(second, NOISE), 2 * frames_of(first, NOISE), rtol=1e-6)


@pytest.mark.parametrize(
    ("graph", "settings", "message"),
    [
        ((), {"sample_rate": None}, r"does not say.*--set backbone.sample_rate=16000"),
        ((), {"sample_rate": "fast"}, "backbone.sample_rate must be a whole number"),
        ((), {"window": 5000}, "takes 4000 samples, not 5000"),
        ((), {"hop_length": 4001}, "backbone.hop_length must be .* to 4000"),
        ((), {"output": "pooled"}, r"no tensor 'pooled'.*'embedding' \(any × 12\)"),
        (("float[n, t]",), {"window": 1234}, r"cannot run on a waveform of the shape \[1, 1234\]"),
        (("float[n, 96, 64]",), {}, r"takes 'audio' \(any × 96 × 64\), but .* mono waveform"),
        (("int16[n, 4000]",), {}, "waveform of floats"),
        (("float[n, t]", "float[n, 12] scores, float[n, 12] logs"), {}, "'logs'.*backbone.output="),
    ],
)
def test_what_the_graph_cannot_tell_or_do_is_named(tmp_path, graph, settings, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, *graph, **settings)


@pytest.mark.parametrize("size", [0, 1, 300])
def test_a_cut_file_is_refused(tmp_path, size):
    path = write_backbone(tmp_path / "b.onnx")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=r"b\.onnx cannot be read as an ONNX model"):
        Backbone.open(path, sample_rate=RATE)


def test_an_embedding_that_is_not_finite_is_refused(tmp_path):
    path = write_backbone(tmp_path / "b.onnx", scale=0)
    with pytest.raises(InputError, match=r"'logs' of .* is NaN or infinite"):
        frames_of(Backbone.open(path, sample_rate=RATE, output="logs"), tone(200))


def test_a_misspelt_preset_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'whisper-tiny'"):
        Backbone.open("whisper_tiny")


@pytest.mark.parametrize(("version", "ending"), [((3, 14), "hub$"), ((3, 15), "use Python 3.14")])
def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch, version, ending):
    path = write_backbone(tmp_path / "b.onnx")
    with monkeypatch.context() as patch, pytest.raises(InputError, match=ending) as error:
        patch.setattr(extras, "find_spec", lambda name: ModuleSpec(name, None))
        patch.setattr(sys, "version_info", version)
        Backbone.open(path, sample_rate=RATE)
    assert "the backbone extra: pip install onnxruntime" in str(error.value)
