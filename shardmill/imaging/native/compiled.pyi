import numpy as np
from numpy.typing import NDArray

def decode_jpeg(
    file: bytes, reduction: int, pixels: NDArray[np.uint8], shape: tuple[int, int, int], /
) -> bool: ...
def encode_jpegs(
    model: bytes, stack: NDArray[np.uint8], shape: tuple[int, ...], /
) -> list[bytes]: ...
def unfilter_png(
    rows: bytes | bytearray, pixels: NDArray[np.uint8], shape: tuple[int, int, int], /
) -> bool: ...
def resize_window(
    source: NDArray[np.uint8],
    source_shape: tuple[int, int],
    window: tuple[float, float, float, float],
    smooth: bool,
    target: NDArray[np.uint8],
    target_shape: tuple[int, int],
    /,
) -> bool: ...
def to_srgb(
    pixels: NDArray[np.uint8],
    channels: int,
    shares: NDArray[np.int32],
    levels: NDArray[np.uint8],
    converted: NDArray[np.uint8],
    /,
) -> None: ...
def hash_cells(
    stack: NDArray[np.uint8],
    shape: tuple[int, ...],
    down: NDArray[np.float32],
    across: NDArray[np.float32],
    hashes: NDArray[np.uint8],
    /,
) -> None: ...
def take_pixels(
    stack: NDArray[np.uint8],
    shape: tuple[int, int, int],
    places: NDArray[np.intp],
    taken: NDArray[np.uint8],
    /,
) -> None: ...
def line_sums(
    lines: NDArray[np.uint8], length: int, channels: int, sums: NDArray[np.float64], /
) -> None: ...
def pixel_sums(pixels: NDArray[np.uint8], channels: int, /) -> bytes: ...
