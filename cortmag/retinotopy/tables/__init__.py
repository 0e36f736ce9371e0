"""Tables of measurements, read as people save them."""
