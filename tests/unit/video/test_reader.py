"""Real streams, from servers on loopback that the tests start."""

import signal
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest

from kithface.video.streams.frame_queue import FrameQueue
from kithface.video.streams.reader import StreamReader
from kithface.vision.crops import encode_face
from tests.support.rtsp import PASSWORD
from tests.support.servers import run_http_server, wait_until
from tests.support.videos import encode_video

GRAY_FRAMES = np.full((50, 96, 128, 3), 200, np.uint8)


@contextmanager
def run_reader(source):
    frame_queue, stop_event = FrameQueue(), threading.Event()
    reader = StreamReader(source, frame_queue)
    thread = threading.Thread(target=reader.run, args=[stop_event])
    thread.start()
    try:
        yield reader, frame_queue
    finally:
        stop_event.set()
        thread.join()


def assert_recent_frame(frame_queue):
    frame = frame_queue.get_next_frame(20)
    assert time.monotonic() - frame.arrival_time < 1
    np.testing.assert_allclose(frame.to_image(), GRAY_FRAMES[0], atol=3)


@pytest.mark.slow
def test_stream_reconnects_after_a_stall_and_after_a_crash(rtsp):
    with run_reader(rtsp.publish_clip("door", encode_video(GRAY_FRAMES))) as (reader, frame_queue):
        assert_recent_frame(frame_queue)
        rtsp.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: reader.state == "connecting")
        assert reader.error == "The connection to the camera timed out."
        rtsp.process.send_signal(signal.SIGCONT)
        assert_recent_frame(frame_queue)

        rtsp.kill()
        wait_until(lambda: reader.error == "Connection refused.")
        rtsp.start()
        wait_until(lambda: reader.state == "live")
        assert_recent_frame(frame_queue)
        assert reader.error is None
        assert reader.reconnect_count >= 2


@pytest.mark.slow
def test_authentication_error_omits_the_password(rtsp):
    url = rtsp.publish_clip("door", encode_video(GRAY_FRAMES))
    with run_reader(url.replace(PASSWORD, "wrong-password")) as (reader, _):
        assert "401" in wait_until(lambda: reader.error)
        assert "wrong-password" not in reader.error


def test_file_plays_once_in_real_time(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(encode_video(GRAY_FRAMES))
    start_time = time.monotonic()
    with run_reader(str(tmp_path / "clip.mp4")) as (reader, frame_queue):
        assert_recent_frame(frame_queue)
        wait_until(lambda: reader.state == "ended")
    assert (frame_queue.received_count, reader.reconnect_count) == (50, 0)
    assert time.monotonic() - start_time > 1.9


@pytest.fixture
def server_url(tmp_path):
    local_file = tmp_path / "private.ts"
    local_file.write_bytes(encode_video(GRAY_FRAMES, "mpegts"))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302 if self.path == "/redirect" else 200)
            if self.path == "/redirect":
                self.send_header("Location", local_file.as_uri())
            if self.path == "/mjpeg":
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            if self.path.endswith(".m3u8"):
                segment_url = local_file.as_uri() if "local" in self.path else "/segment.ts"
                header = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,"
                self.wfile.write(f"{header}\n{segment_url}\n#EXT-X-ENDLIST\n".encode())
            if self.path == "/segment.ts":
                self.wfile.write(local_file.read_bytes())
            while self.path == "/mjpeg":
                header = b"--frame\r\nContent-Type: image/jpeg\r\n\r\n"
                self.wfile.write(header + encode_face(GRAY_FRAMES[0]) + b"\r\n")
                time.sleep(0.04)

    with run_http_server(Handler) as url:
        yield url


@pytest.mark.parametrize("path", ["/mjpeg", "/live.m3u8"])
def test_http_stream_yields_frames(server_url, path):
    with run_reader(server_url + path) as (_, frame_queue):
        assert_recent_frame(frame_queue)


@pytest.mark.parametrize("path", ["/redirect", "/local.m3u8"])
def test_server_cannot_redirect_to_a_local_file(server_url, path):
    with run_reader(server_url + path) as (reader, frame_queue):
        wait_until(lambda: reader.error)
    assert frame_queue.received_count == 0
