"""Requests over a limit must be rejected before they use much of the service's memory."""

import io
import time
from concurrent.futures import ThreadPoolExecutor

import av
import pytest

from tests.support.cli import enroll, identify
from tests.support.images import create_png_with_declared_size
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow

UPLOAD_MEBIBYTES = 4096


@pytest.fixture
def baseline_bytes(kithface, api, photos):
    """The service's memory, once its processes have finished loading."""
    identify(api, next(iter(photos.values()))[5])

    def is_memory_stable():
        first_sample = kithface.measure_memory()
        time.sleep(3)
        return kithface.measure_memory() - first_sample < 2**22

    wait_until(is_memory_stable, 300)
    return kithface.measure_memory()


def encode_four_hour_clip():
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as container:
        stream = container.add_stream("mjpeg", 1, width=16, height=16, pix_fmt="yuvj420p")
        for timestamp_seconds in (0, 4 * 3600):
            frame = av.VideoFrame(16, 16, "yuvj420p")
            frame.pts = timestamp_seconds
            container.mux(stream.encode(frame))
    return file.getvalue()


def test_oversized_media_is_rejected_with_bounded_memory(kithface, api, baseline_bytes):
    for content in (
        create_png_with_declared_size(60_000),
        create_png_with_declared_size(9_000),
        encode_four_hour_clip(),
    ):
        assert api.post("/identify", files={"file": content}).status_code == 413
    assert enroll(api, "Many", [b"x"] * 201).status_code == 413
    assert kithface.measure_memory() - baseline_bytes < 2**27


def test_concurrent_oversized_uploads_are_rejected_with_bounded_memory(
    kithface, api, baseline_bytes
):
    def upload(has_content_length):
        headers = {"Content-Type": "multipart/form-data; boundary=x"}
        if has_content_length:
            headers["Content-Length"] = str(UPLOAD_MEBIBYTES * 2**20)
        chunks = (bytes(2**20) for _ in range(UPLOAD_MEBIBYTES))
        with kithface.connect_http() as client:
            return client.post("/identify", content=chunks, headers=headers).status_code

    peak_bytes = baseline_bytes
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(upload, has_length) for has_length in (False, True, False, True)]
        while not all(future.done() for future in futures):
            peak_bytes = max(peak_bytes, kithface.measure_memory())
            time.sleep(0.2)
    print(f"16 GiB sent; memory increased by {(peak_bytes - baseline_bytes) >> 20} MiB")
    assert {future.result() for future in futures} == {413}
    assert peak_bytes - baseline_bytes < 2**31
    assert api.get("/status").is_success
