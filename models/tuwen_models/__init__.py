"""Image decoding, backbones, networks and the bundle format."""
