"""Downloads the default models. No other code connects to a host that is not configured."""

import hashlib
import os
from typing import NamedTuple

import httpx

from kithface.common.progress import ProgressCallback
from kithface.errors import KithfaceError


class RemoteModelFile(NamedTuple):
    repository: str
    file: str
    sha256: str
    command: str = "kithface model add ENCODER --detector DETECTOR"
    """The command that accepts a local copy of the file."""
    github_directory: str | None = None
    """The commit and the path in it, for a file that is on GitHub and not on Hugging Face."""

    def format_url(self) -> str:
        if self.github_directory:
            host = os.environ.get("KITHFACE_GITHUB_ENDPOINT", "https://raw.githubusercontent.com")
            return f"{host.rstrip('/')}/{self.repository}/{self.github_directory}/{self.file}"
        host = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        return f"{host.rstrip('/')}/{self.repository}/resolve/main/{self.file}"


SFACE = RemoteModelFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)
YUNET = RemoteModelFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
MINIFASNET = RemoteModelFile(
    "minivision-ai/Silent-Face-Anti-Spoofing",
    "2.7_80x80_MiniFASNetV2.pth",
    "a5eb02e1843f19b5386b953cc4c9f011c3f985d0ee2bb9819eea9a142099bec0",
    "kithface model liveness FILE",
    "b6d5f04ad78778917853b25c778acef6d5626d15/resources/anti_spoof_models",
)


def download_model(model: RemoteModelFile, progress: ProgressCallback) -> bytes:
    url, hint = model.format_url(), f"Download it manually and pass the file: {model.command}"
    content = bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response:
            if not response.is_success:
                raise KithfaceError(f"{url} returned HTTP {response.status_code}. {hint}")
            for chunk in response.iter_bytes():
                content += chunk
                progress(model.file, len(content), int(response.headers.get("content-length", 0)))
    except httpx.HTTPError as error:
        raise KithfaceError(f"Could not download {url} ({error}). {hint}") from None
    if hashlib.sha256(content).hexdigest() != model.sha256:
        raise KithfaceError(f"{url} does not have the expected SHA-256. {hint}")
    return bytes(content)
