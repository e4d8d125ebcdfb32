import pytest
from hypothesis import given
from hypothesis import strategies as st

from kithface.common.urls import redact_url
from kithface.errors import KithfaceError
from kithface.video.streams.source_url import validate_network_source, validate_source


@pytest.mark.parametrize(
    "source",
    [
        "/dev/video0",
        "clip.mp4",
        "0",
        "file:///clip.mp4",
        "concat:a|b",
        "hls+file://a",
        "http://a\nb",
    ],
)
def test_network_source_rejects_local_files(source):
    with pytest.raises(KithfaceError, match="must be an rtsp"):
        validate_network_source(source)


def test_local_source_accepts_existing_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "concat:a.mp4").touch()
    assert validate_source("concat:a.mp4") == str(tmp_path / "concat:a.mp4")
    assert validate_source(" RTSP://camera/Main ") == "rtsp://camera/Main"
    with pytest.raises(KithfaceError, match="must be an existing file, a webcam") as error_info:
        validate_source("admin:secret@camera")
    assert "secret" not in str(error_info.value)


def test_redaction_keeps_host_and_path():
    assert redact_url("rtsp://admin:secret@camera:554/live/1") == "rtsp://***@camera:554/live/1"
    assert redact_url("http://camera/video.cgi?user=a&pwd=b") == "http://camera/video.cgi***"


@given(
    st.text("XYZ@:/?#%", min_size=1),
    st.sampled_from(
        [
            "rtsp://admin:{}@camera/1",
            "http://camera/v?pwd={}&n=1",
            "rtsp://camera/user=a_password={}",
        ]
    ),
)
def test_redaction_removes_the_whole_password(password, template):
    assert not set("XYZ") & set(redact_url(template.format(password)))
