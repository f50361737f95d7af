"""`python -m mendflow.server.openapi` prints the OpenAPI description without a server."""

import sys

import msgspec

from mendflow.base.values import encode
from mendflow.server.app import description

if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.format(encode(description())) + b"\n")
