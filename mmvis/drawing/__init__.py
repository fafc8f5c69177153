"""Draws tracks over frames, and plots training curves."""
