"""The benchmark's inputs. Each is built once, and kept in the work folder."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fixtures.net import Net

WORK = Path(__file__).parent / ".work"


def kept(name: str, write: Callable[[Path], object]) -> Path:
    path = WORK / "models" / name
    if not path.exists():
        print(f"building {name}", flush=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        write(draft)
        draft.rename(path)
    return path


def mobilenet(blocks: int, width: int, seed: int = 0, per_channel: bool = True) -> Net:
    net = Net((1, 16, 16, 3), seed=seed).conv("stem", width)
    for block in range(blocks):
        options = {"per_channel": per_channel, "fused_activation_function": "RELU"}
        net.depthwise(f"net/block{block}/dw", **options)
        net.conv(f"net/block{block}/pw", width, kernel=1, **options)
    return net.pool("pool", "AVERAGE_POOL_2D", 16).flatten("flat").dense("fc", 2).softmax("out")


def small(seed: int = 0) -> Path:
    """The size of MLPerf Tiny's visual wake words model."""
    return kept(f"small-{seed}.tflite", lambda path: mobilenet(13, 112, seed).save(path))


def branching() -> Path:
    """As many operators as NASNet Mobile."""

    def write(path: Path) -> None:
        net = Net((1, 14, 14, 176))
        for cell in range(130):
            source = net.last
            net.rescale("RELU", f"cell{cell}/relu").depthwise(f"cell{cell}/dw", 5)
            net.conv(f"cell{cell}/pw", 176, kernel=1).rescale("ADD", f"cell{cell}/add", source)
        net.save(path)

    return kept("branching.tflite", write)


def chain(layers: int, per_channel: bool = True, seed: int = 0) -> Path:
    def write(path: Path) -> None:
        net = Net((1, 4, 4, 16), seed=seed)
        for layer in range(layers):
            net.conv(f"net/conv{layer}/Conv2D", 16, kernel=1, per_channel=per_channel)
        net.save(path)

    return kept(f"chain-{layers}-{'channel' if per_channel else 'tensor'}-{seed}.tflite", write)


def varied(layers: int) -> Path:
    """Few layers are alike: each has a width and a kernel of its own."""

    def write(path: Path) -> None:
        net = Net((1, 4, 4, 16))
        for layer in range(layers):
            width, kernel = int(net.random.integers(1, 65)), int(net.random.integers(1, 3))
            net.conv(f"net/conv{layer}/Conv2D", width, kernel=kernel)
        net.save(path)

    return kept(f"varied-{layers}.tflite", write)


def heavy(per_channel: bool = True) -> Path:
    """72 MB of weights in 270 layers."""

    def write(path: Path) -> None:
        net = Net((1, 4, 4, 512))
        for layer in range(270):
            net.conv(f"net/conv{layer}/Conv2D", 512, kernel=1, per_channel=per_channel)
        net.save(path)

    return kept(f"heavy-{'channel' if per_channel else 'tensor'}.tflite", write)


def huge() -> Path:
    """3 GB behind the flatbuffer, with one scale a layer, so that rules have to look at it."""

    def write(path: Path) -> None:
        net = Net((1, 1, 1, 4096)).conv("first", 4096, kernel=1, per_channel=False)
        weights, bias = net["first/weights"], net["first/bias"]
        weights.data = weights.data.astype(np.int8).tobytes()
        for layer in range(179):
            copies = [net.like(f"conv{layer}/{n}", t) for n, t in enumerate((weights, bias))]
            copies[0].data, copies[1].data = weights.data, bias.data
            copies[1].scale = np.float32(net.last.scale) * weights.scale
            net.rescale("CONV_2D", f"conv{layer}", *copies, stride_h=1, stride_w=1)
        net.weights_behind = True
        net.save(path)

    return kept("huge.tflite", write)


def subgraphs(count: int) -> Path:
    def write(path: Path) -> None:
        net = Net()
        net.subgraphs = [Net(seed=n).conv("conv").pool("pool").main for n in range(count)]
        net.save(path)

    return kept(f"subgraphs-{count}.tflite", write)


def folder(count: int) -> Path:
    def write(path: Path) -> None:
        path.mkdir()
        kinds = [mobilenet(2 + 3 * n, 16 + 8 * n, n, n % 3 > 0).bytes() for n in range(10)]
        for number in range(count):
            (path / f"model{number}.tflite").write_bytes(kinds[number % len(kinds)])

    return kept(f"folder-{count}", write)


def trained(model: Path | None) -> tuple[Path, Path, Path]:
    """A quantized model, its samples and its float model. The stand-in is tiny."""
    model = model or Path(__file__).parent.parent / "fixtures" / "digits" / "miscalibrated.tflite"
    return model, model.with_name("samples.npz"), model.with_name("float.tflite")


def repeated(samples: Path, times: int) -> Path:
    arrays = {name: np.concatenate([values] * times) for name, values in np.load(samples).items()}
    np.savez(file := WORK / f"samples{times}.npz", **arrays)
    return file
