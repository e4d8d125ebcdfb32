"""Groups the faces in consecutive frames into tracklets."""
