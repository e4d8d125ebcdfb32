"""A client for the WebSocket that receives a push camera's frames."""

from websockets.sync.client import connect


def connect_frame_socket(api, camera_name):
    """Authenticates with the token of the HTTP client `api`."""
    url = api.base_url.join("frames").copy_with(scheme="ws", params={"camera": camera_name})
    headers = {"Authorization": api.headers["Authorization"]}
    return connect(str(url), additional_headers=headers, proxy=None)
