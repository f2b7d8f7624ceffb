"""Records small files, with what Pillow, torchvision and NumPy make of them. Bytes are in hexadecimal.

python data_files.py > data_files.json
"""

import io
import json
import pathlib
import struct
import tempfile

import numpy as np
from PIL import Image, ImageOps
from torchvision import datasets
from torchvision import transforms as T

random = np.random.default_rng(0)


def picture(width, height, noise=60):
    y, x = np.mgrid[:height, :width]
    waves = np.stack([np.sin(x / 3 + y / 7), np.cos(y / 2.5), np.sign(np.sin(x / 5) * np.sin(y / 4))], axis=2)
    return Image.fromarray((128 + 90 * waves + random.uniform(-noise, noise, waves.shape)).clip(0, 255).astype("u1"))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(file):
    return Image.open(io.BytesIO(file))


def bmp(width, height, bits, compression, table, data):
    header = struct.pack("<IiiHHIIiiII", 40, width, height, 1, bits, compression, len(data), 0, 0, 0, 0)
    start = 54 + len(table)
    return b"BM" + struct.pack("<III", start + len(data), 0, start) + header + table + data


def images():
    rgb = picture(11, 7)
    rgba = rgb.copy()
    rgba.putalpha(picture(11, 7).convert("L"))
    files = {
        "jpeg 444": saved(rgb, "JPEG", subsampling=0, optimize=True),
        "jpeg progressive": saved(rgb, "JPEG", progressive=True),
        "jpeg grey": saved(rgb.convert("L"), "JPEG", optimize=True),
        "jpeg cmyk": saved(Image.frombytes("CMYK", rgba.size, rgba.tobytes()), "JPEG", optimize=True),
        "png rgba": saved(rgba, "PNG"),
        "png grey alpha": saved(rgba.convert("LA"), "PNG"),
        "png 1 bit": saved(rgb.convert("1"), "PNG"),
        "png palette": saved(rgb.quantize(9), "PNG", transparency=2),
        "webp lossy": saved(rgb, "WEBP"),
        "webp lossless alpha": saved(rgba, "WEBP", lossless=True),
        "bmp 24": saved(rgb, "BMP"),
        "bmp 32": saved(rgba, "BMP"),
        "bmp 1": saved(rgb.convert("1"), "BMP"),
        "bmp palette": saved(rgb.quantize(9), "BMP"),
        "bmp 565 from the top": bmp(2, -2, 16, 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F), random.bytes(8)),
        "bmp runs": bmp(5, 2, 8, 1, random.bytes(1024), bytes([2, 7, 0, 3, 1, 2, 3, 0, 0, 0, 5, 9, 0, 1])),
        "bmp runs of nibbles": bmp(7, 1, 4, 2, random.bytes(64), bytes([3, 0x12, 0, 4, 0x34, 0x56, 0, 1])),
        "ppm": saved(rgb, "PPM"),
        "pgm": saved(rgb.convert("L"), "PPM"),
        "pgm as text": b"P2\n# a note\n4 3\n255\n" + b"".join(b"%d\n" % (21 * value) for value in range(12)),
        "ppm as text": b"P3 2 2 15\n" + b"".join(b"%d  " % value for value in range(12)),
        "gif": saved(rgb, "GIF"),
        "gif of two frames": saved(rgb, "GIF", save_all=True, append_images=[ImageOps.invert(rgb)], transparency=1),
        "tiff": saved(rgb, "TIFF"),
        "tiff lzw alpha": saved(rgba, "TIFF", compression="tiff_lzw"),
        "tiff grey deflate": saved(rgb.convert("L"), "TIFF", compression="tiff_adobe_deflate"),
        "tiff cmyk": saved(rgb.convert("CMYK"), "TIFF"),
        "tiff turned": saved(rgb, "TIFF", compression="tiff_lzw", tiffinfo={0x112: 6}),
    }
    return {
        name: {"file": file.hex(), "rgb": opened(file).convert("RGB").tobytes().hex()} for name, file in files.items()
    }


def orientations():
    for orientation, kind in zip(range(1, 9), ["JPEG", "PNG", "WEBP"] * 3, strict=False):
        exif = Image.Exif()
        exif[0x112] = orientation
        exif.endian = "<>"[orientation % 2]
        file = saved(picture(5, 3), kind, exif=exif, optimize=True, subsampling=0)
        turned = ImageOps.exif_transpose(opened(file)).convert("RGB")
        yield {
            "file": file.hex(),
            "stored": opened(file).convert("RGB").tobytes().hex(),
            "turned": turned.tobytes().hex(),
        }


def transforms():
    flip = T.RandomHorizontalFlip(1)
    cases = {
        "imagenet-eval": [T.Resize(256), T.CenterCrop(224)],
        "resize:9x31": [T.Resize((9, 31))],
        "resize:70": [T.Resize(70)],
        "center-crop:8x11": [T.CenterCrop((8, 11))],
        "resize:12,center-crop:15x19,flip:1": [T.Resize(12), T.CenterCrop((15, 19)), flip],
        "flip:1,center-crop:41x30,resize:13": [flip, T.CenterCrop((41, 30)), T.Resize(13)],
        "center-crop:10,center-crop:13,resize:7,resize:9": [
            T.CenterCrop(10),
            T.CenterCrop(13),
            T.Resize(7),
            T.Resize(9),
        ],
        "grey,resize:20": [T.Grayscale(), T.Resize(20)],
    }
    file = saved(picture(139, 101, noise=20), "JPEG", quality=40, optimize=True)
    results = {}
    for text, steps in cases.items():
        pixels = np.atleast_3d(T.Compose(steps)(opened(file)))
        stride = 1 if pixels.size < 1000 else 97
        results[text] = {"shape": pixels.shape, "stride": stride, "bytes": pixels.ravel()[::stride].tobytes().hex()}
    return {"file": file.hex(), "results": results}


def crops():
    """Means of left, top, width and height."""
    for width, height in [(500, 375), (40, 600)]:
        image = Image.new("L", (width, height))
        draws = np.array([T.RandomResizedCrop.get_params(image, [0.08, 1], [3 / 4, 4 / 3]) for _ in range(40_000)])
        yield {"width": width, "height": height, "means": draws.mean(axis=0)[[1, 0, 3, 2]].round(2).tolist()}


def arrays():
    for number, kind in enumerate("|b1 |u1 |i1 <u2 >i2 >u4 <i4 >i8 <u8 <f2 >f2 >f4 <f4 <f8 >f8".split()):
        shape = [(2, 3), (2, 2, 3), (2, 2, 3, 2), (3,)][number % 4]
        values = random.uniform(0 if "u" in kind else -100, 100, shape).astype(kind, order="CFF"[number % 3])
        file = io.BytesIO()
        np.lib.format.write_array(file, values, version=(number // 2 % 3 + 1, 0))
        yield {"file": file.getvalue().hex(), "shape": shape, "values": values.astype("f4").ravel().tolist()}


def archives():
    """The same names, in each kind of .npz file."""
    x = np.arange(24, dtype="u1").reshape(6, 2, 2)
    y = np.array([0, 1, 2, 0, 1, 2])
    named = {"x_train": x, "y_train": y.astype("f8"), "x_test": x[:2], "y_test": y[:2].astype("f8"), "mean": x.mean(0)}
    cases = {"plain": (np.savez, [], named), "compressed": (np.savez_compressed, [], named)}
    cases |= {"unnamed": (np.savez, [x, y], {}), "only x": (np.savez, [x], {}), "only y": (np.savez, [y], {})}
    for name, (save, arrays, by_name) in cases.items():
        file = io.BytesIO()
        save(file, *arrays, **by_name)
        yield name, file.getvalue().hex()


def folder():
    names = (
        "10/a.PNG 10/B.jpg 2/z.webp 2/sub/a.bmp 2/sub/deep/a.png 2/sub-2/a.png 2/notes.txt Z/10.png Z/9.png é/a.jpeg"
    )
    with tempfile.TemporaryDirectory() as root:
        for name in names.split():
            pathlib.Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            pathlib.Path(root, name).touch()
        samples = [[path[len(root) + 1 :], label] for path, label in datasets.ImageFolder(root).samples]
    return {"files": names.split(), "samples": samples}


parts = {"images": images(), "orientations": list(orientations()), "transforms": transforms(), "crops": list(crops())}
parts["deep tiffs"] = [saved(Image.new(mode, (2, 2), 94), "TIFF").hex() for mode in "IF"]
print(json.dumps({**parts, "arrays": list(arrays()), "archives": dict(archives()), "folder": folder()}))
