import base64
import hashlib
import io
import os
import resource
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image, ImageChops, ImageCms, ImageOps, PngImagePlugin

from pipeline.media import images
from tests.support.project import limited

LOOK = 'ask: {model_id_or_path: m, prompt: "{q}", images: image}'
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_IS_GREEN = SRGB.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")


@pytest.fixture
def project(project):
    project.task(LOOK)
    return project


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def send(project, server, files, *args, **options):
    """Return each file's type and picture as the model gets them."""
    for name, data in files.items():
        project.write(name, data)
    project.rows(*({"q": name, "image": name} for name in files))
    project.run(*args, **options)
    return {call.prompt: call.media()[0] for call in server.calls}


def picture(sent):
    mime, data = sent
    image = Image.open(io.BytesIO(data))
    assert (Image.MIME[image.format], image.mode) == (mime, "RGB")
    assert image.getexif().get(0x0112, 1) == 1
    return image


def test_a_ready_file_is_sent_as_its_own_bytes_with_its_true_type(project, server):
    red = Image.new("RGB", (40, 30), "red")
    files = {
        "a.png": saved(red, "PNG"),
        "jpeg.png": saved(red, "JPEG"),
        "tail.jpg": saved(red, "JPEG") + b"more",
        "srgb.jpg": saved(red, "JPEG", icc_profile=SRGB),
    }
    types = ["image/png", "image/jpeg", "image/jpeg", "image/jpeg"]
    assert send(project, server, files) == dict(
        zip(files, zip(types, files.values(), strict=True), strict=True)
    )


def test_the_model_sees_the_colours_that_a_viewer_shows(project, server):
    size, palette = (40, 30), Image.new("P", (40, 30), 1)
    palette.putpalette([0, 0, 0, 0, 200, 0])
    red, blue = Image.new("RGB", size, "red"), Image.new("RGB", size, "blue")
    linear = PngImagePlugin.PngInfo()
    linear.add(b"gAMA", struct.pack(">I", 100_000))
    cases = {
        "clear.png": (saved(Image.new("RGBA", size, (0, 0, 0, 0)), "PNG"), (255, 255, 255)),
        "half.webp": (saved(Image.new("RGBA", size, (0, 0, 0, 128)), "WEBP"), (127, 127, 127)),
        "keyed.png": (
            saved(Image.new("RGB", size), "PNG", transparency=(0, 0, 0)),
            (255, 255, 255),
        ),
        "cmyk.jpg": (saved(Image.new("CMYK", size, (255, 0, 0, 0)), "JPEG"), (0, 255, 255)),
        "grey16.png": (saved(Image.new("I;16", size, 32896), "PNG"), (128, 128, 128)),
        "grey16.tif": (saved(Image.new("I;16B", size, 32896), "TIFF"), (128, 128, 128)),
        "palette.png": (saved(palette, "PNG"), (0, 200, 0)),
        "clear.gif": (saved(palette, "GIF", transparency=1), (255, 255, 255)),
        "keyed16.png": (saved(Image.new("I;16", size, 9), "PNG", transparency=9), (255, 255, 255)),
        "negative16.tif": (
            saved(Image.new("I;16", size, 0), "TIFF", tiffinfo={262: 0}),
            (255,) * 3,
        ),
        "float.tif": (saved(Image.new("F", size, 0.5), "TIFF"), (127, 127, 127)),
        "lab.tif": (saved(Image.new("LAB", size, (255, 128, 128)), "TIFF"), (255, 255, 255)),
        "profile.jpg": (saved(red, "JPEG", icc_profile=RED_IS_GREEN), (0, 255, 0)),
        "profile.png": (saved(red.convert("RGBA"), "PNG", icc_profile=RED_IS_GREEN), (0, 255, 0)),
        "bad-profile.jpg": (saved(red.convert("CMYK"), "JPEG", icc_profile=b"x"), (255, 0, 0)),
        "linear.png": (saved(Image.new("RGB", size, "#373737"), "PNG", pnginfo=linear), (127,) * 3),
        "moving.webp": (saved(red, "WEBP", append_images=[blue], lossless=True), (255, 0, 0)),
        "moving.png": (saved(blue, "PNG", append_images=[red], default_image=True), (255, 0, 0)),
        "a.jp2": (saved(red, "JPEG2000"), (255, 0, 0)),
        "a.ppm": (saved(red, "PPM"), (255, 0, 0)),
    }
    sent = send(project, server, {name: data for name, (data, _) in cases.items()})
    for name, (_, colour) in cases.items():
        assert picture(sent[name]).getpixel((5, 5)) == pytest.approx(colour, abs=3), name


@pytest.mark.parametrize(("pixels", "size"), [(10**6, (40, 80)), (1800, (30, 60))])
def test_a_turned_photo_is_upright(project, server, pixels, size):
    lying, exif = Image.new("RGB", (80, 40), "white"), Image.Exif()
    lying.paste("black", (0, 0, 40, 40))
    exif[0x0112] = 6
    kinds = "jpeg", "png", "webp", "tiff", "avif"
    files = {f"a.{kind}": saved(lying, kind, exif=exif) for kind in kinds}
    files["a.heic"] = (Path(__file__).parent / "samples/turned.heic").read_bytes()  # of `lying`
    sent = send(project, server, files, f"base_config.max_pixels={pixels}")
    for name in files:
        image = picture(sent[name])
        assert image.size == size, name
        assert (
            image.getpixel((size[0] - 5, 5))[0] < 20 < 235 < image.getpixel((5, size[1] - 5))[0]
        ), name


def test_large_photos_are_scaled_and_strips_padded(project, server):
    files = {
        "48mp.jpg": saved(Image.new("RGB", (8000, 6000), "red"), "JPEG"),
        "strip.png": saved(Image.new("RGB", (3000, 8), "red"), "PNG"),
    }
    sent = send(project, server, files)
    assert picture(sent["48mp.jpg"]).size == (2364, 1773)
    strip = picture(sent["strip.png"])
    assert (strip.size, strip.getpixel((9, 0)), strip.getpixel((9, 16))) == (
        (3000, 32),
        (255, 255, 255),
        (255, 0, 0),
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_in_strips_looks_as_it_does_whole_and_keeps_its_digest(monkeypatch, orientation):
    ramp, exif = Image.linear_gradient("L").resize((803, 601)), Image.Exif()
    bands = ramp, ramp.transpose(Image.Transpose.TRANSPOSE).resize(ramp.size), ramp, ramp
    exif[0x0112] = orientation
    data = saved(Image.merge("RGBA", bands), "PNG", exif=exif, compress_level=1)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    shown = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    monkeypatch.setattr(images, "_WHOLE_PIXELS", 0)
    monkeypatch.setattr(images, "_STRIP_PIXELS", 20_000)
    prepared = images.prepare_image(data, 10_000)
    sent = picture((prepared.mime, base64.b64decode(prepared.base64)))
    assert sent.size == ((115, 86) if orientation < 5 else (86, 115))
    assert max(ImageChops.difference(sent, shown.resize(sent.size)).tobytes()) <= 3
    assert prepared.digest == f"{hashlib.sha256(data).hexdigest()}:(115, 86)"  # as released


def test_images_that_are_large_together_are_decoded_in_turn(monkeypatch):
    monkeypatch.setattr(images, "_DECODED_PIXELS", 150)
    large, small = (saved(Image.new("RGB", (side, side)), "PNG") for side in (10, 5))
    with ThreadPoolExecutor() as threads, images.open_image(large):
        assert threads.submit(images.prepare_image, small, 1024).result(timeout=60)
        waiting = threads.submit(images.prepare_image, large, 1024)
        with pytest.raises(TimeoutError):
            waiting.result(timeout=0.2)
    assert waiting.result()


def test_a_bad_file_fails_its_row_with_its_path_and_no_request(project, server):
    noise = Image.frombytes("RGB", (64, 64), os.urandom(64 * 64 * 3))
    png = saved(noise, "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + png[24:29]
    files = {
        "empty.png": (b"", "it is empty"),
        "cut.jpg": (saved(noise, "JPEG")[:-500], "cut off"),
        "cut.png": (png[:-500], "cut off"),
        "secrets.png": (b"password", "it is not an image"),
        "400mp.png": (
            png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
            "pixels",
        ),
        "huge.png": (b"", "larger than 256 MB"),
    }
    for name, (data, _) in files.items():
        project.write(name, data)
    os.truncate(project.path / "huge.png", 2**33)
    os.mkfifo(project.path / "pipe.png")
    causes = {name: cause for name, (_, cause) in files.items()}
    causes |= {
        "missing.png": "no such file",
        "pipe.png": "not a regular file",
        "data:image/png,x": "data URL",
    }
    project.rows(*({"q": "x", "image": name} for name in causes))
    project.run(code=3, preexec_fn=limited(resource.RLIMIT_DATA, 600 * 2**20))
    for (name, cause), record in zip(causes.items(), project.read("ask_failed"), strict=True):
        assert name in record["error"]
        assert cause in record["error"]
    assert not server.calls


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Compare.", ["image", "image", "Compare."]),
        ("A: <image> B: <image>", ["A: ", "image", " B: ", "image"]),
        ("<image>Only one marker", ["image", "image", "Only one marker"]),
    ],
)
def test_markers_place_the_images(project, server, prompt, expected):
    images = [project.image("a.png"), project.image("b.png", "blue")]
    project.rows({"q": prompt, "image": ["a.png", "b.png"]})
    project.run()
    assert [part.get("text", "image") for part in server.calls[0].parts] == expected
    assert [data for _, data in server.calls[0].media()] == images


def test_an_image_counts_by_its_content(project, server):
    project.image("a.bmp")
    project.image("b.bmp", "blue")
    project.rows({"q": "a", "image": "a.bmp"}, {"q": "b", "image": "b.bmp"})
    project.run()
    server.take_prompts()
    before = (project.path / "a.bmp").stat()
    project.image("a.bmp", "green")
    os.utime(project.path / "a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    (project.path / "b.bmp").rename(project.path / "moved.bmp")
    project.rows({"q": "a", "image": "a.bmp"}, {"q": "b", "image": "moved.bmp"})
    project.run("base_config.max_pixels=999999")
    assert server.prompts == ["a"]


def test_a_file_is_read_once_for_all_steps_and_not_at_all_by_a_rerun(project):
    project.image("a.png")
    project.rows({"q": "a", "image": "a.png"})
    project.functions("""
        import os, sys
        def note(event, args):
            if event == "open" and str(args[0]).endswith("a.png"): os.write(2, b"OPENED")
        sys.addaudithook(note)
        @per_row
        def f(row): ...
    """)
    project.task(
        LOOK + "\nagain: {model_id_or_path: m, prompt: x, images: image, pp_func: pp_func.my.f}"
    )
    assert project.run().count("OPENED") == 1
    assert project.run().count("OPENED") == 0


def test_relative_paths_are_found_also_by_the_next_task(project, server):
    beside, here, rooted = (
        project.image(n, c)
        for n, c in [("data/a.png", "red"), ("b.png", "blue"), ("root/a.png", "green")]
    )
    project.image("data/b.png", "black")
    project.rows({"q": "a", "image": "a.png"}, {"q": "b", "image": "b.png"})
    (project.path / "in.jsonl").rename(project.path / "data/in.jsonl")
    project.run("--input_file", "data/in.jsonl")
    project.run("--input_file", "out/ask_post.jsonl", "--save_dir", "next", "ask.prompt=next {q}")
    project.run(
        "--input_file", "data/in.jsonl", "base_config.media_root=root", "ask.prompt=root", code=3
    )
    sent = {call.prompt: call.media()[0][1] for call in server.calls}
    assert sent == {"a": beside, "b": here, "next a": beside, "next b": here, "root": rooted}


def test_an_image_inside_the_input_is_stored_once(project, server):
    data = project.image("a.png")
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    project.rows({"q": "a", "image": url}, {"q": "b", "image": [url]})
    project.run()
    (stored,) = (project.out / "media").iterdir()
    assert stored.read_bytes() == data == server.calls[0].media()[0][1]
    assert project.column("ask_post", "image") == [f"media/{stored.name}", [f"media/{stored.name}"]]
