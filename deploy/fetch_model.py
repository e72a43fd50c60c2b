"""Put a model in the hub's cache, so that the reconstruction service can run it offline."""

import sys

from corevault_engine.inference import models

if __name__ == "__main__":
    models.load(sys.argv[1], device="cpu")
