"""Links detections into tracks, online or over a whole video."""
