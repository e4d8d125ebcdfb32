"""Simulated cameras: a real RTSP server (mediamtx) on loopback, to which clips are published."""

import io
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from itertools import count

import av

from tests.support.servers import find_free_ports

PASSWORD = "open-sesame-4711"


class RtspServer:
    def __init__(self, directory):
        [self.port] = find_free_ports(1)
        permissions = [{"action": "publish"}, {"action": "read"}]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "viewer", "pass": PASSWORD, "permissions": permissions}],
            "paths": {"all_others": {}},
        }
        self._directory, self._stop_event = directory, threading.Event()
        self._publisher_threads = []
        (directory / "mediamtx.yml").write_text(json.dumps(settings))
        self.start()

    def start(self):
        with (self._directory / "mediamtx.log").open("a") as log:
            command = ["mediamtx", "mediamtx.yml"]
            self.process = subprocess.Popen(command, cwd=self._directory, stdout=log, stderr=log)
        while self.process.poll() is None:
            with (
                suppress(ConnectionRefusedError),
                socket.create_connection(("127.0.0.1", self.port)),
            ):
                return
            time.sleep(0.05)
        raise RuntimeError((self._directory / "mediamtx.log").read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self._stop_event.set()
        self.kill()
        for thread in self._publisher_threads:
            thread.join()

    def publish_clip(self, path, clip):
        """Publishes a 25 fps clip in a loop, and returns its URL."""
        url = f"rtsp://viewer:{PASSWORD}@127.0.0.1:{self.port}/{path}"
        self._publisher_threads.append(
            threading.Thread(target=self._publish_with_retries, args=[url, clip])
        )
        self._publisher_threads[-1].start()
        return url

    def _publish_with_retries(self, url, clip):
        while not self._stop_event.wait(0.1):
            with suppress(av.FFmpegError, OSError):
                self._publish_packets(url, clip)

    def _publish_packets(self, url, clip):
        options = {"rtsp_transport": "tcp", "timeout": "2000000"}
        with av.open(io.BytesIO(clip)) as source, av.open(url, "w", "rtsp", options) as output:
            stream = output.add_stream_from_template(source.streams.video[0])
            source_packets = [packet for packet in source.demux(video=0) if packet.size]
            start_time = time.monotonic()
            for frame_index in count():
                if self._stop_event.wait(start_time + frame_index / 25 - time.monotonic()):
                    return
                source_packet = source_packets[frame_index % len(source_packets)]
                packet = av.Packet(bytes(source_packet))
                packet.stream, packet.time_base = stream, source_packet.time_base
                packet.pts = packet.dts = round(frame_index / 25 / source_packet.time_base)
                packet.is_keyframe = source_packet.is_keyframe
                output.mux(packet)
