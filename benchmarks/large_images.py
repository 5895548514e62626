"""Scaling a large photo, and memory for huge PNG files: python -m benchmarks.large_images."""

import argparse
import base64
import io
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image

from benchmarks.harness import measure, simulator, stepmill, workspace


def _photo() -> bytes:
    """12 megapixels, tiled from scikit-learn's two photos, and so sharper than a camera's."""
    from sklearn.datasets import load_sample_images

    tiles = list(map(Image.fromarray, load_sample_images().images))
    photo, (width, height) = Image.new("RGB", (4000, 3000)), tiles[0].size
    for row, top in enumerate(range(0, photo.height, height - 3)):  # off the JPEG grid
        for column, left in enumerate(range(0, photo.width, width - 3)):
            photo.paste(tiles[(row + column) % 2], (left, top))
    photo.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _likeness(picture: Image.Image, reference: Image.Image) -> str:
    """PSNR and SSIM (Wang et al. 2004, in windows of 7 by 7) of the luma."""
    import numpy
    from scipy.ndimage import uniform_filter

    a, b = (numpy.asarray(image.convert("L"), float) for image in (picture, reference))
    ma, mb, aa, bb, ab = (uniform_filter(values, 7) for values in (a, b, a * a, b * b, a * b))
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    ssim = (2 * ma * mb + c1) * (2 * (ab - ma * mb) + c2)
    ssim /= (ma**2 + mb**2 + c1) * (aa - ma**2 + bb - mb**2 + c2)
    return f"PSNR {10 * numpy.log10(255**2 / ((a - b) ** 2).mean()):.1f} dB, SSIM {ssim.mean():.3f}"


def scaling(data: bytes, repeats: int) -> None:
    """Compare with Pillow's plain open, resize and save, and with a full decode and no loss."""
    from pipeline.media.images import prepare_image

    def ours() -> bytes:
        return prepare_image(data, 10**6).base64

    sent = Image.open(io.BytesIO(base64.b64decode(ours())))

    def plain() -> bytes:
        Image.open(io.BytesIO(data)).resize(sent.size).save(file := io.BytesIO(), "JPEG")
        return file.getvalue()

    def cpu(work: Callable[[], bytes]) -> float:
        started = time.process_time()
        work()
        return time.process_time() - started

    own, theirs = map(min, zip(*((cpu(ours), cpu(plain)) for _ in range(repeats)), strict=True))
    reference = Image.open(io.BytesIO(data)).resize(sent.size)
    print(f"Stepmill: {own * 1000:.0f} ms, {_likeness(sent, reference)}")
    print(
        f"Pillow: {theirs * 1000:.0f} ms, {_likeness(Image.open(io.BytesIO(plain())), reference)}"
    )
    print(f"CPU time: {own / theirs:.2f} of Pillow's")


def _draw(folder: Path, side: int, count: int) -> None:
    Image.new("RGBA", (side, side), (200, 30, 30, 128)).save(first := folder / "0.png")
    for n in range(1, count):  # the trailer makes each another image
        (folder / f"{n}.png").write_bytes(first.read_bytes() + bytes(n))


def memory(side: int, count: int) -> None:
    """Measure the peak memory of a run that sends these images at once, and of its report."""
    with tempfile.TemporaryDirectory() as images:
        with ProcessPoolExecutor(1) as other:  # a child's peak memory starts from its parent's
            other.submit(_draw, Path(images), side, count).result()
        with simulator() as server, workspace(count, 1, Path(images)) as folder:
            run = measure(stepmill(server), folder).megabytes
            report = measure([sys.executable, "-m", "stepmill", "report", "out"], folder).megabytes
    print(f"{count} transparent PNG files of {side:,}²: run {run:.0f} MB, report {report:.0f} MB")


def main() -> None:
    """Print both measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photo", type=Path, help="an upright JPEG, in place of the tiled one")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--side", type=int, default=13_000, help="of each PNG")
    parser.add_argument("--count", type=int, default=4, help="PNG files; 0 for none")
    args = parser.parse_args()
    if args.count:
        memory(args.side, args.count)
    scaling(args.photo.read_bytes() if args.photo else _photo(), args.repeats)


if __name__ == "__main__":
    main()
